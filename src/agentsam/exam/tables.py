"""The tables of cases that a test is run for, and their rows."""

import re
from collections.abc import Container
from itertools import accumulate, combinations

from tree_sitter import Node

from agentsam.ecosystems.syntax import text_of
from agentsam.exam.tokens import CALLS, STRINGS, Words, callee, is_comment, tokens

LOOPS = {"for_statement", "for_in_statement", "for_expression", "enhanced_for_statement"}
LOOPS |= {"while_statement", "while_expression"}
ASSIGNMENTS = {"assignment", "variable_declarator", "short_var_declaration", "let_declaration"}
ASSIGNMENTS |= {"assignment_expression", "assignment_statement", "var_spec", "const_spec"}
ASSIGNMENTS |= {"const_item", "static_item"}
_COLLECTIONS = {"list", "tuple", "set", "dictionary", "array", "object", "literal_value"}
_COLLECTIONS |= {"array_expression", "array_initializer", "element_value_array_initializer"}
_LOOPED_OVER = r"\b(?:(?:in|of|range)\b|each\(|for\()(?= *&?([\w.$#]+)(\]?))"


def names_of_tables(code: str) -> set[str]:
    """The variables that are looped over, or that give a test its parameters."""
    names = set(re.findall(r": *([\w.$#]+)\)", code))
    for name, bracket in re.findall(_LOOPED_OVER, code):
        starts = list(accumulate(name.split("."), "{}.{}".format))
        names.update(starts[:-1] if bracket else starts)
    for name in re.findall(r"(?<![\w.$#])([\w.$#]+)\.(?:forEach|iter)", code):
        names.update(name.split(".", cut)[-1] for cut in range(name.count(".") + 1))
    for arguments in re.findall(r"parametrize\(([^()]*)", code):
        names.update(*map(_stretches, re.findall(r"[\w.]+", arguments)))
    return names - {""}


def _stretches(name: str) -> set[str]:
    """`a.b` gives `a`, `b` and itself."""
    parts = name.split(".")
    return {".".join(parts[a:b]) for a, b in combinations(range(len(parts) + 1), 2)}


def is_table(node: Node, tables: Container[str]) -> bool:
    """A collection that a test is run for each row of. `tables` are the file's names of such."""
    while parent := node.parent:
        if parent.type in ("decorator", "annotation"):
            return True
        if parent.type in LOOPS or parent.type == "range_clause":
            return node != parent.child_by_field_name("body")
        if parent.type in CALLS and re.search(r"(each|forEach|\.for|iter)$", callee(parent)):
            return True
        if parent.type in ASSIGNMENTS:
            return assigned(parent)[0] in tables
        if parent.type == "keyword_argument" and text_of(parent).startswith("ids"):
            return False
        if parent.type in _COLLECTIONS or parent.type.endswith(("block", "statement")):
            return False
        node = parent
    return False


def cells_of(row: Node) -> tuple[Words, ...]:
    while (
        inner := row.child_by_field_name("arguments")
        or row.child_by_field_name("body")
        or (row.type == "literal_element" and row.named_children[0])
    ):
        row = inner
    has_cells = row.type in (*_COLLECTIONS, "argument_list", "arguments", "tuple_expression")
    return tuple(map(tokens, row.named_children)) if has_cells else ()


def is_collection(node: Node) -> bool:
    is_vector = node.type == "token_tree" and text_of(node.parent).startswith("vec!")
    return is_vector or node.type in _COLLECTIONS


def holds_rows(node: Node) -> bool:
    rows = [row for row in node.named_children if not is_comment(row)]
    is_composite = (bool(row.named_children) and row.type not in STRINGS for row in rows)
    return node.type in _COLLECTIONS and bool(rows) and all(is_composite)


def assigned(node: Node) -> tuple[str, Node | None]:
    target = next(filter(None, map(node.child_by_field_name, ("left", "name", "pattern"))), None)
    value = node.child_by_field_name("right") or node.child_by_field_name("value")
    return text_of(target), value
