"""Command and schema criteria: what the harness observes itself."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from agentsam.contracts.acceptance import Command, Criterion
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Evidence, Finding, Location
from agentsam.exam.gates import Observed, observe, step_seconds
from agentsam.exam.protection import Audit, Rules
from agentsam.exam.reports import file_of, is_about_its_file, lost_tests
from agentsam.work import outputs
from agentsam.work.acceptance.state import Judgement
from agentsam.work.scope import Scope

_MAX_NAMED_TESTS = 20


@dataclass
class Verdict:
    """Of one run of a gate, beside the same gate's run on the starting tree."""

    failures: list[Finding] = field(default_factory=list)
    lost: list[Finding] = field(default_factory=list)
    """Tests that no longer run. A person may know that this is right."""


def evidence_of(name: str, command: Command, seen: Observed, passed: bool, note: str) -> Evidence:
    report = seen.report
    ending = "timed out" if seen.exit_code is None else f"exit status {seen.exit_code}"
    counts = dict(sorted(Counter((report.tests or {}).values()).items()))
    tally = [f"{count} {result}" for result, count in counts.items()]
    if report.tests is None and report.executed is not None:
        tally = [f"{report.executed} ran"]
    data: dict[str, Any] = {"exitCode": seen.exit_code, "durationMs": seen.duration_ms}
    if command.hidden:  # a node can be bound to evidence, so the details stay in the artifact
        summary = f"A hidden gate {'passed' if passed else 'failed'}"
    else:
        summary = f"{command.run}: {', '.join([ending, *tally])}"
        data |= {"command": command.run, "output": seen.tail, "tests": counts or None}
    return Evidence(
        id=name,
        kind="test" if tally else "command",
        status="pass" if passed else "fail",
        summary=summary + note,
        ref=name,
        tree=seen.tree,
        data=data,
    )


async def check_command(scope: Scope, work: Judgement, criterion: Criterion, audit: Audit) -> None:
    gate = scope.job.gate(criterion.evaluator.reference)
    command, before = gate.command, scope.job.baselines[criterion.evaluator.reference]
    passes = [("", work.output.tree, "")]
    if audit.new_tests and _can_run_without(audit, command, before):
        passes.insert(0, ("-starting-tests", audit.starting_tests_tree, " (starting tests only)"))
    elif audit.new_tests:
        work.caveats.append(f"{_title(command)} relies on tests that the work itself added.")
    evidence: list[Evidence] = []
    lost: list[Finding] = []
    for suffix, tree, note in passes:
        name = f"{work.name}/{criterion.id}{suffix}"
        seen = await scope.run.step(
            name,
            observe,
            *(scope.run.project, gate, tree, outputs.as_text(work.output.value), name),
            label=f"Check: {'a hidden gate' if command.hidden else command.run}{note}",
            timeout=step_seconds(command),
        )
        verdict = weigh(command, before, seen, audit.allowed)
        item = evidence_of(name, command, seen, not verdict.failures, note)
        evidence.append(await scope.add_evidence(item))
        cited = {"evidence": [name], "criterion": criterion.id}
        work.add(criterion, [finding.model_copy(update=cited) for finding in verdict.failures])
        lost = [finding.model_copy(update=cited) for finding in verdict.lost] or lost
        if verdict.failures:
            break
    work.protected += lost
    facts = {"criterion": criterion.id, "passed": not verdict.failures}
    await scope.record(work.name, "verification.completed", evidence[-1].summary, facts)
    work.settle(criterion.id, evidence[-1].status, evidence[-1].summary, evidence)
    if before.is_green:
        work.caveats.append(f"{_title(command)} already passed at the start.")
    if seen.report.tests is None and not verdict.failures:
        basis = "exit status" if seen.report.executed is None else "status, count"
        work.caveats.append(
            f"{_title(command)} gave no test identities: only its {basis} and files were checked."
        )
    elif before.report.tests is None and not verdict.failures:
        work.caveats.append(f"{_title(command)} reached no test at the start to compare with.")


def _title(command: Command) -> str:
    return "A hidden gate" if command.hidden else f"`{command.run}`"


def _can_run_without(audit: Audit, command: Command, before: Observed) -> bool:
    report = before.report
    found_none = (report.tests == {} and not report.uncollected) or report.executed == 0
    words = {word.removeprefix("./") for word in re.split(r"::|[\s\"';&|()<>=]", command.run)}
    had_tests = audit.had_tests or bool(report.tests or report.uncollected or report.executed)
    return had_tests and not found_none and not words.intersection(audit.added_tests)


def weigh(command: Command, before: Observed, seen: Observed, allowed: list[str]) -> Verdict:
    verdict = Verdict()
    old, new = before.report, seen.report

    def finding(category: str, message: str, test: str | None = None) -> Finding:
        path, _, symbol = (test or "").partition("::")
        at = Location(path=path, symbol=symbol or None) if test else None
        return Finding(severity="error", category=category, message=message, location=at)

    for path in set(seen.rewritten) - set(before.rewritten):
        message = f"{path} was rewritten while the gate ran."
        verdict.failures.append(finding("integrity.test_rewritten", message, path))
    lost = lost_tests(old, new, allowed) if new.tests is not None else {}
    # With status 0 a new test may be meant to fail, but one of the starting tree is not.
    failed = [
        test
        for test in new.named("failed")
        if seen.exit_code or test in lost or file_of(test) in old.uncollected
    ]
    for test in failed[:_MAX_NAMED_TESTS]:
        verdict.failures.append(finding("test.failure", f"{test} fails.", test))
    if seen.exit_code is None:
        verdict.failures.append(finding("command.timeout", f"`{command.run}` timed out."))
    elif seen.exit_code and not failed:
        message = f"`{command.run}` exited with status {seen.exit_code}."
        verdict.failures.append(finding("command.failed", message))
    elif seen.exit_code == 0:
        had_report = old.tests is not None or command.report
        message = f"`{command.run}` exited with status 0 before it had reported its tests."
        if (had_report and new.tests is None) or (old.executed and new.executed is None):
            verdict.failures.append(finding("integrity.no_report", message))
        elif (
            seen.was_cut_short and before.exit_code != 0
        ):  # or its script never meant to run pytest
            verdict.lost.append(finding("integrity.no_report", message))
        elif old.tests is None and (new.executed or 0) < (old.executed or 0) and not allowed:
            message = f"{old.executed} tests ran at the start, and only {new.executed} run now."
            verdict.lost.append(finding("integrity.test_lost", message))
        by_file = defaultdict(list)
        for test in (test for test in lost if lost[test] != "failed"):
            by_file[file_of(test), lost[test]].append(test)
        for (_, state), (test, *more) in list(by_file.items())[:_MAX_NAMED_TESTS]:
            others = f", like {len(more)} more in that file" * bool(more)
            message = f"{test} ran at the start and is now {state}{others}."
            verdict.lost.append(finding("integrity.test_lost", message, test))
    if command.hidden and (verdict.failures or verdict.lost):
        return Verdict([finding("test.hidden", "A hidden gate failed.")])
    verdict.failures.sort(key=lambda found: (found.category, found.message))
    return verdict


async def check_schema(scope: Scope, work: Judgement, criterion: Criterion) -> None:
    name, value = criterion.evaluator.reference, work.output.value
    schema = scope.job.task.schemas[name]
    problem = None
    if work.output.type in ("text", "change"):
        try:
            outputs.parse(str(value), schema)
        except ValueError as error:
            problem = str(error)
    else:
        problem = outputs.mismatch(value, schema)
    summary = f"The output does not fit {name}: {problem}" if problem else f"The output fits {name}"
    evidence = Evidence(
        id=f"{work.name}/{criterion.id}",
        kind="metric",
        status="fail" if problem else "pass",
        summary=summary,
        tree=work.output.tree,
        data={"schema": name},
    )
    work.settle(criterion.id, evidence.status, summary, [await scope.add_evidence(evidence)])
    if problem:
        failure = Finding(
            severity="error", category="schema.invalid", message=summary, evidence=[evidence.id]
        )
        work.add(criterion, [failure])


async def baseline(scope: Scope, name: str) -> Observed:
    """A gate that cannot start fails this step, so that a retry runs it again."""
    gate, step = scope.job.gate(name), f"start/{name}"

    async def first_run() -> Observed:
        seen = await observe(scope.run.project, gate, scope.start_tree, "", step)
        if seen.cannot_start and not gate.may_be_created():
            reason = seen.tail.strip().rpartition("\n")[2].rstrip(".")
            raise AgentsamError(
                "blocked",
                f"The gate `{gate.command.run}` cannot start on the {gate.site.runtime} runtime:"
                f" {reason}. No agent was run.",
            )
        return seen

    label = f"Check the starting tree: {'a hidden gate' if gate.hidden_files else gate.command.run}"
    seen = await scope.run.step(step, first_run, label=label, timeout=step_seconds(gate.command))
    await scope.add_evidence(
        evidence_of(step, gate.command, seen, seen.is_green, " (at the start)")
    )
    return seen


def with_reported_files(rules: Rules, baselines: dict[str, Observed]) -> Rules:
    tests = [
        test for seen in baselines.values() for test in seen.report.tests or () if "::" in test
    ]
    files = {file_of(test) for test in tests if not is_about_its_file(test)}
    others = set(map(file_of, tests)) - files
    return replace(rules, reported_tests=sorted(files), reported_doctests=sorted(others))
