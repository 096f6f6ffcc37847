"""The tests that could be witnesses, and what their own text says about them."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import zip_longest

from agentsam.contracts.feedback import Finding, Location
from agentsam.ecosystems.ids import homes_of, own_name, place_of, whole_test
from agentsam.ecosystems.table import language_of
from agentsam.exam import mutants, shortcuts
from agentsam.exam.change import Divided
from agentsam.exam.gates import Observed
from agentsam.exam.outline import Unit, outline
from agentsam.exam.tokens import Words

MOST_CANDIDATES = 40
_DEFINITION = re.compile(r"\b(?:def|func|function|fn|void|const) +(?:\(.*?\) *)?(\w+)")
_EXISTS = re.compile(
    r"hasattr|callable|[nN]ot ?None|typeof|toBeDefined|NotNull"
    r"|^(self\.)?assert(True)?[ (][\w.]+\)?$"
)
_READS_A_FILE = re.compile(r"(?i)\bopen\b|read_?(text|bytes|file|string|to_string|all)|include_str")
_READS_CODE = r"getsource|\.__code__|\b(?:{names})\.toString\(\)|String\((?:{names})\)"


@dataclass
class Candidate:
    """Runs store this."""

    test: str
    location: Location
    is_new: bool
    """Or changed. The work wrote it, so it has to earn its place."""
    asserts: bool = True
    only_finds: bool = False
    """All that it asserts is that something exists."""
    reads_source: bool = False
    needs_new_code: bool = False
    """It stands in new code, and so cannot be laid over the starting source."""


@dataclass
class CandidateSurvey:
    """Runs store this."""

    starting_source: str
    """The starting source, under the new tests."""
    has_new_tests: bool
    defines_new_names: bool
    keeps_count: bool
    changes_behaviour: bool
    candidates: list[Candidate] = field(default_factory=list)


class ChangeReader:
    """Its methods call git, so each is the body of a step."""

    def __init__(self, divide: Callable[[], Divided]) -> None:
        self._divide = divide
        self._outlines: dict[tuple[str, str], dict[str, Unit]] = {}
        self._planted: list[mutants.Planted] | None = None

    @cached_property
    def change(self) -> Divided:
        return self._divide()

    def survey(self, before: Observed, seen: Observed) -> CandidateSurvey:
        change, passing = self.change, _innermost(seen.report.named("passed"))
        mended = [
            test
            for test in passing
            if before.result_of(test) == "failed" or place_of(test) in before.report.uncollected
        ]
        if before.report.tests is None and not before.is_green:  # it may not have compiled
            mended = passing
        is_compared = before.report.tests is not None or not before.is_green
        written = self._written(passing, before) if is_compared else []
        return CandidateSurvey(
            change.with_starting_source(),
            bool(change.tests),
            bool(self._new_names),
            shortcuts.keeps_count(change),
            mutants.changes_behaviour(change),
            self.describe([*_varied(written), *_varied(mended)], before),
        )

    def describe(self, tests: list[str], before: Observed) -> list[Candidate]:
        tests = list(dict.fromkeys(_innermost(tests)))
        written = set(self._written(tests, before))
        return [self._describe(test, is_new=test in written) for test in tests]

    def plant(self, tests: list[str]) -> list[tuple[str, int, str]]:
        return [(m.path, m.line, m.description) for m in self._plant(tests)]

    def mutant_tree(self, tests: list[str], number: int) -> str:
        mutant = self._plant(tests)[number]
        files = {mutant.path: mutant.content()}
        return self.change.snapshots.with_files(self.change.new.tree, files)

    def special_cases(self, tests: list[str]) -> list[Finding]:
        """With no tests to name, as under an unknown runner, every file of tests is read."""
        held: list[tuple[str, Words]] = []
        for test in tests:
            if found := self._find(test):
                rows = (c for c in self._outline(found[0])[""].checks if c.kind == "row")
                held.append((own_name(test), found[1].words))
                held += [(own_name(test), row.words) for row in rows]
        if not tests:
            for path in self._all_test_code:
                units = self._outline(path).values()
                held += [(path, check.words) for unit in units for check in unit.checks]
        return list(shortcuts.holding_test_values(self.change, held))

    def without_excuses(self, with_exits: bool) -> tuple[str, Location] | None:
        files, first = shortcuts.without_excuses(self.change, with_exits)
        if not first:
            return None
        return self.change.snapshots.with_files(self.change.new.tree, files), first

    def _plant(self, tests: list[str]) -> list[mutants.Planted]:
        if self._planted is None:
            texts = [found[1].text for found in map(self._find, tests) if found]
            texts = texts or [
                after.decode(errors="replace") for _, after in self.change.tests.values()
            ]
            self._planted = mutants.plant(self.change, set(re.findall(r"\w+", " ".join(texts))))
        return self._planted

    @cached_property
    def _all_test_code(self) -> list[str]:
        change = self.change
        paths = [p for p in change.new.paths if language_of(p) and change.parts.is_test(p)]
        change.new.load(paths)
        return sorted(paths)

    @cached_property
    def _new_names(self) -> set[str]:
        return mutants.new_definitions(self.change)

    @cached_property
    def _changed_functions(self) -> set[str]:
        return mutants.changed_functions(self.change)

    def _written(self, tests: list[str], before: Observed) -> list[str]:
        """Those that the work added or edited."""
        old = before.report
        failed, unloaded = set(map(own_name, old.named("failed"))), set(old.uncollected)
        # The cases of one test have one text, and there may be thousands.
        was_moved, was_edited = cache(self._was_moved), cache(self._was_edited)

        def is_written(test: str) -> bool:
            if old.tests is None or test in old.tests or place_of(test) in unloaded:
                return was_edited(whole_test(test))
            return own_name(test) in failed or not was_moved(whole_test(test))

        return list(filter(is_written, tests))

    def _was_edited(self, test: str) -> bool:
        for path in homes_of(test, self.change.tests):
            now, was = (_named(self._outline(path, is_old), test) for is_old in (False, True))
            if now:
                return was is None or was.words != now.words
        return False

    def _was_moved(self, test: str) -> bool:
        """From another file, word for word."""
        if not (found := self._find(test)) or _named(self._outline(found[0], is_old=True), test):
            return False
        earlier = (_named(self._outline(path, is_old=True), test) for path in self.change.tests)
        return any(unit and unit.words == found[1].words for unit in earlier)

    def _describe(self, test: str, *, is_new: bool) -> Candidate:
        if not (found := self._find(test)):
            subject = re.split(r"\W+", own_name(test))[-1]  # of an example in documentation
            is_example = place_of(test) in self.change.sources and subject in self._new_names
            at = Location(path=place_of(test))
            return Candidate(test, at, is_new, needs_new_code=is_example)
        path, unit = found
        checks = [check for check in unit.checks if check.kind == "assertion"]
        return Candidate(
            test,
            Location(path=path, line=unit.lines.start, symbol=unit.name),
            is_new,
            asserts=any(not check.is_empty for check in checks)
            or _expects_by_mark(unit)
            or self._calls_a_helper(unit),
            only_finds=bool(checks) and all(_EXISTS.search(check.text) for check in checks),
            reads_source=is_new and self._reads_source(path, unit),
            needs_new_code=path in self.change.sources and path not in self.change.old.paths,
        )

    def _calls_a_helper(self, unit: Unit) -> bool:
        """One that asserts, in any file of tests."""
        words = (word for call in unit.calls for word in call.words)
        names = {word for word in words if word.isidentifier()}
        for path in self._all_test_code:
            defined = _DEFINITION.findall(self.change.new.text(path))
            helpers = self._outline(path).values() if names.intersection(defined) else ()
            if any(u.name in names and u.checks and not u.is_test for u in helpers):
                return True
        return False

    def _reads_source(self, path: str, unit: Unit) -> bool:
        """Only what the test asserts counts, since one may read a file in order to run it."""
        code = [path for path in self.change.sources if language_of(path)]
        files = "|".join(re.escape(posixpath.basename(path)) for path in code)
        functions = "|".join(map(re.escape, self._changed_functions)) or "(?!)"
        used = set(unit.words)
        shared = [
            line
            for line in self._outline(path)[""].text.splitlines()
            if (named := re.match(r"(?:const |let |var )?(\w+)[^=(]*=", line)) and named[1] in used
        ]
        helpers = [
            helper.text
            for helper in self._outline(path).values()
            if not helper.is_test and (helper.name in used or helper.name.lower() == "setup")
        ]
        text = "\n".join([unit.text, *shared, *helpers])
        names_source = files and re.search(rf"(?<![\w.])({files})[\"'`]", text)
        is_run = re.search(r"\b(exec|eval|compile|subprocess|spawn\w*|runIn\w+)\(", text)
        inspects = re.search(_READS_CODE.format(names=functions), text)
        reads = _READS_A_FILE.search(text) and (names_source or ".__file__" in text)
        return bool((inspects or reads) and not is_run)

    def _find(self, test: str) -> tuple[str, Unit] | None:
        """An inherited test stands in another file than the one that it is reported under."""
        homes = homes_of(test, self.change.new.paths)
        for path in [*(p for p in homes if p in self.change.tests), *homes, *self.change.tests]:
            if unit := _named(self._outline(path), test):
                return path, unit
        return None

    def _outline(self, path: str, is_old: bool = False) -> dict[str, Unit]:
        files = self.change.old if is_old else self.change.new
        if (files.tree, path) not in self._outlines:
            language = language_of(path)
            units = outline(files.content(path), language) if language else {}
            self._outlines[files.tree, path] = units
        return self._outlines[files.tree, path]


def _named(units: dict[str, Unit], test: str) -> Unit | None:
    name = own_name(test)
    found = [(key, unit) for key, unit in units.items() if unit.is_test and unit.name == name]
    exact = (unit for key, unit in found if whole_test(test).endswith(key))
    return next(exact, found[0][1] if found else None)


def _expects_by_mark(unit: Unit) -> bool:
    """Go's examples state their output in a comment, and others expect an error by annotation."""
    return bool(unit.skips) or "// output:" in unit.text.lower()


def _innermost(tests: list[str]) -> list[str]:
    """A test that holds subtests fails when they do."""
    parents = {test.rpartition(mark)[0] for test in tests for mark in ("/", "::")}
    return [test for test in tests if test not in parents]


def _varied(tests: list[str]) -> list[str]:
    """A bounded share that has a case of each test before it has a second of any."""
    cases: dict[str, list[str]] = {}
    for test in tests:
        cases.setdefault(whole_test(test), []).append(test)
    rounds = zip_longest(*(reversed(each) for each in cases.values()))
    chosen = set([test for row in rounds for test in row if test][:MOST_CANDIDATES])
    return [test for test in tests if test in chosen]
