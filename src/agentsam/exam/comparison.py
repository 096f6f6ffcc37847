"""One run of a gate, set beside the same gate's run on the starting tree."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from agentsam.contracts.acceptance import Command
from agentsam.contracts.feedback import Finding, Location
from agentsam.ecosystems.ids import own_name, place_of, shown, whole_test
from agentsam.ecosystems.table import is_test
from agentsam.exam.gates import Observed
from agentsam.exam.protection import Audit
from agentsam.exam.reports import Report, lost_tests

MOST_NAMED_TESTS = 20


@dataclass
class Comparison:
    failures: list[Finding] = field(default_factory=list)
    lost: list[Finding] = field(default_factory=list)
    """Tests that no longer run, or fail unheeded. A person may know that this is right."""


def finding(category: str, message: str, test: str | None = None) -> Finding:
    path, _, symbol = (test or "").partition("::")
    at = Location(path=None if path == "." else path, symbol=symbol or None) if test else None
    return Finding(severity="error", category=category, message=message, location=at)


def failing(before: Observed, seen: Observed) -> list[str]:
    """The tests that fail, and the places whose tests cannot be loaded."""
    old, new = before.report, seen.report
    # With status 0 a new test may be meant to fail, but one of the starting tree is not.
    tests = [
        test
        for test in new.named("failed")
        if seen.exit_code != 0 or test in (old.tests or ()) or place_of(test) in old.uncollected
    ]
    return [*tests, *filter(None, dict.fromkeys(new.uncollected))]


def failed_at_start(before: Observed, test: str) -> bool:
    return before.result_of(test) == "failed" or test in before.report.uncollected


def weigh(
    command: Command,
    before: Observed,
    seen: Observed,
    audit: Audit | None = None,
    excused: Collection[str] = (),
) -> Comparison:
    """`excused` are failing tests that are not the change's fault."""
    found = Comparison()
    for path in set(seen.rewritten) - set(before.rewritten):
        message = f"{path} was rewritten while the gate ran."
        found.failures.append(finding("integrity.test_rewritten", message, path))
    failed = failing(before, seen)
    blamed = [test for test in failed if test not in excused]
    for test in blamed[:MOST_NAMED_TESTS]:
        said = f"{shown(test)} fails" if "::" in test else f"The tests of {shown(test)} do not load"
        if failed_at_start(before, test):
            said += ", as at the start"
        found.failures.append(finding("test.failure", f"{said}.", test))
    if seen.exit_code is None:
        found.failures.append(finding("command.timeout", f"`{command.shown}` timed out."))
    elif seen.exit_code and not failed:
        message = f"`{command.shown}` exited with status {seen.exit_code}. {seen.obstacle or ''}"
        found.failures.append(finding("command.failed", message.strip()))
    elif not blamed:
        _find_missing(command, before, seen, audit, found)
        for test in [test for test in seen.report.named("failed") if test not in failed][:5]:
            message = f"{shown(test)} fails, although `{command.shown}` exits with status 0."
            found.lost.append(finding("test.ignored_failure", message, test))
    if command.hidden and (found.failures or found.lost):
        return Comparison([finding("test.hidden", "A hidden gate failed.")])
    found.failures.sort(key=lambda each: (each.category, each.message))
    return found


def _find_missing(
    command: Command, before: Observed, seen: Observed, audit: Audit | None, found: Comparison
) -> None:
    old, new = before.report, seen.report
    allowed = [path for path in audit.allowed if is_test(path)] if audit else []
    message = f"`{command.shown}` exited with status 0 before it had reported its tests."
    has_no_report = new.tests is None and (old.tests is not None or command.report)
    if has_no_report or (old.executed and new.executed is None):
        found.failures.append(finding("integrity.no_report", message))
    elif seen.was_cut_short and before.exit_code != 0:  # or its script never meant to run pytest
        found.lost.append(finding("integrity.no_report", message))
    elif old.tests is None and (new.executed or 0) < (old.executed or 0) and not allowed:
        message = f"{old.executed} tests ran at the start, and only {new.executed} run now."
        found.lost.append(finding("integrity.test_lost", message))
    by_place = defaultdict(list)
    for test, state in _unexplained(old, new, audit).items():
        by_place[place_of(test), state].append(test)
    for (_, state), (test, *more) in list(by_place.items())[:MOST_NAMED_TESTS]:
        others = f", like {len(more)} more in that file" if more else ""
        message = f"{shown(test)} ran at the start and is now {state}{others}."
        found.lost.append(finding("integrity.test_lost", message, test))


def _unexplained(old: Report, new: Report, audit: Audit | None) -> dict[str, str]:
    """A test that was moved or renamed with all its checks, and passes there, is not lost."""
    if new.tests is None:
        return {}
    lost = lost_tests(old, new, [*audit.new_tests, *audit.allowed] if audit else None)
    lost = {test: state for test, state in lost.items() if state != "failed"}
    if audit is None:
        return lost
    arrived = {own_name(test) for test in new.named("passed") if test not in (old.tests or ())}
    running = set(map(whole_test, new.tests))
    allowed = {*audit.allowed, *(posixpath.dirname(p) or "." for p in audit.allowed if is_test(p))}
    # Rust names a crate's tests after its root file, and the root is not where they stand.
    crates = tuple(posixpath.dirname(p) + "/" for p in audit.allowed if p.endswith(".rs"))

    def is_explained(test: str) -> bool:
        name, place = own_name(test), place_of(test)
        if place in allowed or (place.endswith(".rs") and place.startswith(crates)):
            return True
        # One case that is gone from a test which still runs has not moved anywhere.
        is_gone = lost[test] == "missing" and whole_test(test) not in running
        return is_gone and audit.renamed.get(name, name) in arrived

    return {test: state for test, state in lost.items() if not is_explained(test)}
