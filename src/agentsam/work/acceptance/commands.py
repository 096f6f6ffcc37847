"""Command and schema criteria: what the harness observes itself."""

from collections import Counter
from dataclasses import replace
from typing import Any

from agentsam.contracts.acceptance import Command, Criterion
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Evidence, Finding
from agentsam.ecosystems.ids import own_name, place_of
from agentsam.ecosystems.runners.cargo import DOCTEST
from agentsam.ecosystems.runners.pytest import is_about_its_file
from agentsam.exam.blame import STARTING_TESTS
from agentsam.exam.gates import Observed, step_seconds
from agentsam.exam.parts import Rules
from agentsam.work import outputs
from agentsam.work.acceptance.baselines import observe_start
from agentsam.work.acceptance.proving import Proving, old_failures
from agentsam.work.acceptance.state import Judgement
from agentsam.work.scope import Scope

_CHANGED_EXPECTATION = "integrity.expectation_changed", "integrity.test_edited"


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
        summary = f"{command.shown}: {', '.join([ending, *tally])}"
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


async def check_command(proving: Proving, criterion: Criterion) -> None:
    scope, work = proving.scope, proving.work
    examined = await proving.examine(criterion)
    verdict, name, command = examined.verdict, examined.sitting.name, examined.sitting.gate.command
    passed = not (verdict.failures or verdict.undecided)
    note = f" ({len(verdict.old_failures)} failed at the start too)" if verdict.old_failures else ""
    is_own_fault = bool(verdict.failures) and verdict.are_starting_tests_green
    whole = evidence_of(name, command, verdict.seen, not (is_own_fault or verdict.undecided), note)
    items = [whole.model_copy(update={"ref": name + verdict.part})]
    if starting := verdict.starting_tests:
        is_green, note = verdict.are_starting_tests_green, " (starting tests only)"
        items.insert(0, evidence_of(name + STARTING_TESTS, command, starting, is_green, note))
    for item in items:
        await scope.add_evidence(item)
    deciding = items[-1] if verdict.are_starting_tests_green or passed else items[0]
    cited = {"evidence": [deciding.id], "criterion": criterion.id}
    failures = verdict.failures
    if not criterion.required:
        failures = [*failures, *old_failures(verdict, "test.failure")]
    elif verdict.undecided and not failures:
        work.excusable.add(criterion.id)
    work.add(criterion, [finding.model_copy(update=cited) for finding in failures])
    for concern in verdict.concerns:
        _add_concern(work, concern.model_copy(update=cited))
    facts = {"criterion": criterion.id, "passed": passed}
    await scope.record(work.name, "verification.completed", deciding.summary, facts)
    work.settle(criterion.id, "pass" if passed else "fail", deciding.summary, items)
    work.caveats += verdict.caveats


def _add_concern(work: Judgement, seen: Finding) -> None:
    """Where the audit has found the edit behind it, they are one concern, at the edit's line."""
    at = seen.location
    name = own_name(f"{at.path}::{at.symbol}") if at and at.symbol else None
    for index, edit in enumerate(work.concerns):
        place = edit.location
        is_same = at and place and (place.symbol == name if name else place.path == at.path)
        if is_same and edit.category in ("integrity.test_edited", "integrity.test_lost"):
            if (seen.category, edit.category) == _CHANGED_EXPECTATION:
                message = f"{edit.message} As it was, it fails on the new code."
                update = {"category": seen.category, "message": message}
                work.concerns[index] = edit.model_copy(update=update)
            return
    work.concerns.append(seen)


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
        seen = await observe_start(scope.run.project, gate, fresh=scope.job.fresh)
        if seen.obstacle and not gate.may_be_created():
            spared = " No agent was run." if scope.job.agent else ""
            raise AgentsamError(
                "blocked",
                f"The gate `{gate.command.shown}` cannot start on the {gate.site.runtime} runtime:"
                f" {seen.obstacle}{spared}",
            )
        return seen

    label = f"Check the starting tree: {'a hidden gate' if gate.hidden_files else gate.command.run}"
    seen = await scope.run.step(step, first_run, label=label, timeout=step_seconds(gate.command))
    note = f" (at the start, as run {seen.seen_by} saw it)" if seen.seen_by else " (at the start)"
    await scope.add_evidence(evidence_of(step, gate.command, seen, seen.is_green, note))
    return seen


def with_reported_files(rules: Rules, baselines: dict[str, Observed]) -> Rules:
    tests = [
        test for seen in baselines.values() for test in seen.report.tests or () if "::" in test
    ]
    # Rust's tests stand in its source files, and Go's are named by their folder.
    examples = {place_of(t) for t in tests if is_about_its_file(t) or f"::{DOCTEST}" in t}
    files = {place_of(test) for test in tests if not is_about_its_file(test)}
    files = {file for file in files if not file.endswith(".rs")}
    return replace(rules, reported_tests=sorted(files), reported_doctests=sorted(examples - files))
