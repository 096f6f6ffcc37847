"""Which files are tests, and whether a change to one only adds tests."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

_TEST_FOLDER = re.compile(
    r"(^|/)(tests?|__tests__|__snapshots__|__mocks__|test[-_]?data|fixtures|golden|e2e"
    r"|[^/]+[-_]tests|tests[-_][^/]+)/",
    re.I,
)
_TEST_NAME = re.compile(
    r"(^|/)(test[-_][^/]*|tests?\.\w+|[^/]*[-_.]tests?\.\w+|[^/]*\.(snap|golden|feature|expected)"
    r"|[^/]*[-_.]spec\.(?!py$|md$|json$|ya?ml$)\w+|spec_helper\.rb|expected([-_.][^/]*)?"
    r"|[^/]*(?-i:Tests?)\.(java|kt|cs|swift|php|scala))$",
    re.I,
)
_REQUIREMENTS = re.compile(r"(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in)$", re.I)
_HOOK = re.compile(r"(?i)\*|__|pytest[m_]|set_?up|tear_?down|load_tests")
_INLINE_RUST_TESTS = b"#[cfg(test)]"


def is_test(path: str) -> bool:
    """A test, or data that belongs to tests."""
    is_named_so = _TEST_FOLDER.search(path) or _TEST_NAME.search(path)
    return bool(is_named_so and not _REQUIREMENTS.search(path))


def changes_doctests(old: bytes, new: bytes) -> bool:
    """Whether an example, or the output that it expects, is gone or altered."""
    before, after = map(_examples, (old, new))
    return bool(before - after)


def _examples(content: bytes) -> Counter[bytes]:
    found = re.findall(rb">>>.*(?:\n(?!\s*(?:>>>|$)).*)*", content, re.MULTILINE)
    quotes = rb"\"{3}|'{3}"
    return Counter(b" ".join(re.split(quotes, example)[0].split()) for example in found)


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
    """Whether a Python file is as it was, apart from new tests and their helpers, newly named."""
    if not path.endswith(".py"):
        return False
    try:
        before, after = ast.parse(old), ast.parse(new)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return _extends(before, after.body, _names_in(before))


def _names_in(tree: ast.AST) -> set[str]:
    fields = ("id", "name", "asname", "attr", "arg")
    return {name for node in ast.walk(tree) for f in fields if (name := getattr(node, f, None))}


def _extends(before: ast.Module | ast.ClassDef, after: list[ast.stmt], taken: set[str]) -> bool:
    remaining = list(_one_name_per_import(before.body))
    for statement in _one_name_per_import(after):
        if remaining and _is_kept(remaining[0], statement, taken):
            remaining.pop(0)
        elif not _is_harmless(statement, taken, isinstance(before, ast.ClassDef)):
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
        inherits = any(not ast.unparse(base).endswith("TestCase") for base in old.bases)
        names = taken if inherits else _names_in(old)
        return heads[0] == heads[1] and _extends(old, new.body, names)
    return ast.dump(old) == ast.dump(new)


def _is_harmless(statement: ast.stmt, taken: set[str], in_class: bool) -> bool:
    """Whether it binds one new name, to which the runner gives no meaning but that of a test."""
    match statement:
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
            name = (alias.asname or alias.name).partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            if any("autouse" in ast.dump(mark) for mark in statement.decorator_list):
                return False
            name = statement.name
        case ast.Assign(targets=[ast.Name(id=name)]):
            if any(isinstance(part, ast.Call) for part in ast.walk(statement)):
                return False
        case _:
            return False
    may_override = in_class and not name.lower().startswith("test")
    return not (name in taken or may_override or _HOOK.match(name))
