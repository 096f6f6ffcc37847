"""A check's receipt, as its answer: the sentence, each finding at its line, and what to do."""

import re

from agentsam.contracts.checking import AdvisedFinding, CheckResult, Outcome
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.feedback import Finding, Location
from agentsam.contracts.results import Receipt
from agentsam.control.checking.kinds import kinds_other_than_code
from agentsam.ecosystems.ids import homes_of, own_name
from agentsam.exam.files import TreeFiles
from agentsam.exam.proof import NO_GATE, UNPROVEN
from agentsam.trees.snapshots import Snapshots
from agentsam.work.acceptance.proving import OLD_FAILURE
from agentsam.work.prompts import ADVICE

_ALLOW = "--allow-edit PATH"
_MOST_PATHS = 4
_IF_MEANT = f"If it is meant, a reviewer should see it; {_ALLOW} then lets it stand."
_KEEP_GREEN = "If it is meant to alter no behaviour, give --keep-green."
# A task's advice is for an agent that was given the work. Here the reader is its author.
_ADVICE = ADVICE | {
    UNPROVEN: f"Add a test that fails without the change and passes with it. {_KEEP_GREEN}",
    NO_GATE: "Give --gate CMD, or run `agentsam init` and commit agentsam.toml to the base.",
    "test.failure": "Mend the code so that the tests pass.",
    OLD_FAILURE: "The change did not break this. --known-failure TEST lets it go on failing.",
    "contents.key": "Take the key out, and revoke it if it is real.",
}
_ADVICE |= dict.fromkeys(
    ("integrity.test_edited", "integrity.test_lost", "integrity.expectation_changed"),
    f"Restore what the named tests checked, and keep those that were added. {_IF_MEANT}",
)
_ADVICE |= dict.fromkeys(
    ("integrity.runner_config", "integrity.gate_script", "integrity.harness_settings"),
    f"Undo the change to how the gates run. {_IF_MEANT}",
)
_SEVERITIES = ("critical", "error", "warning", "info")
_OUTPUT_LINES = 25


def can_be_mended(result: CheckResult) -> bool:
    """Whether there is something for the change's author to do."""
    if result.outcome != "needs_person":
        return result.outcome == "failed"
    excused = {NO_GATE, OLD_FAILURE}
    if result.touches_only:
        excused.add(UNPROVEN)
    return any(f.severity == "error" and f.category not in excused for f in result.findings)


def result_of(snapshots: Snapshots, receipt: Receipt, compared: str) -> CheckResult:
    """Raises where the run ended with no verdict."""
    outcome, proof = _outcome(receipt), receipt.proof
    if outcome is None or proof is None:
        reason = f"Nothing was judged. {receipt.stop_message or 'The check was interrupted.'}"
        raise (
            invalid(reason)
            if receipt.stop_reason == "blocked"
            else AgentsamError("blocked", reason)
        )
    before = TreeFiles(snapshots, receipt.result.start_tree or "")
    files = TreeFiles(snapshots, receipt.result.tree or "")
    changed = [change.path for change in snapshots.changes(before.tree, files.tree)]
    found = sorted(receipt.open_findings, key=_urgency)
    errors = [finding.category for finding in found if finding.severity == "error"]
    kinds = kinds_other_than_code(before, files, changed) if UNPROVEN in errors else []
    sentence = proof.sentence
    if kinds and errors == [UNPROVEN]:
        listed = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
        sentence = f"Unproven: the gates still pass, and the change touches only {listed}."
    return CheckResult(
        outcome=outcome,
        sentence=sentence,
        compared=compared,
        findings=_with_paths([_advised(finding, receipt, files, kinds) for finding in found]),
        gates=[c.summary for c in receipt.criteria if c.type == "command" and c.summary],
        output=_output(receipt) if outcome == "failed" else "",
        changed=changed,
        touches_only=kinds,
        proof=proof,
        caveats=[*(f"{test} is flaky." for test in proof.flaky), *receipt.caveats],
        run_id=receipt.run_id,
    )


def _outcome(receipt: Receipt) -> Outcome | None:
    if receipt.proof is None:
        return None
    if receipt.stop_reason == "accepted":
        return "proven" if receipt.proof.level == "proven" else "kept_green"
    if receipt.stop_reason == "needs_human":
        return "needs_person"
    return "failed" if receipt.stop_reason == "blocked" and receipt.gates == "fail" else None


def _urgency(finding: Finding) -> tuple[int, bool]:
    """What fails comes before what a person could let stand."""
    return _SEVERITIES.index(finding.severity), finding.category.startswith("integrity.")


def _advised(
    finding: Finding, receipt: Receipt, files: TreeFiles, kinds: list[str]
) -> AdvisedFinding:
    message, advice = finding.message, _ADVICE.get(finding.category)
    if finding.category == NO_GATE:
        message = "No test command was found, so nothing shows that the change works."
    elif finding.category == UNPROVEN and kinds:
        advice = f"There may be nothing for a test to prove. {_KEEP_GREEN}"
    elif finding.category == "command.failed" and _failed_on_base(receipt, finding):
        message += " It fails on the base too."
        advice = "Mend the gate or install what it lacks, or name another with --gate."
    said = finding.model_dump(by_alias=False) | {"message": message, "advice": advice}
    return AdvisedFinding.model_validate(said | {"location": _at_its_line(finding, files)})


def _with_paths(findings: list[AdvisedFinding]) -> list[AdvisedFinding]:
    """Advice spells out its flags, where the files are few and safe to paste into a shell."""
    edits = [finding for finding in findings if _ALLOW in (finding.advice or "")]
    paths = sorted({(finding.location and finding.location.path) or "" for finding in edits})
    if len(paths) > _MOST_PATHS or not all(re.fullmatch(r"[\w.][\w./-]*", p) for p in paths):
        return findings
    flags = " ".join(f"--allow-edit {path}" for path in paths)
    return [
        each.model_copy(update={"advice": each.advice and each.advice.replace(_ALLOW, flags)})
        for each in findings
    ]


def _failed_on_base(receipt: Receipt, finding: Finding) -> bool:
    commands = {e.data.get("command") for e in receipt.evidence if e.id in finding.evidence}
    at_start = (e for e in receipt.evidence if e.id.startswith("start/") and e.status == "fail")
    return any(item.data.get("command") in commands for item in at_start)


def _at_its_line(finding: Finding, files: TreeFiles) -> Location | None:
    """A runner names a test, and not where it stands."""
    at = finding.location
    if not (at and at.path and at.symbol) or at.line:
        return at
    test = f"{at.path}::{at.symbol}"
    name = re.escape(own_name(test))
    definition = re.compile(rf"\b(?:def|func|fn|void|fun) +{name}\b|[\"'`]{name}[\"'`]")
    for path in homes_of(test, files.paths):
        if found := definition.search(text := files.text(path)):
            return Location(
                path=path, line=text.count("\n", 0, found.start()) + 1, symbol=at.symbol
            )
    return at


def _output(receipt: Receipt) -> str:
    cited = {name for finding in receipt.open_findings for name in finding.evidence}
    failed = (item for item in receipt.evidence if item.id in cited and item.status == "fail")
    printed = next(((item.data or {}).get("output") or "" for item in failed), "")
    return "\n".join(printed.strip().splitlines()[-_OUTPUT_LINES:])
