"""What has become of a result, and the command that goes on from each way of stopping."""

from collections.abc import Iterator
from typing import Any

Wire = dict[str, Any]
_MARKS = {"pass": "✓", "fail": "✗", "pending": "○"}
_BUDGET_FLAGS = {
    "max_model_calls": "--max-model-calls N",
    "max_tool_calls": "--max-tool-calls N",
    "max_cost": "--max-cost DOLLARS",
}


def forge_waits(run: Wire) -> list[Wire]:
    """The waits by which a webhook wakes a pull request's run."""
    waits = run["waits"] if run["workflow"] == "agentsam.pull_request" else []
    return [w for w in waits if w["runId"] == run["id"] and w["kind"] == "event"]


def after_the_end(name: str, run: Wire, receipt: Wire | None) -> Iterator[str]:
    work, error = receipt and receipt["work"], receipt and receipt["error"]
    retry, code = f"agentsam run retry {name}", run.get("errorCode")
    if receipt and receipt["retriedAs"]:
        yield f"It has gone on as another run: agentsam run get {receipt['retriedAs']}"
    elif receipt and (pull := receipt.get("pullRequest")) and pull["state"] != "open":
        if pull["state"] == "closed":
            yield f"If it is opened again, follow it with: {retry}"
        yield "Remove its branches and snapshots: agentsam run clean"
    elif code is None:
        if work and work["result"]["branch"] and not work["draft"] and run["status"] == "completed":
            yield f"Open a pull request: agentsam run pr {name}"
    elif code == "budget_exhausted" and error and "budget" in error["details"]:
        yield _past_a_limit(retry, run, error["details"])
    elif code in ("revision_limit", "rejected") or (code == "blocked" and _was_revisable(work)):
        yield f"Go on from these files, with more revisions: {retry} --note 'What to do'"
    elif code == "needs_human":
        yield f"Decide it now: {retry}"
    elif code in ("cancelled", "run_deadline"):
        yield f"Go on from where it stopped: {retry}"
    else:
        yield f"Once the cause is mended, go on from where it stopped: {retry}"


def _past_a_limit(retry: str, run: Wire, details: Wire) -> str:
    """A retry changes only the limits of the whole run, and only those that it has a flag for."""
    limit = details["budget"]
    if parent := run.get("parentRunId"):
        return f"It goes on from the run that it is part of: agentsam run get {parent}"
    if limit == "max_cost" and run["costUsd"] is None:
        return "No limit in dollars can be kept without a price. Set the model's, and start again."
    if details["runId"] != run["id"]:
        return f"A retry cannot raise one part's own {limit}. Raise it there, and start again."
    if limit not in _BUDGET_FLAGS:
        return f"A retry cannot raise {limit}. Raise it where the run is defined, and start again."
    return f"Go on with a higher limit: {retry} {_BUDGET_FLAGS[limit]}"


def _was_revisable(work: Wire | None) -> bool:
    """Whether an agent had been at work. If not, what stopped it lies outside the task."""
    if not work or work["stopReason"] != "blocked":
        return False
    return bool(work["agent"] and work["nodes"].get("work", {}).get("runId"))


def life_sections(receipt: Wire) -> Iterator[tuple[str, list[str]]]:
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
