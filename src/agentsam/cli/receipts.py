"""A receipt as text that fits a screen, and as Markdown for a pull request."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentsam.cli.output import one_line, span
from agentsam.control.api import Wire
from agentsam.system.markdown import plain

_MARKS = {"pass": "✓", "fail": "✗", "unevaluated": "○", "pending": "○"}


def short(run_id: str) -> str:
    """Enough of a generated id to name it in a command."""
    return run_id[5:13] if re.fullmatch(r"arun_[0-9a-f-]{36}", run_id) else run_id


def _some(lines: list[str], limit: int) -> list[str]:
    if len(lines) <= limit:
        return lines
    return [*lines[:limit], f"... and {len(lines) - limit} more"]


def _spending(receipt: Wire) -> str:
    usage, timing = receipt["usage"], receipt["timing"]
    calls = {"model": usage["modelCalls"], "tool": usage["toolCalls"]}
    parts = [f"{n} {kind} call{'' if n == 1 else 's'}" for kind, n in calls.items()]
    if tokens := usage["inputTokens"] + usage["outputTokens"]:
        parts.append(f"{tokens:,} tokens")
    if usage["modelCalls"]:
        parts.append("cost unknown" if usage["costUsd"] is None else f"${usage['costUsd']:.4f}")
    if timing["latencyMs"] is not None:
        waited = receipt["metrics"]["waiting"]["suspendedMs"]
        is_alone = not receipt["childRunCount"]
        parts.append(span(timing["latencyMs"]))
        if is_alone and waited >= 1000:
            parts.append(f"{span(waited)} of it asleep")
    return ", ".join(parts)


def _criterion(criterion: Wire) -> str:
    name = f"{criterion['node']}: " if criterion.get("node") else ""
    optional = "" if criterion["required"] else " (optional)"
    said = criterion["summary"] or f"{criterion['description']} (not evaluated)"
    if criterion["type"] == "review" and criterion["summary"]:
        said = f"{criterion['description']}. {said}"
    return f"{name}{said}{optional}"


def _conflict(conflict: Wire) -> str:
    sides = [
        ", ".join(side["nodes"])
        + (f" = {side['value']}" if conflict["kind"] == "claim" else "")
        + (f" (stands, by {conflict['resolvedBy']})" if index == conflict["winner"] else "")
        for index, side in enumerate(conflict["sides"])
    ]
    return f"{conflict['subject']}: {' / '.join(sides)}"


def _finding(finding: Wire) -> str:
    at = finding.get("location", {})
    is_said = not at.get("line") and at.get("path", "") in finding["message"]
    place = "" if is_said else f"{at['path']}{':' + str(at['line']) if 'line' in at else ''}: "
    return f"{finding['severity']}: {place}{finding['message']}"


def _sections(receipt: Wire) -> Iterator[tuple[str, list[str]]]:
    work, result = receipt["work"], receipt["work"]["result"]
    failed_first = sorted(work["criteria"], key=lambda criterion: criterion["status"] != "fail")
    criteria = failed_first if len(failed_first) > 8 else work["criteria"]
    yield "Checks", [f"{_MARKS[c['status']]} {_criterion(c)}" for c in criteria]
    if work["score"] is not None:
        yield "Score", [f"{work['score']:.2f} (advisory; the required checks: {work['gates']})"]
    output = result["output"]
    reported = output.get("findings") if isinstance(output, dict) and "verdict" in output else None
    findings = work["openFindings"] or [
        finding
        for feedback in work["feedback"]
        if reported and feedback["id"].endswith("/feedback")
        for finding in feedback["findings"]
    ]
    yield "Findings", [_finding(finding) for finding in findings]
    yield "Conflicts", [_conflict(conflict) for conflict in work["conflicts"]]
    if proof := work.get("proof"):
        yield "Flaky", proof["flaky"]
    yield "Summary", [f"The agent says: {summary}"] if (summary := work.get("summary")) else []
    yield "Changes", [f"{change['status']} {change['path']}" for change in result["changes"]]
    if not result["branch"] and output not in (None, "") and not (reported or summary):
        yield "Output", output.splitlines() if isinstance(output, str) else _flat(output)
    yield "Branch", [result["branch"]] if result["branch"] else []
    yield from _life_sections(receipt)
    if work["agent"]:
        revisions = f"{work['revision']} of {work['maxRevisions']} revisions used"
        yield "Agent", [f"{one_line(work['agent'], 60)}; {revisions}"]
    yield "Isolation", ["; ".join(f"{part}: {how}" for part, how in work["isolation"].items())]
    yield "Spent", [_spending(receipt)]
    yield "Caveats", work["caveats"]


def _life_sections(receipt: Wire) -> Iterator[tuple[str, list[str]]]:
    work = receipt["work"]
    if (base := work.get("base")) and base["commit"]:
        parts = [base["branch"], base["commit"][:12]]
        dirty = ", with uncommitted changes" if base["uncommitted"] else ""
        follows = f"; follows {base['follows']}" if base["follows"] else ""
        yield "Base", [" at ".join(filter(None, parts)) + dirty + follows]
    yield "Decisions", [_decision(decision) for decision in work.get("decisions", ())]
    if attempts := receipt.get("attempts"):
        yield "Attempts", [*filter(None, [attempts["reason"]]), *map(_attempt, attempts["all"])]
    if pull := receipt.get("pullRequest"):
        used = f"{len(pull['revisions'])} of {pull['maxRevisions']} revisions used"
        lines = [f"{pull['url']} is {pull['state']}; {used}"]
        if pull["checks"]:
            lines.append(", ".join(f"{_MARKS[c['status']]} {c['name']}" for c in pull["checks"]))
        for revision in reversed(pull["revisions"]):
            outcome = revision["outcome"].replace("_", " ")
            lines.append(f"{outcome}: {' and '.join(revision['causes'])} ({revision['runId']})")
        yield "Forge", lines


def _decision(decision: Wire) -> str:
    what = {"more_revisions": "more revisions granted", "conflict": "conflict decided"}
    tree = f", tree {decision['tree'][:12]}" if decision["tree"] else ""
    note = f": {decision['note']}" if decision["note"] else ""
    kind = what.get(decision["kind"], decision["kind"])
    return f"{kind} by {decision['by'] or 'a person'}{tree}{note}"


def _attempt(attempt: Wire) -> str:
    facts = [(attempt["stopReason"] or "under way"), attempt["level"]]
    if attempt["mutantsTried"]:
        facts.append(f"{attempt['mutantsCaught']} of {attempt['mutantsTried']} faults caught")
    if attempt["changedLines"] is not None:
        facts.append(f"{attempt['changedLines']} lines")
    said = ", ".join(filter(None, facts)).replace("_", " ")
    return f"{attempt['number']}. {attempt['runId']}: {said}; {attempt['agent'] or ''}".rstrip("; ")


def _flat(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}: {line}" for key, item in value.items() for line in _flat(item)]
    items = value if isinstance(value, list) else [value]
    return [json.dumps(item, ensure_ascii=False) for item in items]


def _verdict(receipt: Wire) -> str:
    reason = (receipt["work"] or {}).get("stopReason") or receipt["status"]
    return str(reason).replace("_", " ")


def _sentence(receipt: Wire) -> str | None:
    proof = (receipt["work"] or {}).get("proof")
    return proof["sentence"] if proof else None


def as_text(receipt: Wire) -> str:
    work = receipt["work"]
    lines = [one_line(sentence, 400)] if (sentence := _sentence(receipt)) else []
    lines.append(f"Run {receipt['runId']}: {_verdict(receipt)}")
    sections = [("Task", [work["objective"]])] if work else []
    if receipt["error"]:
        lines.append(one_line(receipt["error"]["message"], 400))
    sections += _sections(receipt) if work else [("Spent", [_spending(receipt)])]
    for title, items in sections:
        for index, item in enumerate(_some(items, 8 if title in ("Checks", "Output") else 5)):
            lines.append(f"  {'' if index else title:<10}{one_line(item, 160)}")
    return "\n".join(lines)


def as_markdown(receipt: Wire) -> str:
    def text(words: str) -> str:
        return plain(one_line(words, 500))

    work = receipt["work"]
    lines = [f"## {text(work['objective'] if work else receipt['runId'])}", ""]
    if sentence := _sentence(receipt):
        lines += [text(sentence), ""]
    lines += [f"**{_verdict(receipt).capitalize()}** by agentsam run `{receipt['runId']}`.", ""]
    if receipt["error"]:
        lines += [text(receipt["error"]["message"]), ""]
    for title, items in _sections(receipt) if work else ():
        if items:
            lines += [f"### {title}", "", *(f"- {text(item)}" for item in _some(items, 50)), ""]
    if work and work["journal"]:
        tree, journal = work["result"]["tree"], work["journal"]
        lines.append(f"Tree `{tree}`; {journal['events']} events, SHA-256 `{journal['sha256']}`.")
    return "\n".join(lines)
