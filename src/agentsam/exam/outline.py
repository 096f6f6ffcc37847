"""What a file of tests checks: its units, and the assertions and table rows of each.

A unit is a named function, a class, a `describe` or an `it`; the file's own level is the unit "".
One walk serves every language, because tree-sitter's grammars name these things much alike.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple

from tree_sitter import Node

from agentsam.ecosystems.model import Language
from agentsam.ecosystems.syntax import ancestors, line_at, line_of, lines_of, parse, text_of, walk
from agentsam.exam.tables import (
    ASSIGNMENTS,
    LOOPS,
    assigned,
    cells_of,
    holds_rows,
    is_collection,
    is_table,
    names_of_tables,
)
from agentsam.exam.tokens import (
    CALLS,
    CONSTANTS,
    STRINGS,
    Words,
    callee,
    calls_in,
    is_comment,
    is_literal,
    tokens,
    without_comments,
)

_GROUPS = {"class_definition", "class_declaration", "mod_item"}
_CLOSURES = {
    "arrow_function",
    "function_expression",
    "func_literal",
    "closure_expression",
    "lambda",
}
_BRANCHES = {"if_statement", "if_expression", "elif_clause"}
_JUMPS = {"return_statement", "return_expression", "continue_statement", "break_statement"}
_CHECKING_NAME = re.compile(r"(?i)(^|\.)_?(assert|check|verify|expect)\w*$")
_MESSAGE_ONLY = re.compile(r"\.(Errorf?|Fatalf?|Fail(Now)?|fail)$|^(fail|panic!|unreachable!)$")
_SKIPS_A_FILE = re.compile(r"pytestmark|pytest\.|raise |__test__|//|#!|#\[.*\bmod\b")
_DESCRIBE = re.compile(r"^[xf]?(describe|context|suite)\b")


@dataclass(frozen=True)
class Check:
    kind: Literal["assertion", "row", "call"]
    words: Words
    line: int
    text: str
    guards: frozenset[Words] = frozenset()
    """The conditions, loops, handlers and early returns that can keep it from counting."""
    values: frozenset[tuple[str, Words]] = frozenset()
    """The constants that it reads through a name."""
    cells: tuple[Words, ...] = ()
    """Of a row."""

    @property
    def is_empty(self) -> bool:
        """`assert True`, or a thing compared with itself."""
        words = [w for w in self.words if not re.match(r"(?i)\W+$|self$|assert|expect|to[A-Z]", w)]
        half = len(words) // 2
        is_constant = all(is_literal(word) or word.lower() in CONSTANTS for word in words)
        return self.kind == "assertion" and (is_constant or words[:half] == words[half:])


@dataclass
class Unit:
    name: str
    lines: range
    is_test: bool = False
    text: str = ""
    words: Words = ()
    checks: list[Check] = field(default_factory=list)
    skips: Counter[str] = field(default_factory=Counter)
    calls: list[Check] = field(default_factory=list)
    """In a test with no assertion of its own, these are all that it checks."""


@dataclass
class _Place:
    """What holds at one point of the walk. `constants` and `jumps` grow along a function."""

    key: str
    guards: frozenset[Words]
    constants: dict[str, Words]
    """Every variable so far. One whose value is no constant has no words."""
    jumps: list[int]
    condition: Words = ()
    condition_text: str = ""


class _File(NamedTuple):
    """What is found once, since searching the code again at each node would be quadratic."""

    source: bytes
    root: Node
    code: str
    tables: set[str]
    go_functions: set[str]


def outline(source: bytes, language: Language) -> dict[str, Unit]:
    """By qualified name. In Python a second definition replaces the first, as it does there."""
    code = without_comments(source, language)
    functions = set(re.findall(r"\bfunc (\w+)\(", code))
    file = _File(source, parse(source, language.name), code, names_of_tables(code), functions)
    helpers: set[str] = set()
    while True:  # a helper may assert only through another
        walked = _Outline(file, language, helpers)
        found = {u.name for u in walked.units.values() if u.checks and u.name and not u.is_test}
        if walked.other_calls.isdisjoint(found - helpers):
            return walked.units
        helpers |= found


class _Outline:
    def __init__(self, file: _File, language: Language, helpers: set[str]) -> None:
        self._file, self._language, self._helpers = file, language, helpers
        self._assertion = re.compile(language.assertion)
        self.other_calls: set[str] = set()
        """The names that were called, and not known as helpers."""
        root, code = file.root, file.code
        self.units = {"": Unit("", lines_of(root), text=text_of(root))}
        self._row_lines: set[int] = set()
        pending = [(root, _Place("", frozenset(), {}, []))]
        while pending:
            pending += reversed(self._visit(*pending.pop()))
        for found in re.finditer(language.skip, code):
            line = line_at(code, found.start())
            if line not in self._row_lines:  # a skipped row that once ran shows in the report
                around = (unit for unit in self.units.values() if line in unit.lines)
                unit = min(around, key=lambda u: (len(u.lines), not u.name), default=self.units[""])
                if unit.name or _SKIPS_A_FILE.match(code.split("\n")[line - 1]):
                    unit.skips[found[0].strip()] += 1

    def _visit(self, node: Node, place: _Place) -> list[tuple[Node, _Place]]:
        """Notes what the node is, and returns the nodes to visit below it."""
        if is_comment(node) or node.type in STRINGS:
            return []
        if name := self._unit_name(node):
            place = self._open_unit(node, name, place)
        elif node.type in _CLOSURES:
            place = replace(place, jumps=list(place.jumps), condition=())
        unit = self.units[place.key]
        if not name and self._note_assertion(node, place):
            return []
        if node.type in CALLS and not any(part.type in _CLOSURES for part in walk(node)):
            unit.calls.append(Check("call", tokens(node), line_of(node), text_of(node)))
        if is_collection(node) and is_table(node, self._file.tables):
            self._note_rows(node, unit)
            return []
        if node.type in ASSIGNMENTS:
            self._assign(node, place)
        elif node.type in _JUMPS and not self._follows_assertion(node):
            place.jumps.append(line_of(node))
        return [(child, self._guarded(node, child, place)) for child in node.named_children]

    def _note_assertion(self, node: Node, place: _Place) -> bool:
        unit, words = self.units[place.key], self._asserted(node, place)
        if not words and node.type in CALLS and self._is_helper(node):
            tables = [part for part in walk(node) if holds_rows(part)]
            tables = [t for t in tables if not any(above in tables for above in ancestors(t))]
            for table in tables:
                self._note_rows(table, unit)
            words = tokens(node, skip=tables.__contains__)
        if not words:
            return False
        guards = place.guards.union(("jump", str(n)) for n in range(len(place.jumps)))
        words, values = _with_numbered_variables(words, place.constants)
        text = f"if {place.condition_text}" if words[0] == "fail" else text_of(node)
        unit.checks.append(Check("assertion", words, line_of(node), text, guards, values))
        unit.calls += [Check("call", tokens(c), line_of(c), "") for c in calls_in(node)]
        return True

    def _note_rows(self, table: Node, unit: Unit) -> None:
        for row in (row for row in table.named_children if not is_comment(row)):
            self._row_lines.update(lines_of(row))
            unit.checks.append(
                Check("row", tokens(row), line_of(row), text_of(row), cells=cells_of(row))
            )

    def _is_helper(self, call: Node) -> bool:
        """One that asserts. In Go, so does a function of another file that is handed `t`."""
        called, given = callee(call), call.child_by_field_name("arguments")
        own_name = called.rpartition(".")[2]
        if _CHECKING_NAME.search(called) or own_name in self._helpers:
            return True
        self.other_calls.add(own_name)
        if self._language.name != "go" or called in self._file.go_functions:
            return False
        is_statement = call.parent is not None and call.parent.type == "expression_statement"
        is_handed_t = "t" in map(text_of, given.named_children if given else ())
        return is_statement and is_handed_t and not any(p.type in _CLOSURES for p in walk(call))

    def _unit_name(self, node: Node) -> str | None:
        if node.type == "decorated_definition":
            node = node.children[-1]
        elif node.parent and node.parent.type == "decorated_definition":
            return None
        if node.type in CALLS and "arrow_function" in self._language.functions:
            called, given = callee(node), node.child_by_field_name("arguments")
            is_block = re.search(self._language.test, called) or _DESCRIBE.search(called)
            if is_block and given and any(a.type in _CLOSURES for a in given.named_children):
                return " ".join(tokens(given.named_children[0])[:20]).removeprefix('"') or "test"
            return None
        if node.type in _CLOSURES:
            is_named = node.parent and node.parent.type == "variable_declarator"
            return text_of(node.parent.children[0]) if node.parent and is_named else None
        if node.type in _GROUPS or node.type in self._language.functions:
            return text_of(node.child_by_field_name("name")) or None
        return None

    def _open_unit(self, node: Node, name: str, place: _Place) -> _Place:
        first = node
        while first.prev_named_sibling and first.prev_named_sibling.type == "attribute_item":
            first = first.prev_named_sibling
        lines = range(line_of(first), lines_of(node).stop)
        definition = node.children[-1] if node.type == "decorated_definition" else node
        body = definition.child_by_field_name("body")
        start, end = first.start_byte, body.start_byte if body else node.end_byte
        head = self._file.source[start:end]
        said = callee(node) if node.type in CALLS else head.decode(errors="replace")
        is_test = definition.type not in _GROUPS and bool(re.search(self._language.test, said))
        key = f"{place.key}::{name}"
        if self._language.name == "python":
            self._forget(key)
        unit = self.units.setdefault(key, Unit(name, lines, is_test))
        unit.text += text_of(node)
        unit.words += tokens(node)
        return _Place(key, place.guards, dict(place.constants), [])

    def _forget(self, key: str) -> None:
        if self.units.pop(key, None):
            self.units = {k: u for k, u in self.units.items() if not k.startswith(f"{key}::")}

    def _asserted(self, node: Node, place: _Place) -> Words | None:
        """A call that only reports a failure stands for the condition that leads to it."""
        if node.type == "assert_statement":
            return ("assert", *tokens(node.named_children[0]))
        if node.type in ("raise_statement", "throw_statement"):
            is_check = place.condition and (not place.key or "Assertion" in text_of(node))
            return ("fail", *place.condition) if is_check else None
        if node.type == "member_expression" and node.parent and "statement" in node.parent.type:
            return tokens(node) if re.search(r"\b(expect\(|should\b)", text_of(node)) else None
        if node.type not in CALLS:
            return None
        called = callee(node)
        if not self._assertion.search(called):
            return None
        if _MESSAGE_ONLY.search(called):
            return ("fail", *place.condition) if place.condition else ("fail", "reached")
        return tokens(node)

    def _follows_assertion(self, jump: Node) -> bool:
        """Giving up after a failure skips nothing. Nor does returning a value."""
        statement = jump.parent if jump.type.endswith("expression") and jump.parent else jump
        earlier = statement.prev_named_sibling
        has_failed = earlier and any(_MESSAGE_ONLY.search(callee(c)) for c in calls_in(earlier))
        return bool(has_failed) or any(calls_in(jump))

    def _assign(self, node: Node, place: _Place) -> None:
        name, value = assigned(node)
        if self._language.name == "python" and re.search(r"(^|\.)test", name):
            self._forget(f"{place.key}::{name.replace('.', '::')}")
        words = tokens(value) if value and not any(calls_in(value)) else ()
        is_constant = any(map(is_literal, words)) and "new" not in words
        place.constants.update(dict.fromkeys(_variables(name), ()))
        if is_constant and name.isidentifier():
            place.constants[name] = words

    def _guarded(self, node: Node, child: Node, place: _Place) -> _Place:
        guard: Words = ()
        if node.type in _BRANCHES:
            heads = [node.child_by_field_name(name) for name in ("initializer", "condition")]
            if child in heads:
                return place
            guard = tuple(word for head in heads if head for word in tokens(head))
            if child != node.child_by_field_name("consequence"):
                guard = ("not", *guard)
            if heads[0]:
                self._assign(heads[0], place)
            guards = place.guards | {_with_numbered_variables(guard, place.constants)[0]}
            said = "; ".join(text_of(head) for head in heads if head)
            return replace(place, guards=guards, condition=guard, condition_text=said)
        if child != node.child_by_field_name("body"):
            return place
        if node.type in LOOPS:
            head = next((c for c in node.children if c.type == "range_clause"), node)
            place.constants.update(dict.fromkeys(_variables(assigned(head)[0]), ()))
            source = assigned(head)[1] or head
            words = tokens(source, lambda p: p == child or is_collection(p) or p.type in STRINGS)
            guard = ("loop", *(word for word in words if word != "+"))
        elif _swallows_failures(node):
            guard = ("try",)
        return replace(place, guards=place.guards | {guard}) if guard else place


def _variables(target: str) -> list[str]:
    return [] if re.search(r"[.\[]", target) else re.findall(r"\w+", target)


def _with_numbered_variables(
    words: Words, variables: dict[str, Words]
) -> tuple[Words, frozenset[tuple[str, Words]]]:
    """So that renaming one changes nothing. Also gives the constants that they stand for."""
    numbers: dict[str, str] = {}
    numbered = tuple(
        numbers.setdefault(word, f"${len(numbers)}")
        if word in variables and before != "."
        else word
        for before, word in pairwise(("", *words))
    )
    return numbered, frozenset((numbers[n], variables[n]) for n in numbers if variables[n])


def _swallows_failures(node: Node) -> bool:
    if node.type == "with_statement":
        return "suppress" in text_of(node.named_children[0])
    return any(child.type in ("except_clause", "catch_clause") for child in node.children)
