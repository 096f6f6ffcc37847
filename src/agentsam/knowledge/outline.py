"""The definitions and imports of a source file, through tree-sitter."""

import re

from tree_sitter import Node

from agentsam.ecosystems.syntax import parse, text_of
from agentsam.knowledge.languages import GRAMMARS, Definition, Grammar

_LONG_FUNCTION_BYTES = 4000
_FUNCTION_VALUES = {"arrow_function", "function_expression", "class"}
_OPAQUE = {"string", "comment", "array", "argument_list", "initializer_list"}
_NAME = re.compile(r"[\w$]+$")


def outline(source: bytes, language: str) -> tuple[list[Definition], list[str]]:
    grammar = GRAMMARS[language]
    definitions: list[Definition] = []
    imports: list[str] = []
    pending = [(parse(source, language), False)]
    while pending:
        parent, local = pending.pop()
        for node in parent.named_children:
            node_type = node.type
            if node_type in _OPAQUE:
                continue
            if node_type in grammar.imports:
                imports += _imported(node, grammar.imports[node_type])
            kind = _kind(node, node_type, grammar)
            if kind and not (local and kind == "variable") and (name := _name(node)):
                definitions.append(
                    Definition(name, kind, node.start_point[0], node.end_point[0] + 1)
                )
            if kind == "function":
                # Modules are often one long function.
                if node.end_byte - node.start_byte > _LONG_FUNCTION_BYTES:
                    pending.append((node, True))
            elif node.child_count:
                pending.append((node, local or node_type in _FUNCTION_VALUES))
    return sorted(definitions, key=lambda found: found.start), list(dict.fromkeys(imports))


def _kind(node: Node, node_type: str, grammar: Grammar) -> str | None:
    if node_type in grammar.functions:
        return "function"
    if node_type in grammar.types:
        only_named = node_type.endswith("_specifier") and not node.child_by_field_name("body")
        return None if only_named else "type"
    if node_type in grammar.variables:
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        if value and value.type in _FUNCTION_VALUES:
            return "function"
        is_import = value and value.type == "call_expression" and _imported(value, "arguments")
        return None if is_import or node_type == "assignment_expression" else "variable"
    return None


def _name(node: Node) -> str | None:
    named = node.child_by_field_name("name") or node.child_by_field_name("left")
    if named is None:  # C buries the name under pointers and parameter lists
        inner: Node | None = node
        while inner := inner and _declarator(inner):
            named = inner
    found = named and _NAME.search(text_of(named)[-200:])
    return found[0] if found else None


def _declarator(node: Node) -> Node | None:
    if node.type in ("reference_declarator", "parenthesized_declarator") and node.named_children:
        return node.named_children[-1]
    return node.child_by_field_name("declarator")


def _imported(node: Node, field: str) -> list[str]:
    if node.type == "call_expression":
        callee = node.child_by_field_name("function")
        if not callee or callee.child_count or text_of(callee) not in ("require", "import"):
            return []
    parts = node.children_by_field_name(field) if field else node.named_children[:1]
    names = [text_of(part).partition(" as ")[0].strip("\"'`<>() ")[:200] for part in parts]
    if node.type == "use_declaration" and names and "{" in names[0]:
        base, _, group = names[0].partition("{")
        return [base + name for name in re.findall(r"\w[\w:]*", group)]
    return names
