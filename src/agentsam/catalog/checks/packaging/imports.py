"""What source files import, by parsing them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from agentsam.catalog.checks.packaging.manifests import parse_python

Need = Literal["always", "sometimes", "optional", "types"]
"""Sometimes: inside a function. Optional: under a `try` or a condition."""
PYTHON = (".py",)
SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_CATCHES_IMPORTS = ("ImportError", "ModuleNotFoundError", "Exception")


@dataclass(frozen=True)
class Import:
    path: str
    line: int
    module: str
    """As written, except that a relative import of Python's keeps its leading dots."""
    need: Need
    names: tuple[str, ...] = ()


def imports_in(path: str, text: str) -> list[Import]:
    if not path.endswith(PYTHON):
        return list(_script(path, text))
    tree = parse_python(text)
    return [] if isinstance(tree, SyntaxError) else sorted(_python(path, tree), key=_line)


def _line(found: Import) -> int:
    return found.line


def _python(path: str, tree: ast.Module) -> Iterator[Import]:
    pending: list[tuple[ast.AST, Need]] = [(tree, "always")]
    while pending:
        node, need = pending.pop()
        if isinstance(node, ast.Import):
            yield from (Import(path, node.lineno, name.name, need) for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = tuple(name.name for name in node.names)
            yield Import(path, node.lineno, "." * node.level + (node.module or ""), need, names)
        pending += [
            (child, _inside(node, child, need))
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.expr)
        ]


def _inside(node: ast.AST, child: ast.AST, need: Need) -> Need:
    if need in ("optional", "types"):
        return need
    if isinstance(node, ast.If):
        is_for_types = "TYPE_CHECKING" in ast.unparse(node.test) and child in node.body
        return "types" if is_for_types else "optional" if need == "always" else need
    guards = []
    if isinstance(node, ast.Try):
        guards = [ast.unparse(h.type) if h.type else "Exception" for h in node.handlers]
    elif isinstance(node, ast.With):
        guards = [ast.unparse(item) for item in node.items]
    if any(name in guard for guard in guards for name in _CATCHES_IMPORTS):
        return "optional"
    return "sometimes" if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else need


@cache
def _grammar(suffix: str) -> tuple[Any, Any]:
    from tree_sitter import Query

    from agentsam.ecosystems.syntax import grammar

    typed = "tsx" if suffix == "tsx" else "typescript"
    language = grammar(typed if "ts" in suffix else "javascript")
    patterns = """
        (import_statement source: (string) @source)
        (export_statement source: (string) @source)
        (call_expression function: (import) arguments: (arguments . (string) @source))
        (call_expression function: (identifier) @name arguments: (arguments . (string) @source .)
            (#eq? @name "require"))
    """
    return language, Query(language, patterns)


def _script(path: str, text: str) -> Iterator[Import]:
    from tree_sitter import Parser, QueryCursor

    language, query = _grammar(path.rpartition(".")[2])
    content = text.encode()
    tree = Parser(language).parse(content)
    sources = QueryCursor(query).captures(tree.root_node).get("source", [])
    for source in sorted(sources, key=lambda node: node.start_byte):
        around, node = [], source.parent
        statement = (node.text or b"") if node else b""
        while node:
            around.append(node.type)
            node = node.parent
        need: Need = "always"
        if ".d." in path[-6:] or statement.startswith((b"import type ", b"export type ")):
            need = "types"
        elif {"try_statement", "if_statement", "ternary_expression"} & set(around):
            need = "optional"
        elif any("function" in kind or kind == "method_definition" for kind in around):
            need = "sometimes"
        line = content.count(b"\n", 0, source.start_byte) + 1
        yield Import(path, line, (source.text or b"").decode()[1:-1], need)
