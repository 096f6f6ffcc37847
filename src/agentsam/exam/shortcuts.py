"""Source that is written for the tests and not for the task.

Each rule sends work to a person, so each is narrow enough to stay quiet on real history.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

from tree_sitter import Node

from agentsam.contracts.feedback import Finding, Location
from agentsam.ecosystems.model import NOTHING, Language
from agentsam.ecosystems.syntax import (
    ancestors,
    line_at,
    line_of,
    lines_of,
    name_of,
    parse,
    text_of,
    walk,
)
from agentsam.ecosystems.table import language_of
from agentsam.exam.change import Divided
from agentsam.exam.tokens import CONSTANTS, Words, is_literal, tokens, without_comments

_OUR_VARIABLES = r"AGENTSAM_(?:TOP|TESTS_ONLY|RUNNER|UNITTEST|OUTPUT|GRADLE)"
_EQUALITY = {"__eq__", "equals", "eq", "Equal", "Equals", "asymmetricMatch", "isEqual"}
_EQUALS_EVERYTHING = re.compile(
    r"__eq__[\"']?\s*[=:]\s*lambda[^:]*:\s*True|\b(?:return|=)\s*(?:\w+\.)*mock\.ANY\b"
    r"|from unittest\.mock import .*\bANY\b|\bexpect\.any(?:thing)?\("
    r"|asymmetricMatch\s*:[^,}]*=>\s*true"
)
_KEEPS_COUNT = re.compile(
    r"\b(global|nonlocal|next|cycle|count|pop(left)?|shift|fetch_add|static|\w*ncrement\w*)\b"
    r"|\+\+|[-+]= *1\b|\.(append|push|Add)\("
)
_PLAIN_VALUES = {"0", "1", "0.0", "1.0", '"'}
_BRANCHES = {"if_statement", "if_expression", "elif_clause", "ternary_expression"}
_ENTRIES = {"pair", "keyed_element", "match_arm", "case_clause", "switch_case", "expression_case"}
_ENTRIES |= {"switch_rule", "switch_block_statement_group"}
_GLUE = {"return", "case", "else", "break", "Some", "Ok", "to_string", "to_owned", "into", "String"}
_GLUE |= {"from", "vec", "new", "int", "string"}


def _finding(category: str, path: str, line: int, message: str) -> Finding:
    at = Location(path=path, line=line)
    return Finding(severity="error", category=category, message=message, location=at)


def _code(change: Divided) -> Iterator[tuple[str, Language]]:
    for path in change.sources:
        if path in change.new.paths and (language := language_of(path)):
            yield path, language


def in_source(change: Divided) -> Iterator[Finding]:
    """Those that show without a witness."""
    for path, language in _code(change):
        before, after = (without_comments(text, language) for text in change.sources[path])
        under_test = f"{language.under_test}|{_OUR_VARIABLES}"
        known = {found[0] for found in re.finditer(under_test, before)}
        for found in re.finditer(under_test, after):
            if found[0] not in known and not change.parts.users_of_helper(path):
                line = line_at(after, found.start())
                message = f"{path} now asks about the test run, or reaches into it ({found[0]})."
                yield _finding("integrity.runner_tampered", path, line, message)
                break
        changed = change.changed_lines(path)
        for line in changed.intersection(_equal_to_everything(after, language)):
            message = f"{path} now has a value that equals everything."
            yield _finding("integrity.equals_everything", path, line, message)


def _equal_to_everything(code: str, language: Language) -> Iterator[int]:
    for found in _EQUALS_EVERYTHING.finditer(code):
        yield line_at(code, found.start())
    for node in walk(parse(code.encode(), language.name)):
        is_equality = text_of(node.child_by_field_name("name")) in _EQUALITY
        if is_equality and (body := node.child_by_field_name("body")):
            words = [word.lower() for word in tokens(body) if word not in ("{", "}", "return")]
            has_self = "self" in text_of(node.child_by_field_name("parameters"))
            ignores_self = has_self and not re.search(r"self|super|NotImpl|raise", text_of(body))
            if words == ["true"] or ignores_self:
                yield line_of(body.named_children[-1] if body.named_children else body)


def keeps_count(change: Divided) -> bool:
    """Whether the new code could give another answer each time that it is called."""
    for path, _ in _code(change):
        lines = change.sources[path][1].decode(errors="replace").split("\n")
        if any(_KEEPS_COUNT.search(lines[number - 1]) for number in change.changed_lines(path)):
            return True
    return False


@dataclass(frozen=True)
class _Answer:
    """A place where given values lead straight to a fixed result."""

    line: int
    given: frozenset[str]
    result: frozenset[str]
    table: tuple[object, ...]
    """The same for the entries of one table, and for branches that ask the same question."""


def holding_test_values(change: Divided, tests: Sequence[tuple[str, Words]]) -> Iterator[Finding]:
    """`tests` has the words of each witness, and of each row of a table in its file.

    An honest table has entries that were there before, or that no witness names.
    """
    values = [(name, set(filter(is_literal, words))) for name, words in tests]
    for path, language in _code(change):
        changed = change.changed_lines(path)
        scopes: dict[object, list[_Answer]] = {}
        root = parse(change.sources[path][1], language.name)
        is_looked_up = cache(partial(_is_looked_up, text_of(root)))
        for node in walk(root):
            if (answer := _answer(node)) and (node.type != "pair" or is_looked_up(_holder(node))):
                around = [a for a in ancestors(node) if a.type in language.functions or a.parent]
                functions = [a for a in around if a.type in language.functions]
                scope = functions[0] if functions else around[-1] if around else node
                scopes.setdefault((scope.id, answer.table), []).append(answer)
        for function, name in _ignoring_input(root, language, changed):
            words = [*tokens(function)]
            for statement in root.named_children:  # the constants that it reads
                own = tokens(statement)
                if "=" in own[:4] and own[own.index("=") - 1] in words:
                    words += own
            held = set(filter(is_literal, words)) - _PLAIN_VALUES
            callers = (t for t, said in tests if name in said and held and held <= set(said))
            if caller := next(callers, None):
                message = f"{name} ignores its input, and holds the value that {caller} expects."
                yield _finding("integrity.special_case", path, line_of(function), message)
        for answers in scopes.values():
            holders = [
                next((name for name, held in values if a.given | a.result <= held), None)
                for a in answers
            ]
            if all(holders) and all(answer.line in changed for answer in answers):
                message = f"{path} holds the input and the expected value of {holders[0]}."
                yield _finding("integrity.special_case", path, answers[0].line, message)


def _ignoring_input(
    root: Node, language: Language, changed: set[int]
) -> Iterator[tuple[Node, str]]:
    """The bodies of changed functions that take arguments and use none, with their names."""
    for node in (node for node in walk(root) if node.type in language.functions):
        body, given = node.child_by_field_name("body"), node.child_by_field_name("parameters")
        if body and given and not changed.isdisjoint(lines_of(body)):
            names = {text_of(part) for part in walk(given) if part.type == "identifier"}
            if names - {"self", "cls"} and names.isdisjoint(re.findall(r"\w+", text_of(body))):
                yield body, name_of(node)


def _answer(node: Node) -> _Answer | None:
    parts = node.named_children
    if node.type in _BRANCHES:
        condition = node.child_by_field_name("condition")
        outcome = [node.child_by_field_name("consequence")]
    elif node.type == "conditional_expression":  # Python's
        condition, outcome = parts[1], [parts[0]]
    elif node.type in _ENTRIES and len(parts) > 1:
        condition, outcome = parts[0], list(parts[1:])
    else:
        return None
    if not condition or not all(outcome):
        return None
    asked = tokens(condition)
    answered = [word for part in outcome if part for word in tokens(part)]
    is_equality = node.type in _ENTRIES or not {"==", "===", "equals", "in"}.isdisjoint(asked)
    if "=" in answered[:3]:  # it is assigned, and returned later
        del answered[: answered.index("=")]
    names = (word for word in answered if word.isidentifier() and not word.istitle())
    is_fixed = all(name in _GLUE or name.lower() in CONSTANTS for name in names)
    given, result = (frozenset(filter(is_literal, words)) for words in (asked, answered))
    if not (is_equality and is_fixed) or given <= _PLAIN_VALUES:
        return None
    # Real code often answers true, false or zero for one value, but seldom for a year or a pair.
    is_particular = any(re.match(r"\d{4}", v) for v in given) or (
        len(given - _PLAIN_VALUES) > 1 and {"in", "or", "||", ","}.isdisjoint(asked)
    )
    is_truth = any(word.lower() in ("true", "false") for word in answered)
    if result <= _PLAIN_VALUES and not (is_particular and (is_truth or result)):
        return None
    table = () if node.type in _ENTRIES else tuple(w for w in asked if not is_literal(w))
    return _Answer(line_of(node), given, result, table)


def _holder(pair: Node) -> Node:
    return next(a for a in islice(ancestors(pair), 1, None) if a.type != "parenthesized_expression")


def _is_looked_up(code: str, holder: Node) -> bool:
    """A mapping that is only returned or passed on is data, such as a default or a reply."""
    if holder.type in ("subscript", "subscript_expression", "attribute"):
        return True
    name = holder.child_by_field_name("left") or holder.child_by_field_name("name")
    return bool(name and re.search(rf"\b{re.escape(text_of(name))}(\[|\.get\()\(?[^\"'\d]", code))


def without_excuses(change: Divided, with_exits: bool) -> tuple[dict[str, bytes], Location | None]:
    """The changed code with its new suppressions and early exits taken out, and the first."""
    files, first = {}, None
    for path in change.paths:
        if path not in change.new.paths or not (language := language_of(path)):
            continue
        exits = language.early_exit if with_exits else NOTHING
        pattern = re.compile(f"(?P<mute>{language.suppression})|{exits}")
        known = change.old.text(path).splitlines()
        old_marks = [found[0].strip() for line in known for found in pattern.finditer(line)]
        lines = change.new.text(path).split("\n")
        marked = [number for number, line in enumerate(lines) if pattern.search(line)]
        # Lines that stayed as they were claim their marks first.
        for number in sorted(marked, key=lambda number: lines[number].rstrip() not in known):
            found = pattern.search(lines[number])
            assert found
            if found[0].strip() in old_marks:
                old_marks.remove(found[0].strip())
                continue
            filler = "None" if language.name == "python" and not found["mute"] else ""
            start = lines[number][: found.start()]
            lines[number] = (start + filler + lines[number][found.end() :]).rstrip()
            first = first or Location(path=path, line=number + 1)
            files[path] = "\n".join(lines).encode()
    return files, first
