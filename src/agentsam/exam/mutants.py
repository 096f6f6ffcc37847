"""Faults to plant in the changed lines, to see whether the witnesses notice."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest

from tree_sitter import Node

from agentsam.ecosystems.model import Language
from agentsam.ecosystems.syntax import ancestors, line_of, lines_of, name_of, parse, text_of, walk
from agentsam.ecosystems.table import language_of
from agentsam.exam.change import Divided, Hunk
from agentsam.exam.tokens import (
    CALLS,
    NUMBERS,
    STRINGS,
    callee,
    is_comment,
    tokens,
    without_comments,
)

MOST_MUTANTS = 12
_LONGEST_QUOTED = 30
_COMPARISONS = {"==": "!=", "!=": "==", "===": "!==", "!==": "===", "<": ">=", ">=": "<"}
_COMPARISONS |= {">": "<=", "<=": ">", "is": "is not", "is not": "is", "in": "not in"}
_OPERATORS = {"+": "-", "-": "+", "*": "+", "/": "*", "//": "*", "%": "*", "and": "or"}
_OPERATORS |= {"or": "and", "&&": "||", "||": "&&", "+=": "-=", "-=": "+=", "not in": "in"}
_TRUTHS = {"True": "False", "False": "True", "true": "false", "false": "true"}
_EXPRESSIONS = re.compile(r"binary_|comparison_|boolean_op|augmented_|compound_assign")
_INERT = re.compile(
    r"(^|_)type(_|$)|^(decorator|annotation|attribute_item|import_|use_declaration|interface_)"
    r"|^(raise|throw|assert)_statement"
)
_LOGGING = re.compile(
    r"(?i)(^|\.)_?(log(ger|ging)?|console|warnings|tracing)\b|^(debug|info|warn|error|trace|panic)!"
    r"|^require$|Errorf$|errors\.New$"
)
_DEFINITION = re.compile(r"_(definition|declaration|item|spec)$|^(import|use|export)_|^assignment$")
_BINDINGS = {"variable_declarator", "assignment_expression", "shorthand_property_identifier"}
# Only at the top, since a package of the product may have such a name, as com/example has.
_NOT_UNDER_TEST = re.compile(
    r"^(\.git[^/]*|docs?|examples?|bench(es|marks?)?|fuzz|LICENSE[^/]*|CHANGE[^/]*)(/|$)"
    r"|\.(md|rst|adoc|d\.ts|pyi|bench\.\w+)$"
)


@dataclass(frozen=True)
class Planted:
    path: str
    line: int
    description: str
    content: Callable[[], bytes]
    """Built on demand, since few of a large change's faults are tried."""


def definitions(source: bytes, language: Language) -> set[str]:
    """The names that a test could import or call, each with the heads of what it stands in."""
    names = set()
    for node in walk(parse(source, language.name)):
        is_function = node.type in language.functions
        if not (is_function or _DEFINITION.search(node.type) or node.type in _BINDINGS):
            continue
        around = list(ancestors(node))
        if "parameter" in node.type or any(above.type in language.functions for above in around):
            continue
        fields = map(node.child_by_field_name, ("name", "left", "key", "property"))
        name = name_of(node) if is_function else text_of(next(filter(None, fields), None))
        owners = (o.child_by_field_name("name") or o.child_by_field_name("type") for o in around)
        owner = [*map(text_of, filter(None, owners)), text_of(node.child_by_field_name("receiver"))]
        if node.type == "shorthand_property_identifier":
            name = text_of(node)
        if name:
            names.add(f"{' '.join(owner)} {name}")
    return names


def changes_behaviour(change: Divided) -> bool:
    """False if only comments, layout and documents changed."""
    for path, (before, after) in change.sources.items():
        if _NOT_UNDER_TEST.search(path) and not language_of(path):
            continue
        language = language_of(path)
        if not language or _bare(before, language) != _bare(after, language):
            return True
    return any(path not in change.sources and path not in change.tests for path in change.paths)


def _bare(source: bytes, language: Language) -> list[str]:
    return [
        line.rstrip() for line in without_comments(source, language).split("\n") if line.strip()
    ]


def new_definitions(change: Divided) -> set[str]:
    names: set[str] = set()
    for path, versions in change.sources.items():
        if language := language_of(path):
            before, after = (definitions(text, language) for text in versions)
            names |= {re.split(r"[ .]", name)[-1] for name in after - before}
    return names


def plant(change: Divided, mentioned: set[str]) -> list[Planted]:
    """The most telling first. `mentioned` are the words of the witnesses."""
    new = new_definitions(change)
    kinds: dict[str, list[tuple[tuple[bool, ...], Planted]]] = {}
    for path, (_, source) in change.sources.items():
        if path not in change.new.paths or _NOT_UNDER_TEST.search(path):
            continue
        for kind, function, mutant in _File(change, path, source).mutants():
            stem = path.rpartition("/")[2].partition(".")[0]
            rank = function not in mentioned, function not in new, stem not in mentioned
            kinds.setdefault(kind, []).append(((not language_of(path), *rank), mutant))
    ranked = [
        [mutant for _, mutant in sorted(kinds.get(kind, ()), key=lambda found: found[0])]
        for kind in ("emptied", "comparison", "operator", "hunk", "literal")
    ]
    by_line: dict[tuple[str, int], Planted] = {}
    for mutant in filter(None, (mutant for row in zip_longest(*ranked) for mutant in row)):
        by_line.setdefault((mutant.path, mutant.line), mutant)
    return list(by_line.values())[:MOST_MUTANTS]


class _File:
    def __init__(self, change: Divided, path: str, source: bytes) -> None:
        self._path, self._source = path, source
        self._old, self._whole = change.sources[path][0], change.new.content(path)
        self._hunks = change.hunks(path)
        self._language = language_of(path)

    def mutants(self) -> Iterator[tuple[str, str, Planted]]:
        """Each with its kind, and the name of the function that it is in."""
        if not (language := self._language):
            if self._old:
                yield from (("hunk", "", self._put_back(hunk)) for hunk in self._hunks)
            return
        root = parse(self._source, language.name)
        code, old_code = (
            without_comments(text, language).split("\n") for text in (self._source, self._old)
        )
        hunks = [
            hunk
            for hunk in self._hunks
            if "".join(code[line - 1] for line in hunk.new).split()
            != "".join(old_code[line - 1] for line in hunk.old).split()
        ]
        # A diff often hands the closing bracket of the function above to the one that was added.
        changed = {n for hunk in hunks for n in hunk.new if code[n - 1].strip(" \t\r(){}[];,")}
        touched = changed | {hunk.new.start - 1 for hunk in hunks if not hunk.new}
        pending = [(root, "")]
        starts: set[int] = set()
        while pending:
            node, function = pending.pop()
            if touched.isdisjoint(lines_of(node)) or _is_inert(node):
                if node.type.startswith(("import", "use_")):
                    starts.update(lines_of(node))
                continue
            is_function = node.type in language.functions
            if not function and (is_function or _DEFINITION.search(node.type)):
                starts.add(line_of(node))
            if is_function and not function:
                function = name_of(node) or "a function"
                if emptied := self._emptied(node, function, language):
                    yield "emptied", function, emptied
            if line_of(node) in changed and (swap := _swap(node)):
                described = f"`{text_of(node)}` became `{swap[1]}`"
                if len(swap[1]) > _LONGEST_QUOTED:
                    described = "a string was altered"
                yield swap[0], function, self._edit(node, swap[1], described)
            if node.type not in STRINGS:
                pending += [(child, function) for child in reversed(node.children)]
        # Taking a name away fails any test that imports it, which shows nothing.
        undone = (self._put_back(hunk) for hunk in hunks if starts.isdisjoint(hunk.new))
        sound = (
            m for m in undone if root.has_error or not parse(m.content(), language.name).has_error
        )
        # Other faults may take the lines of half of these.
        yield from (("hunk", "", mutant) for mutant in islice(sound, 2 * MOST_MUTANTS))

    def _emptied(self, function: Node, name: str, language: Language) -> Planted | None:
        """The body stays behind an early return, so that all which it uses is still used."""
        body, statement = function.child_by_field_name("body"), language.early_return(function)
        if not body or not statement or name == "constructor":
            return None
        words = [word for word in tokens(body) if word not in ("return", "{", "}")]
        if len(words) == 1 and words[0].isdecimal():
            return None  # it is a stub already, and only another number is a fault in it
        at = body.start_byte
        if language.name == "python":
            before = self._whole[:at].rpartition(b"\n")[2].decode(errors="replace")
            statement += "; " if before.strip() else f"\n{before}"
        elif text_of(body).startswith("{"):
            at += 1
        else:  # an arrow function's expression
            statement = "undefined as never && " if "as never" in statement else "undefined && "
            return None if "??" in text_of(body) else self._insert(function, at, statement, name)
        return self._insert(function, at, statement, name)

    def _insert(self, function: Node, at: int, statement: str, name: str) -> Planted:
        def content() -> bytes:
            return self._whole[:at] + statement.encode() + self._whole[at:]

        return Planted(self._path, line_of(function), f"{name} was emptied", content)

    def _edit(self, node: Node, text: str, description: str) -> Planted:
        return Planted(self._path, line_of(node), description, partial(self._edited, node, text))

    def _edited(self, node: Node, text: str) -> bytes:
        """The line is kept in a comment: a test that looks for it in the source must find it."""
        assert self._language
        content = self._whole[: node.start_byte] + text.encode() + self._whole[node.end_byte :]
        line = self._whole.split(b"\n")[line_of(node) - 1]
        return b"%s\n%s %s\n" % (content, self._language.comment.encode(), line)

    def _put_back(self, hunk: Hunk) -> Planted:
        def content() -> bytes:
            old, new = self._old.split(b"\n"), self._whole.split(b"\n")
            lines = old[hunk.old.start - 1 : hunk.old.stop - 1]
            return b"\n".join([*new[: hunk.new.start - 1], *lines, *new[hunk.new.stop - 1 :]])

        return Planted(self._path, hunk.new.start, "this change was undone", content)


def _is_inert(node: Node) -> bool:
    """Comments, types, logging and the wording of errors."""
    if node.type in CALLS:
        return bool(_LOGGING.search(callee(node)))
    is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
    return is_comment(node) or is_docstring or (node.is_named and bool(_INERT.search(node.type)))


def _swap(node: Node) -> tuple[str, str] | None:
    word, parent = node.type, node.parent.type if node.parent else ""
    if not node.is_named and _EXPRESSIONS.search(parent):
        if word in _COMPARISONS and (word != "in" or parent == "comparison_operator"):
            return "comparison", _COMPARISONS[word]
        return ("operator", _OPERATORS[word]) if word in _OPERATORS else None
    text = text_of(node) if len(node.text or b"") < 200 else ""
    if word in NUMBERS and text.isdecimal():
        return "literal", str(int(text) + 1)
    if not node.children and text in _TRUTHS and word != "identifier":
        return "literal", _TRUTHS[text]
    if word in STRINGS and "char" not in word and (found := re.match(r"\w*[\"'`]+(?=\w)", text)):
        is_source = parent.startswith(("export", "import")) or word == "rune_literal"
        return None if is_source else ("literal", f"{found[0]}X{text[found.end() :]}")
    return None


def changed_functions(change: Divided) -> set[str]:
    names = set()
    for path, (_, source) in change.sources.items():
        if language := language_of(path):
            changed = change.changed_lines(path)
            functions = (
                n for n in walk(parse(source, language.name)) if n.type in language.functions
            )
            names |= {name_of(node) for node in functions if changed.intersection(lines_of(node))}
    return names - {""}
