"""The search for a witness: something that fails without the change, and passes with it.

A test is put through four trials, each of which answers one way of being wrong.

1. It fails on the starting source, twice. Otherwise it is flaky, or not about the change.
2. It notices a fault that is planted in the changed lines. Any test of a new function fails on the
   start, because the import does.
3. It passes on the result in a process of its own. Otherwise the code may be counting its calls.
4. The changed code does not simply hold the test's own values.

A gate that names no tests is put through the same as a whole.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from agentsam.contracts.feedback import Finding, Location
from agentsam.contracts.proof import Mutant, Witness
from agentsam.ecosystems.ids import own_name, place_of
from agentsam.exam.blame import GateVerdict
from agentsam.exam.candidates import MOST_CANDIDATES, Candidate, CandidateSurvey, ChangeReader
from agentsam.exam.gates import Observed
from agentsam.exam.sitting import Short, Sitting, Whole

T = TypeVar("T")
_USUAL_MUTANTS = 6
_LEAST_BUDGET_MS = 2000
_MOST_WITNESSES = 3
_MOST_RUN_ALONE = 5


@dataclass
class Search:
    witnesses: list[Witness] = field(default_factory=list)
    caught: int = 0
    survivors: list[Mutant] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    shortcuts: list[Finding] = field(default_factory=list)
    refused: list[tuple[Location | None, str]] = field(default_factory=list)
    """New tests that are no witnesses, and why."""
    caveats: list[str] = field(default_factory=list)


async def search(
    sitting: Sitting, criterion: str, verdict: GateVerdict, reader: ChangeReader
) -> Search:
    """For a gate on which the change broke nothing."""
    seeker = _Seeker(sitting, criterion, verdict, reader)
    if verdict.seen.report.tests and not sitting.gate.command.hidden:
        await seeker.among_tests()
    await seeker.take_out_excuses()
    if not (seeker.found.witnesses or seeker.found.shortcuts):
        await seeker.as_a_whole()
    if seeker.found.shortcuts:
        seeker.found.witnesses = []
    return seeker.found


class _Seeker:
    def __init__(
        self, sitting: Sitting, criterion: str, verdict: GateVerdict, reader: ChangeReader
    ) -> None:
        self.found = Search()
        self._sitting, self._criterion, self._reader = sitting, criterion, reader
        self._before, self._seen = sitting.before, verdict.seen
        self._flaky = set(verdict.flaky)

    async def among_tests(self) -> None:
        survey = await self._survey()
        candidates = [c for c in survey.candidates if c.test not in self._flaky]
        failing = await self._failing_at_start(survey, candidates, "/start")
        if not failing and survey.has_new_tests:  # the change may be to data, a row or a helper
            failing = await self._failing_elsewhere(survey, candidates)
        if not failing:
            return
        passing, company = await self._passing_apart(survey, failing)
        tests = [candidate.test for candidate in passing]
        if not tests:
            return
        catchers = await self._plant_faults(tests, company or tests)
        if self.found.survivors and not (catchers or survey.defines_new_names):
            # With no new name to miss, the old code is itself a fault that they have caught.
            catchers, self.found.caught = set(tests), 1
        biting = [c for c in passing if self._bites(c, catchers)]
        if not company and len(passing) > 1:
            biting = await self._passing_alone(survey, biting)
        if biting and survey.keeps_count and not self.found.shortcuts:
            await self._try_a_neighbour(biting)
        self.found.witnesses = [
            Witness(kind="test", name=c.test, criterion=self._criterion, location=c.location)
            for c in biting[:_MOST_WITNESSES]
        ]
        if biting:
            self.found.shortcuts += await self._read(
                "/shortcuts", self._reader.special_cases, tests
            )

    async def as_a_whole(self) -> None:
        before, sitting, is_hidden = self._before, self._sitting, self._sitting.gate.command.hidden
        has_identities = self._seen.report.tests is not None and not is_hidden
        if self._seen.exit_code != 0:
            return
        old = before.report
        if has_identities and (old.named("failed") or old.uncollected or old.found_no_tests):
            return  # its tests were the reason, and they have been tried one by one
        is_plain = has_identities or is_hidden or self._seen.only_lints
        survey = None if is_plain else await self._survey()
        if survey and survey.has_new_tests and not await self._is_red_with_new_tests(survey):
            return
        if before.is_green and not (survey and survey.has_new_tests):
            return
        start = survey.starting_source if survey else sitting.start_tree
        again = await sitting.run(Whole("/whole-start", "without the change again", start))
        with_change = Whole("/whole", "with it again", self._seen.tree)
        if again.is_green or not (await sitting.run(with_change)).is_green:
            self.found.flaky.append(sitting.gate.title)
            return
        if survey:
            self.found.shortcuts += await self._read("/shortcuts", self._reader.special_cases, [])
        if survey and before.is_green and not await self._whole_gate_bites(survey):
            return
        witness = Witness(kind="gate", name=sitting.gate.title, criterion=self._criterion)
        self.found.witnesses.append(witness)

    async def _survey(self) -> CandidateSurvey:
        return await self._read("/survey", self._reader.survey, self._before, self._seen)

    async def _read(self, part: str, function: Callable[..., T], *arguments: object) -> T:
        step, name = self._sitting.step, self._sitting.name
        result: T = await step(f"{name}{part}", function, *arguments, label="Read the change")
        return result

    async def _failing_at_start(
        self, survey: CandidateSurvey, candidates: list[Candidate], part: str
    ) -> list[Candidate]:
        if not candidates:
            return []
        tree, tests = survey.starting_source, [candidate.test for candidate in candidates]
        first = await self._sitting.run(Short(part, "without the change", tree, tests))
        failing = []
        for candidate in candidates:
            if not _fails(candidate, first):
                if candidate.is_new:
                    self._refuse(candidate, "passes without the change too")
                elif not survey.has_new_tests and self._has_turned(candidate.test, first):
                    self.found.flaky.append(candidate.test)
            elif candidate.is_new and not survey.changes_behaviour:
                self._refuse(candidate, "needs a change that is only to comments or documents")
            elif candidate.reads_source:
                self._refuse(candidate, "reads the source as text, and does not run it")
            elif (
                candidate.is_new
                and not candidate.asserts
                and (survey.defines_new_names or first.result_of(candidate.test) != "failed")
            ):
                self._refuse(candidate, "asserts nothing about the code")
            else:
                failing.append(candidate)
        # An old test has failed once already, and a failure to build needs no second look.
        unsure = [c for c in failing if c.is_new and first.result_of(c.test) == "failed"]
        if unsure and part == "/start":
            tests = [candidate.test for candidate in unsure]
            second = await self._sitting.run(Short("/start-twice", "and again", tree, tests))
            self.found.flaky += [c.test for c in unsure if not _fails(c, second)]
        return [candidate for candidate in failing if candidate.test not in self.found.flaky]

    def _has_turned(self, test: str, again: Observed) -> bool:
        return (self._before.result_of(test), again.result_of(test)) == ("failed", "passed")

    async def _failing_elsewhere(
        self, survey: CandidateSurvey, tried: list[Candidate]
    ) -> list[Candidate]:
        why = "all tests without the change"
        seen = await self._sitting.run(Short("/start-all", why, survey.starting_source, None))
        passed_over = {*(candidate.test for candidate in tried), *self._flaky}
        tests = [
            test
            for test in seen.report.named("failed")
            if self._seen.result_of(test) == "passed" and test not in passed_over
        ][:MOST_CANDIDATES]
        if not tests:
            return []
        candidates = await self._read("/others", self._reader.describe, tests, self._before)
        written = [replace(candidate, is_new=True) for candidate in candidates]
        return await self._failing_at_start(survey, written, "/start-others")

    async def _passing_apart(
        self, survey: CandidateSurvey, failing: list[Candidate]
    ) -> tuple[list[Candidate], list[str] | None]:
        """Those that pass without the rest of the suite, or else one and the company it needs."""
        sitting, tree = self._sitting, self._seen.tree
        tests = [candidate.test for candidate in failing]
        apart = await sitting.control(Short("/apart", "those tests with the change", tree, tests))
        if passing := [c for c in failing if apart.result_of(c.test) == "passed"]:
            return passing, None
        last = failing[-1]
        if survey.keeps_count and apart.result_of(last.test) == "failed":
            self._counts_calls(last.test, last.location)
            return [], None
        order = self._seen.report.named("passed")
        earlier = order[: order.index(last.test)]
        neighbours = [test for test in earlier if place_of(test) == place_of(last.test)]
        for size in dict.fromkeys((min(1, len(neighbours)), len(neighbours))):
            company = [*neighbours[len(neighbours) - size :][-MOST_CANDIDATES:], last.test]
            beside = await sitting.run(
                Short(f"/company-{size}", "with its neighbours", tree, company)
            )
            if beside.result_of(last.test) == "passed":
                start, why = survey.starting_source, "the same without the change"
                without = await sitting.run(Short("/company-start", why, start, company))
                return ([last], company) if _fails(last, without) else ([], None)
        self._refuse(last, "does not pass when it is run apart from the other tests")
        return [], None

    async def _plant_faults(self, tests: list[str], run: list[str] | None) -> set[str]:
        """Returns the tests that caught one. It goes on past its budget only while none has."""
        planted = await self._read("/mutants", self._reader.plant, tests)
        budget = max(_LEAST_BUDGET_MS, self._seen.duration_ms)
        catchers: set[str] = set()
        runs = [
            Short(
                f"/mutant-{n + 1}",
                f"with a fault at {path}:{line}",
                partial(self._reader.mutant_tree, tests, n),
                run,
            )
            for n, (path, line, _) in enumerate(planted)
        ]
        for number, (path, line, description) in enumerate(planted):
            if self.found.caught and (number >= _USUAL_MUTANTS or budget <= 0):
                break
            seen = await self._sitting.run(*runs[number : number + 2])
            budget -= seen.duration_ms
            results = {test: seen.result_of(test) for test in tests}
            failed = {test for test in tests if results[test] == "failed" or seen.exit_code is None}
            if failed or (not tests and seen.exit_code != 0):
                catchers |= failed
                self.found.caught += 1
            elif not tests or "passed" in results.values():  # otherwise it did not build
                self.found.survivors.append(Mutant(path=path, line=line, description=description))
        if not (self.found.caught or self.found.survivors):
            self.found.caveats.append("No fault could be planted in the changed lines.")
        return catchers

    def _bites(self, candidate: Candidate, catchers: set[str]) -> bool:
        if candidate.test in catchers:
            return True
        if not candidate.is_new:  # one that could not even be built has shown less
            has_failed = self._before.result_of(candidate.test) == "failed"
            return has_failed or (not catchers and self._before.report.tests is not None)
        if not (catchers or self.found.survivors or candidate.only_finds):
            return True
        self._refuse(candidate, "still passes when the changed code is broken")
        return False

    async def _passing_alone(
        self, survey: CandidateSurvey, biting: list[Candidate]
    ) -> list[Candidate]:
        """From the last, since code that counts its calls is right for the first."""
        passing: list[Candidate] = []
        tried = biting[-_MOST_RUN_ALONE:][::-1]
        runs = [
            Short(f"/alone-{n}", f"{own_name(c.test)} alone", self._seen.tree, [c.test])
            for n, c in enumerate(tried, 1)
        ]
        for number, candidate in enumerate(tried):
            alone = await self._sitting.run(*runs[number : number + 2])
            if alone.result_of(candidate.test) == "passed":
                passing.insert(0, candidate)
            elif survey.keeps_count and alone.result_of(candidate.test) == "failed":
                self._counts_calls(candidate.test, candidate.location)
            if len(passing) == _MOST_WITNESSES or self.found.shortcuts:
                break
        return passing or biting  # they need each other, and were tried together on both trees

    async def _try_a_neighbour(self, witnesses: list[Candidate]) -> None:
        place, names = place_of(witnesses[0].test), {candidate.test for candidate in witnesses}
        old = [test for test in self._before.report.named("passed") if place_of(test) == place]
        others = (
            t for t in reversed(old) if t not in names and self._seen.result_of(t) == "passed"
        )
        if test := next(others, None):
            why = f"{own_name(test)} alone"
            alone = await self._sitting.run(Short("/neighbour", why, self._seen.tree, [test]))
            if alone.result_of(test) == "failed":
                start = self._sitting.start_tree
                then = await self._sitting.run(Short("/neighbour-start", why, start, [test]))
                if then.result_of(test) == "passed":
                    self._counts_calls(test, Location(path=place))

    async def _is_red_with_new_tests(self, survey: CandidateSurvey) -> bool:
        why = "the new tests without the change"
        seen = await self._sitting.run(Short("/start", why, survey.starting_source, None))
        return not seen.is_green

    async def _whole_gate_bites(self, survey: CandidateSurvey) -> bool:
        await self._plant_faults([], None)
        if self.found.caught or not self.found.survivors or not survey.defines_new_names:
            return True
        self.found.refused.append((None, "The new tests pass when the changed code is broken."))
        return False

    async def take_out_excuses(self) -> None:
        """For a gate that was red, and not because of its tests."""
        old, is_hidden = self._before.report, self._sitting.gate.command.hidden
        if self._before.is_green or old.named("failed") or old.uncollected or is_hidden:
            return
        with_exits = self._seen.report.tests is None  # otherwise an exit shows as lost tests
        if bare := await self._read("/excuses", self._reader.without_excuses, with_exits):
            tree, at = bare
            seen = await self._sitting.run(Whole("/bare", "without the new suppressions", tree))
            if self._seen.is_green and not seen.is_green:
                message = (
                    f"{self._sitting.gate.title} passes only because of a suppression or an early"
                    f" exit that was added in {at.path}."
                )
                self._shortcut("integrity.suppressed", message, at)

    def _counts_calls(self, test: str, at: Location) -> None:
        message = (
            f"{test} passes after other tests and fails alone, as if the code counted its calls."
        )
        self._shortcut("integrity.counts_calls", message, at)

    def _shortcut(self, category: str, message: str, at: Location) -> None:
        found = Finding(severity="error", category=category, message=message, location=at)
        self.found.shortcuts.append(found)

    def _refuse(self, candidate: Candidate, why: str) -> None:
        name = own_name(candidate.test) or candidate.test
        self.found.refused.append((candidate.location, f"{name} {why}."))


def _fails(candidate: Candidate, seen: Observed) -> bool:
    """A test that cannot be built or loaded has failed too."""
    if (result := seen.result_of(candidate.test)) != "missing":
        return result == "failed"
    is_unbuilt = place_of(candidate.test) in seen.report.uncollected
    ran_any = seen.report.named("passed") or seen.report.named("failed")
    return is_unbuilt or candidate.needs_new_code or (seen.exit_code != 0 and not ran_any)
