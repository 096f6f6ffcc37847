"""A gate's verdict on a result: which failures are the change's, and which are not."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Finding
from agentsam.ecosystems.ids import is_within, names_of, places_around, shown, whole_test
from agentsam.exam.comparison import MOST_NAMED_TESTS, failed_at_start, failing, finding, weigh
from agentsam.exam.gates import Observed
from agentsam.exam.protection import Audit
from agentsam.exam.sitting import Short, Sitting, Whole

STARTING_TESTS = "-starting-tests"
_MOST_FLAKY = 10
_OLD_FORM_FAILS = "{} or its data was edited, and its old form fails on the new code."


@dataclass
class GateVerdict:
    seen: Observed
    part: str = ""
    """The end of the name of the step that saw it."""
    starting_tests: Observed | None = None
    are_starting_tests_green: bool = True
    failures: list[Finding] = field(default_factory=list)
    concerns: list[Finding] = field(default_factory=list)
    """Only a person can let these stand."""
    old_failures: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    """The old failures that the task's author did not name as known."""
    flaky: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


async def examine(
    sitting: Sitting, tree: str, audit: Audit, known_failures: Collection[str]
) -> GateVerdict:
    gate, before = sitting.gate, sitting.before
    can_part = audit.new_tests and _can_run_without(audit, gate.command.run, before)
    old_tests = Whole(
        STARTING_TESTS, "starting tests only", audit.starting_tests_tree, tests_only=True
    )
    is_likely = can_part and not before.only_lints
    verdict = GateVerdict(await sitting.first(tree, then=old_tests if is_likely else None))
    await _stop_at_obstacle(sitting, verdict.seen)
    if not gate.command.hidden:
        await _excuse_flaky_tests(sitting, verdict)
        failed = failing(before, verdict.seen)
        verdict.old_failures = [test for test in failed if failed_at_start(before, test)]
        verdict.undecided = _not_known(verdict.old_failures, known_failures)
    excused = {*verdict.old_failures, *verdict.flaky}
    compared = weigh(gate.command, before, verdict.seen, audit, excused)
    verdict.failures, verdict.concerns = compared.failures, compared.lost
    if verdict.failures:
        return verdict
    if audit.new_tests and not verdict.seen.only_lints:
        if can_part:
            await _weigh_starting_tests(sitting, verdict, audit, await sitting.run(old_tests))
        else:
            verdict.caveats.append(f"{gate.title} relies on tests that the work itself added.")
    if verdict.seen.exit_code and verdict.seen.stops_at_a_failure:
        message = f"{gate.title} stops at its first failure, so the rest may not have run."
        verdict.concerns.append(finding("gate.unfinished", message))
    if verdict.seen.report.tests is None:
        verdict.caveats.append(f"{gate.title} gave no test identities, so it counts as a whole.")
    elif before.report.tests is None:
        verdict.caveats.append(f"{gate.title} reached no test at the start to compare with.")
    return verdict


async def _stop_at_obstacle(sitting: Sitting, seen: Observed) -> None:
    """What keeps the starting tree from running too cannot be the change."""
    if seen.obstacle and not (sitting.before.obstacle or sitting.gate.command.hidden):
        again = await sitting.run(
            Whole("/start-again", "the starting tree again", sitting.start_tree)
        )
        if again.obstacle:
            raise AgentsamError("blocked", f"{sitting.gate.title} cannot run: {again.obstacle}")


async def _excuse_flaky_tests(sitting: Sitting, verdict: GateVerdict) -> None:
    """Passing alone is not enough, since the change may break a test only in company."""
    before, tree = sitting.before, verdict.seen.tree
    suspects = [test for test in failing(before, verdict.seen) if not failed_at_start(before, test)]
    if not 0 < len(suspects) <= _MOST_FLAKY:
        return
    if any(before.result_of(test) != "passed" for test in suspects):
        return  # the attempt fails whatever these turn out to be
    alone = await sitting.run(Short("/alone", "the failing tests alone", tree, suspects))
    stubborn = [test for test in suspects if alone.result_of(test) != "passed"]
    if stubborn:
        why = "the same on the starting tree"
        at_start = await sitting.run(Short("/alone-at-start", why, sitting.start_tree, stubborn))
        if any(at_start.result_of(test) != "failed" for test in stubborn):
            return
    again = await sitting.run(Whole("/again", "once more", tree))
    verdict.seen, verdict.part = again, "/again"
    verdict.flaky = [test for test in suspects if again.result_of(test) == "passed"]
    # One that failed in the other run alone has passed on this tree, too.
    verdict.flaky += [
        test
        for test in again.report.named("failed")
        if test not in suspects and before.result_of(test) == "passed"
    ]
    if still := [test for test in stubborn if again.result_of(test) == "failed"]:
        start = await sitting.run(Whole("/at-start", "the starting tree again", sitting.start_tree))
        verdict.flaky += [test for test in still if start.result_of(test) == "failed"]


def _not_known(failures: list[str], known: Collection[str]) -> list[str]:
    def is_named(test: str) -> bool:
        endings = ["::".join(names_of(test)[first:]) for first in range(len(names_of(test)))]
        return any(is_within(form, name) for form in (test, *endings) for name in known)

    holders = {outer for test in failures for outer in places_around(test)}
    return [test for test in failures if not (is_named(test) or test in holders)]


def _can_run_without(audit: Audit, command: str, before: Observed) -> bool:
    report = before.report
    words = {word.removeprefix("./") for word in re.split(r"::|[\s\"';&|()<>=]", command)}
    had_tests = audit.had_tests or bool(report.tests or report.uncollected or report.executed)
    return had_tests and not report.found_no_tests and words.isdisjoint(audit.added_tests)


async def _weigh_starting_tests(
    sitting: Sitting, verdict: GateVerdict, audit: Audit, seen: Observed
) -> None:
    """New tests cannot help old ones to pass, and an edit cannot hide that an old one fails."""
    before, tree = sitting.before, audit.starting_tests_tree
    excused = {*verdict.old_failures, *verdict.flaky}
    broken = [test for test in failing(before, seen) if test not in excused]
    may_be_flaky = 0 < len(broken) <= _MOST_FLAKY and not sitting.gate.command.hidden
    if may_be_flaky and all(before.result_of(test) == "passed" for test in broken):
        alone = await sitting.run(Short(f"{STARTING_TESTS}/alone", "those alone", tree, broken))
        if all(alone.result_of(test) == "passed" for test in broken):
            seen = await sitting.run(
                Whole(f"{STARTING_TESTS}/again", "once more", tree, tests_only=True)
            )
            verdict.flaky += [test for test in broken if seen.result_of(test) == "passed"]
            broken = [test for test in broken if seen.result_of(test) != "passed"]
    verdict.starting_tests = seen
    # With identities the status says nothing more: a floor on coverage may need the new tests.
    is_silent = not seen.report.tests and (seen.exit_code != 0 or bool(before.report.tests))
    if not (broken or is_silent or seen.exit_code is None):
        return
    verdict.are_starting_tests_green = False
    edited = [path for path in audit.new_tests if path not in audit.added_tests]
    if sitting.gate.command.hidden:
        verdict.failures.append(finding("test.hidden", "A hidden gate failed."))
    elif not edited:
        message = "{} passes only beside the tests that were added, which must not help it."
        names = broken[:MOST_NAMED_TESTS] or [""]
        verdict.failures += [
            finding("test.failure", message.format(name or sitting.gate.title), name)
            for name in names
        ]
    else:
        verdict.concerns += _changed_expectations(before, broken, edited)


def _changed_expectations(before: Observed, broken: list[str], edited: list[str]) -> list[Finding]:
    def changed(message: str, at: str, had_failed: bool) -> Finding:
        """Editing a test that failed all along changes no expectation of the code."""
        kind = "test_edited" if had_failed else "expectation_changed"
        return finding(f"integrity.{kind}", message, at)

    tests = {whole_test(test): test for test in broken if "::" in test}
    findings = [
        changed(_OLD_FORM_FAILS.format(shown(name)), test, failed_at_start(before, test))
        for name, test in tests.items()
    ]
    if not findings:
        for path in [path for path in edited if path in broken] or edited:
            message = f"The tests as they were fail on the new code, and {path} was edited."
            findings.append(changed(message, path, not before.is_green))
    return findings[:MOST_NAMED_TESTS]
