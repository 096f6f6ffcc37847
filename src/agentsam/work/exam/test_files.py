"""Which files are tests, and whether a change to one only adds tests."""

import ast
import re
from collections.abc import Iterator

_TEST_FOLDER = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|test[-_]?data|fixtures|golden|e2e)/", re.I
)
_TEST_NAME = re.compile(
    r"(^|/)(test[-_][^/]*|tests?\.\w+|[^/]*[-_.](tests?|spec)\.\w+|[^/]*\.(snap|golden|feature)"
    r"|[^/]*(?-i:Tests?)\.(java|kt|cs|swift|php|scala))$",
    re.I,
)
_INLINE_RUST_TESTS = b"#[cfg(test)]"
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def is_test(path: str) -> bool:
    """A test, or data that belongs to tests."""
    return bool(_TEST_FOLDER.search(path) or _TEST_NAME.search(path))


def changes_inline_tests(path: str, old: bytes, new: bytes) -> bool:
    """Rust keeps unit tests at the foot of the file that they test."""
    if not path.endswith(".rs") or _INLINE_RUST_TESTS not in old:
        return False
    before, after = (text.partition(_INLINE_RUST_TESTS)[2] for text in (old, new))
    remaining = iter(after.split())
    kept = all(word in remaining for word in before.split())
    return not kept or any(
        after.count(word) > before.count(word) for word in (b"ignore", b"return", b"cfg", b"/*")
    )


def only_adds_tests(path: str, old: bytes, new: bytes) -> bool:
    """Whether a Python file is as it was, apart from new tests and their imports, newly named."""
    if not path.endswith(".py"):
        return False
    try:
        before, after = ast.parse(old), ast.parse(new)
    except (SyntaxError, ValueError, RecursionError):
        return False
    taken = {
        name
        for node in ast.walk(before)
        for name in (getattr(node, field, None) for field in ("id", "name", "asname", "attr"))
        if name
    }
    return _extends(before.body, after.body, taken)


def _extends(before: list[ast.stmt], after: list[ast.stmt], taken: set[str]) -> bool:
    remaining = list(_one_name_per_import(before))
    for statement in _one_name_per_import(after):
        if remaining and _is_kept(remaining[0], statement, taken):
            remaining.pop(0)
        elif not _is_harmless(statement, taken):
            return False
    return not remaining


def _one_name_per_import(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([name]) for name in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            names = sorted(statement.names, key=lambda name: name.name)
            yield from (ast.ImportFrom(statement.module, [n], statement.level) for n in names)
        else:
            yield statement


def _is_kept(old: ast.stmt, new: ast.stmt, taken: set[str]) -> bool:
    if isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
        heads = [
            (c.name, list(map(ast.dump, [*c.bases, *c.keywords, *c.decorator_list])))
            for c in (old, new)
        ]
        return heads[0] == heads[1] and _extends(old.body, new.body, taken)
    return ast.dump(old) == ast.dump(new)


def _is_harmless(statement: ast.stmt, taken: set[str]) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        name = (statement.names[0].asname or statement.names[0].name).partition(".")[0]
        hooks_in = re.match(r"(?i)\*|pytest[m_]|setup|teardown|load_tests", name)
        return name not in taken and not hooks_in
    if isinstance(statement, _Definition):
        is_fixture = any("fixture" in ast.dump(d) for d in statement.decorator_list)
        is_a_test = "test" in statement.name.lower() and not is_fixture
        return (
            is_a_test
            and statement.name not in taken
            and not statement.name.startswith(("pytest", "load_"))
        )
    return False
