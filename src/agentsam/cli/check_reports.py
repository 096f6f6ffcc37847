"""A check's result for a terminal, a pull request, SARIF and GitHub Actions.

Names, messages and output come from the change, and stay text in each.
"""

import os
import re
from collections import Counter
from typing import Any
from urllib.parse import quote

from agentsam.cli.output import one_line, printable
from agentsam.contracts.checking import AdvisedFinding, CheckResult
from agentsam.system.markdown import plain, quoted

_MOST_OF_A_KIND = 10
_LEVELS = {"critical": "error", "error": "error", "warning": "warning", "info": "note"}
_NO_WITNESS = "No test fails without this change and passes with it."
_REUSED = "Nothing has changed since that run; --fresh runs the gates again."


def _place(finding: AdvisedFinding) -> str:
    at = finding.location
    if not (at and at.path) or (not at.line and at.path in finding.message):
        return ""
    return f"{at.path}:{at.line}: " if at.line else f"{at.path}: "


def _shown(result: CheckResult) -> list[AdvisedFinding]:
    """Some of each kind, so that hundreds of one cannot hide another."""
    counts: Counter[str] = Counter()
    shown = []
    for finding in result.findings:
        counts[finding.category] += 1
        if counts[finding.category] <= _MOST_OF_A_KIND:
            shown.append(finding)
    return shown


def _line(result: CheckResult, finding: AdvisedFinding) -> str:
    """Without what the sentence or the place has said. Empty if that leaves nothing."""
    place, message = _place(finding), finding.message
    if result.sentence.startswith("Unproven") and result.outcome == "needs_person":
        message = message.removeprefix(_NO_WITNESS).strip()
    if not place and result.sentence.endswith(f": {message}"):
        return ""
    if place and (at := finding.location):
        message = message.replace(f" ({at.path}),", ",", 1).removeprefix(f"In {at.path}, ")
    return message and one_line(f"{place}{finding.severity}: {message}", 600)


def _findings(result: CheckResult) -> list[str]:
    shown = _shown(result)
    lines = [line for finding in shown if (line := _line(result, finding))]
    rest = len(result.findings) - len(shown)
    return [*lines, f"... and {rest} more like these; --json has them all"] if rest else lines


def _advice(result: CheckResult) -> list[str]:
    return list(dict.fromkeys(filter(None, (finding.advice for finding in result.findings))))


def _facts(result: CheckResult) -> list[tuple[str, str]]:
    files = "1 file" if len(result.changed) == 1 else f"{len(result.changed)} files"
    facts = [("Judged", f"{result.compared}, {files}")]
    facts += [("Gate", gate) for gate in result.gates]
    facts += [("Caveat", caveat) for caveat in result.caveats]
    return [(title, one_line(fact, 400)) for title, fact in facts]


def as_text(result: CheckResult) -> str:
    from agentsam.cli.receipts import short

    parts = [[one_line(result.sentence, 600)], _findings(result)]
    parts.append([f"  | {line}".rstrip() for line in result.output.splitlines()])
    parts.append([f"Next: {advice}" for advice in _advice(result)])
    if result.run_id:
        facts = [*_facts(result), ("Receipt", f"agentsam run receipt {short(result.run_id)}")]
        if result.reused:
            facts.append(("", _REUSED))
        parts.append([f"  {title:<9}{fact}" for title, fact in facts])
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def as_markdown(result: CheckResult) -> str:
    parts = [f"### {plain(one_line(result.sentence, 600))}"]
    parts.append("\n".join(f"- {_item(line)}" for line in _findings(result)))
    if result.output:
        fence = "`" * max([2, *map(len, re.findall("`+", result.output))]) + "`"
        parts.append(f"{fence}text\n{result.output}\n{fence}")
    parts += [f"**Next:** {plain(advice)}" for advice in _advice(result)]
    if result.run_id:
        facts = [f"- {title}: {plain(fact)}" for title, fact in _facts(result)]
        parts.append("\n".join([*facts, f"- Run: `{result.run_id}` of agentsam check"]))
    return printable("\n\n".join(filter(None, parts)))


def _item(line: str) -> str:
    """A file may be named so that its line would open a list of its own."""
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", plain(line))


def _file_and_line(result: CheckResult, finding: AdvisedFinding) -> tuple[str, int]:
    """A forge shows a finding only in a file, so one about all of the change goes to its code."""
    from agentsam.ecosystems.table import is_test, language_of

    at = finding.location
    if at and at.path and (at.line or at.path in result.changed):
        return at.path, at.line or 1
    return min(result.changed, key=lambda path: is_test(path) or not language_of(path)), 1


def _explained(finding: AdvisedFinding) -> str:
    return printable(f"{finding.message} {finding.advice or ''}".strip())


def as_sarif(result: CheckResult) -> dict[str, Any]:
    from importlib.metadata import version

    def message(text: str) -> dict[str, str]:
        """Brackets would make a link, and braces a placeholder."""
        return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", text))}

    def entry(finding: AdvisedFinding) -> dict[str, Any]:
        path, line = _file_and_line(result, finding)
        file = {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}
        return {
            "ruleId": finding.category,
            "level": _LEVELS[finding.severity],
            "message": message(_explained(finding)),
            "locations": [
                {"physicalLocation": {"artifactLocation": file, "region": {"startLine": line}}}
            ],
        }

    rules = [{"id": category} for category in sorted({f.category for f in result.findings})]
    facts = {"outcome": result.outcome, "sentence": result.sentence, "runId": result.run_id}
    run = {
        "tool": {"driver": {"name": "agentsam", "version": version("agentsam"), "rules": rules}},
        "results": [entry(finding) for finding in result.findings],
        "properties": facts,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _escaped(text: str, special: str = "") -> str:
    return re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", text)


def error_for_github(message: str) -> tuple[str, str]:
    """An annotation and a job's summary, for a check that judged nothing."""
    said = printable(message)
    return f"::error title=agentsam::{_escaped(said)}", f"### No verdict\n\n{quoted(said)}"


def as_workflow_commands(result: CheckResult) -> str:
    """The runner obeys commands in a step's output, so it is told to overlook the report."""
    token = os.urandom(16).hex()
    lines = [f"::stop-commands::{token}", as_text(result), f"::{token}::"]
    for finding in _shown(result):
        path, line = _file_and_line(result, finding)
        level = _LEVELS[finding.severity].replace("note", "notice")
        place = f"file={_escaped(path, ':,')},line={line},title=agentsam"
        lines.append(f"::{level} {place}::{_escaped(_explained(finding))}")
    return "\n".join(lines)
