"""An exit status is not enough: which tests a gate ran, and which have gone missing."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from agentsam.ecosystems.ids import is_script, place_of, whole_test
from agentsam.ecosystems.model import Case, Result
from agentsam.ecosystems.runners.junit import read_by_file
from agentsam.ecosystems.runners.unittest import count_executed


@dataclass
class Report:
    tests: dict[str, Result] | None = None
    """By id, in the order in which they ran. None if the runner reported no identities."""
    uncollected: list[str] = field(default_factory=list)
    """Places whose tests could not be loaded or built."""
    executed: int | None = None
    """How many unittest says that it ran."""

    def named(self, result: Result) -> list[str]:
        return [name for name, found in (self.tests or {}).items() if found == result]

    def add(self, cases: Iterable[Case] | None) -> None:
        if cases is None:
            return
        self.tests = self.tests or {}
        for name, result in cases:
            if result == "uncollected":
                self.uncollected.append(name)
            elif self.tests.get(name, "passed") == "passed" or result == "failed":
                self.tests[name] = result  # the worse of two runs counts

    @property
    def found_no_tests(self) -> bool:
        return (self.tests == {} and not self.uncollected) or self.executed == 0


def read_junit(xml: bytes, output: str, paths: Collection[str]) -> Report:
    report = Report(executed=count_executed(output))
    report.add(read_by_file(xml, paths))
    return report


def lost_tests(
    before: Report, now: Report, edited: Collection[str] | None = None
) -> dict[str, str]:
    """The tests that ran at the start and do not pass now, with what became of each.

    A name can follow from the code or from chance, so the cases of one test are compared by number.
    So are the tests of a file that is known not to be among the `edited`.
    """

    def family(test: str) -> str:
        place = place_of(test)
        is_untouched = is_script(test) and edited is not None and place not in edited
        return place if is_untouched else whole_test(test)

    current = now.tests or {}
    ran = [name for name, result in (before.tests or {}).items() if result != "skipped"]
    cases_before = Counter(map(family, ran))
    cases_now = Counter(map(family, [*now.named("passed"), *now.named("failed")]))
    lost = {}
    for name in ran:
        state = current.get(name, "missing")
        is_renamed = state == "missing" and cases_now[family(name)] >= cases_before[family(name)]
        if state != "passed" and not is_renamed:
            lost[name] = state
    running = set(map(place_of, [*now.named("passed"), *now.named("failed")]))
    for place in before.uncollected:
        if place and place not in running and place not in now.uncollected:
            lost[place] = "without a passing test"
    return lost
