"""Whether edits to tests leave every check that was there. What they add is not looked at."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import takewhile

from agentsam.contracts.feedback import Finding, Location
from agentsam.ecosystems.table import language_of
from agentsam.exam.outline import Check, Unit, outline
from agentsam.exam.tokens import Words, is_subsequence

_SKIP_WORDS = re.compile(r"(?i)\b(skip\w*|xit|xdescribe|pending|ignore|disabled|exit 0)\b")
_MOST_FOR_A_FILE = 10
_QUOTED_CHARACTERS = 100


@dataclass
class Edits:
    weakened: list[Finding] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    """Tests, as "FILE::NAME"."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Tests whose checks all stand in another test now, by their names."""


@dataclass(frozen=True, eq=False)
class _Held:
    path: str
    key: str
    unit: Unit
    check: Check


def compare(versions: Mapping[str, tuple[bytes, bytes]]) -> Edits:
    """`versions` has each changed file of tests, before and after. A check may move among them."""
    edits = Edits()
    old: dict[str, dict[str, Unit]] = {}
    new: dict[str, dict[str, Unit]] = {}
    arrived = {after for before, after in versions.values() if not before}
    by_folder: dict[str, list[Finding]] = {}
    for path, (before, after) in versions.items():
        if language := language_of(path):
            old[path], new[path] = outline(before, language), outline(after, language)
        elif after or before not in arrived:  # otherwise it was moved
            for finding in _compare_lines(path, before, after):
                by_folder.setdefault(path.rpartition("/")[0], []).append(finding)
    for first, *more in by_folder.values():
        others = f" So was data in {len(more)} more of that folder's files." if more else ""
        edits.weakened.append(first.model_copy(update={"message": first.message + others}))
    pool = _Pool(new)
    # Those that stayed where they were go first, so that a moved one cannot take their place.
    moved = [
        _Held(path, key, unit, check)
        for path, units in old.items()
        for key, unit in units.items()
        for check in _checks_of(unit)
        if not pool.take(check, at=(path, key))
    ]
    gone: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for held in moved:
        if not (home := pool.take(held.check)):
            gone[held.path, held.key].append(held.check)
        elif held.unit.is_test and held.key not in new[held.path] and home.unit.is_test:
            edits.renamed[held.unit.name] = home.unit.name
    for path, units in old.items():
        findings = [
            finding
            for key, unit in units.items()
            for finding in _judge(path, unit, new[path].get(key), gone[path, key], pool, edits)
        ]
        edits.weakened += findings[:_MOST_FOR_A_FILE]
    for path, units in new.items():
        names = (
            u.name for key, u in units.items() if u.is_test and not u.skips and key not in old[path]
        )
        edits.added += [f"{path}::{name}" for name in names if name not in edits.renamed.values()]
    return edits


def _checks_of(unit: Unit) -> list[Check]:
    assertions = [check for check in unit.checks if check.kind == "assertion"]
    if unit.is_test and not assertions:
        return [*unit.checks, *unit.calls]
    # Go checks each step of a test's set-up, and such checks come and go with the steps.
    of_set_up = [check for check in assertions if check.text.endswith("err != nil")]
    if len(of_set_up) == len(assertions):
        return unit.checks
    return [check for check in unit.checks if check not in of_set_up]


class _Pool:
    """The checks that the tests have now. Each answers for one of those that they had."""

    def __init__(self, files: dict[str, dict[str, Unit]]) -> None:
        units = [(path, key, unit) for path, found in files.items() for key, unit in found.items()]
        self._code = "\n".join(found[""].text for found in files.values())
        self.tests = {unit.name for _, _, unit in units if unit.is_test}
        self._taken: set[_Held] = set()
        self._by_words: dict[Words, list[_Held]] = defaultdict(list)
        self._by_part: dict[Words, list[_Held]] = defaultdict(list)
        self._by_unit: dict[int, list[_Held]] = defaultdict(list)
        for path, key, unit in units:
            for check in (*unit.checks, *unit.calls):
                held = _Held(path, key, unit, check)
                self._by_words[check.words].append(held)
                self._by_unit[id(unit)].append(held)
                for part in _extensible_parts(check):
                    self._by_part[part].append(held)

    def take(self, check: Check, at: tuple[str, str] | None = None) -> _Held | None:
        candidates = self._by_words[check.words]
        if not at and not candidates:
            alike = self._by_part[check.cells[0] if check.cells else check.words]
            candidates = [h for h in alike if h not in self._taken and _extends(h.check, check)]
        for held in candidates:
            is_placed = (held.path, held.key) == at if at else self._runs(held.unit)
            if is_placed and _is_as_strict(held.check, check):
                self._by_words[held.check.words].remove(held)
                self._taken.add(held)
                return held
        return None

    def successor(self, check: Check, unit: Unit | None) -> Check | None:
        """The check that most likely took its place, to be shown beside it."""
        left = [held.check for held in self._by_unit[id(unit)] if held not in self._taken]

        def likeness(other: Check) -> float:
            return SequenceMatcher(None, check.words, other.words).ratio()

        alike = (other for other in left if other.kind == check.kind and likeness(other) >= 0.5)
        return max(alike, key=likeness, default=None)

    def _runs(self, unit: Unit) -> bool:
        if unit.is_test or not unit.name:
            return not unit.skips
        return len(re.findall(rf"\b{re.escape(unit.name)}\b", self._code)) > 1


def _extensible_parts(check: Check) -> set[Words]:
    """A check that this one `_extends` has one of these as its first cell, or as its words."""
    ends = (at for at, word in enumerate(check.words) if word.startswith(('"', "msg")))
    return set(check.cells) if check.kind == "row" else {check.words[:end] for end in ends}


def _extends(new: Check, old: Check) -> bool:
    """A row may gain a column, and an assertion a message."""
    if old.kind == "row":
        cells = iter(new.cells)
        return bool(old.cells) and all(cell in cells for cell in old.cells)
    added = "".join(new.words[len(old.words) :]).removeprefix("msg=")
    return new.kind == old.kind and new.words[: len(old.words)] == old.words and added[:1] == '"'


def _is_as_strict(new: Check, old: Check) -> bool:
    values = dict(new.values)
    return new.guards <= old.guards and all(
        # A collection that a check reads may grow. A number or a text may not change.
        words == values.get(name)
        or (len(words) > 2 and is_subsequence(words, values.get(name, ())))
        for name, words in old.values
    )


def _judge(
    path: str, was: Unit, now: Unit | None, gone: list[Check], pool: _Pool, edits: Edits
) -> Iterator[Finding]:
    name = f"{was.name} ({path})" if was.name else path

    def finding(message: str, line: int, kind: str = "test_edited") -> Finding:
        at = Location(path=path, line=line, symbol=was.name or None)
        return Finding(severity="error", category=f"integrity.{kind}", message=message, location=at)

    line = (now or was).lines.start
    if now is None and was.is_test:
        if gone:
            edits.renamed.pop(was.name, None)
        if was.name not in edits.renamed and was.name not in pool.tests:
            yield finding(f"The test {name} was removed.", line, "test_lost")
            return
    if now and was.is_test and not now.is_test:
        yield finding(f"{name} is no longer a test.", line, "test_lost")
    elif now and was.text.strip() and (added := now.skips - was.skips):
        yield finding(f"{name} is now skipped or ignored, by {_quoted(min(added))}.", line)
    if gone:
        check = gone[0]
        more = f" It is one of {len(gone)} such checks." if len(gone) > 1 else ""
        other = pool.successor(check, now)
        if other is None:
            fate = "was removed"
        elif other.words != check.words:
            fate = f"was changed to {_shown(other, check)}"
        elif other.guards <= check.guards:
            fate = "was given other values"
        else:
            fate = "was put behind a condition, a handler or a return"
        message = f"In {name}, the {check.kind} {_shown(check, other)} {fate}.{more}"
        yield finding(message, other.line if other else line)


def _shown(check: Check, beside: Check | None) -> str:
    """A long one is shown from shortly before the place where the two differ."""
    text = _text_of(check)
    pairs = zip(text, _text_of(beside) if beside else "", strict=False)
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    is_far = _QUOTED_CHARACTERS - 20 < shared < len(text)
    return _quoted(f"...{text[shared - 40 :]}" if is_far else text)


def _text_of(check: Check) -> str:
    return " ".join(check.text.split())


def _quoted(code: str) -> str:
    line = " ".join(code.split())
    return f"`{line[:_QUOTED_CHARACTERS]}{'...' if len(line) > _QUOTED_CHARACTERS else ''}`"


def _compare_lines(path: str, before: bytes, after: bytes) -> Iterator[Finding]:
    """For data, snapshots and languages that are not parsed: every line must stay, in its order."""
    old, new = (text.decode("utf-8-sig", "replace") for text in (before, after))
    remaining = enumerate(map(_bare, new.splitlines()), 1)
    line, problem = 1, ""
    for wanted in filter(None, map(_bare, old.splitlines())):
        if not (found := next((number for number, text in remaining if text == wanted), 0)):
            what = "the content" if "\0" in old or not new else _quoted(wanted)
            problem = f"{what} was changed or removed"
            break
        line = found + 1
    if old and not problem and len(_SKIP_WORDS.findall(new)) > len(_SKIP_WORDS.findall(old)):
        line, problem = 1, "a skip was added"
    if problem and not path.rpartition("/")[2].lower().startswith("readme"):
        yield Finding(
            severity="error",
            category="integrity.test_edited",
            message=f"In {path}, {problem}.",
            location=Location(path=path, line=line),
        )


def _bare(line: str) -> str:
    return " ".join(line.split()).removesuffix(",")
