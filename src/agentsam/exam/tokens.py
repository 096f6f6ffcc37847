"""Code as words, so that two ways of formatting it compare equal."""

import re
from collections.abc import Callable, Iterator

from tree_sitter import Node

from agentsam.ecosystems.model import Language
from agentsam.ecosystems.syntax import parse, text_of, walk

Words = tuple[str, ...]
STRINGS = frozenset(
    {"string", "template_string", "string_literal", "raw_string_literal", "char_literal"}
    | {"interpreted_string_literal", "rune_literal", "character_literal"}
)
NUMBERS = frozenset(
    {"integer", "float", "number", "int_literal", "float_literal", "integer_literal"}
    | {"decimal_integer_literal", "hex_integer_literal", "decimal_floating_point_literal"}
)
CALLS = frozenset({"call", "call_expression", "method_invocation", "macro_invocation"})
CONSTANTS = frozenset({"true", "false", "none", "null", "nil", "undefined"})
_LAYOUT = frozenset({",", ";", "(", ")", "\\", ""})


def is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def tokens(node: Node, skip: Callable[[Node], bool] = lambda _: False) -> Words:
    found, pending = [], [node]
    while pending:
        node = pending.pop()
        if is_comment(node) or skip(node):
            continue
        if node.type == "concatenated_string":
            found.append('"' + "".join(_inside(s) for s in node.children if not is_comment(s)))
        elif node.type in STRINGS:
            found.append('"' + _inside(node))
        elif node.type == "property_identifier" and node.parent and node.parent.type == "pair":
            found.append('"' + text_of(node))
        elif node.children:
            pending += reversed(node.children)
        elif (word := text_of(node).strip()) not in _LAYOUT:
            found.append(word.lower().replace("_", "") if node.type in NUMBERS else word)
    return tuple(found)


def _inside(string: Node) -> str:
    inside = re.sub(r"^[uU]?(\w*)([\"'`]+)(.*)\2$", r"\1\3", text_of(string), flags=re.DOTALL)
    return re.sub(r"\\([\"'])", r"\1", inside).replace("\r\n", "\n")


def is_literal(word: str) -> bool:
    return word[0] == '"' or word[0].isdigit()


def is_subsequence(part: Words, whole: Words) -> bool:
    remaining = iter(whole)
    return all(word in remaining for word in part)


def callee(call: Node) -> str:
    if call.type == "macro_invocation":
        return text_of(call.child_by_field_name("macro")) + "!"
    arguments = call.child_by_field_name("arguments")
    end = (arguments.start_byte if arguments else call.end_byte) - call.start_byte
    return "".join((call.text or b"")[:end].decode(errors="replace").split())


def calls_in(node: Node) -> Iterator[Node]:
    return (inner for inner in walk(node) if inner.type in CALLS)


def without_comments(source: bytes, language: Language) -> str:
    """With the lines where they were. Python's docstrings go too, and Go's directives stay."""
    kept = bytearray(source)
    for node in walk(parse(source, language.name)):
        is_docstring = node.type == "string" and node.parent and node.parent.child_count == 1
        is_docstring = is_docstring and node.parent and node.parent.type == "expression_statement"
        if is_docstring or (
            is_comment(node) and not re.match(r"//\s*(go:|\+build)", text_of(node))
        ):
            kept[node.start_byte : node.end_byte] = re.sub(rb"[^\n]", b" ", node.text or b"")
    return kept.decode(errors="replace")
