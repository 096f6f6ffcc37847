"""Syntax trees, through tree-sitter."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

_GRAMMARS = {
    "python": "tree_sitter_python:language",
    "javascript": "tree_sitter_javascript:language",
    "typescript": "tree_sitter_typescript:language_typescript",
    "tsx": "tree_sitter_typescript:language_tsx",
    "go": "tree_sitter_go:language",
    "rust": "tree_sitter_rust:language",
    "java": "tree_sitter_java:language",
    "c": "tree_sitter_c:language",
    "cpp": "tree_sitter_cpp:language",
}


@cache
def grammar(language: str) -> Language:
    module, function = _GRAMMARS[language].split(":")
    return Language(getattr(import_module(module), function)())


def parse(source: bytes, language: str) -> Node:
    return Parser(grammar(language)).parse(source).root_node


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the source."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield parent
        node = parent


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def lines_of(node: Node) -> range:
    return range(line_of(node), node.end_point[0] + 2)


def name_of(function: Node) -> str:
    """Its own name, or the one that it is assigned to."""
    holders = map((function.parent or function).child_by_field_name, ("name", "left", "key"))
    named = function.child_by_field_name("name") or next(filter(None, holders), None)
    return text_of(named).rpartition(".")[2]
