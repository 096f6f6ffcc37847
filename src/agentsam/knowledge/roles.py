"""What a file is for, by the naming conventions that most ecosystems share."""

import re
from functools import lru_cache

from agentsam.ecosystems.table import TEST_FOLDERS, is_test_name
from agentsam.knowledge.languages import language_of

_FOLDERS = re.compile(
    r"(?:^|/)[_.]*(?:"
    r"(?P<generated>node_modules|site-packages|vendor(?:ed)?|third[_-]?party|generated)"
    rf"|(?P<test>{TEST_FOLDERS}|specs?|mocks)"
    r"|(?P<example>examples?|samples?|demos?|bench(?:es|marks?)?|docs?[_-][^/]*|tutorials?)"
    r"|(?P<docs>docs?|documentation|changelog(?:\.d)?|website)"
    r")_*(?=/|$)"
    r"|^(?:(?P<top_test>testing|t)|(?P<top_example>scripts|\.[^/]+))(?=/|$)",
    re.IGNORECASE,
)
_GENERATED_NAME = re.compile(r"\.(min\.\w+|map|lock|sum|svg|pot?|snap|pb\.\w+)$|-lock\.|_pb2")
_DIST = re.compile(r"(?:^|/)[_.]*dist_*(?:/|$)", re.IGNORECASE)
_NOT_BUILT = ("python", "go", "rust", "java", "c", "cpp")
"""No build writes these into `dist`, so there it is the name of a package."""

_TYPESCRIPT = re.compile(r"\.(?<!\.d\.)[cm]?tsx?$")
_COMPILED = re.compile(r"\.(d\.[cm]?ts|[cm]?js)$")
_BUILD_FOLDERS = re.compile(r"(?<![^/])(src|source|lib|build|out|esm?|cjs|types)/")
_VERSION = re.compile(r"v(?<![^/]v)(\d{1,3})/")


@lru_cache(maxsize=4096)
def _folder_role(folder: str) -> str | None:
    found = _FOLDERS.search(folder)
    return (found.lastgroup or "").removeprefix("top_") if found else None


def roles_of(paths: list[str]) -> list[str]:
    """Each is a key of `lexical.ROLE_WEIGHTS`."""
    roles = list(map(_role, paths))
    typescript = {_compiled_name(path) for path in paths if _TYPESCRIPT.search(path)}
    for file, path in enumerate(paths if typescript else ()):
        if _COMPILED.search(path) and _compiled_name(path) in typescript:
            roles[file] = "generated"
    versioned = {file: found for file, path in enumerate(paths) if (found := _VERSION.search(path))}
    newest: dict[str, int] = {}
    for found in sorted(versioned.values(), key=lambda found: int(found[1])):
        newest[found.string[: found.start()]] = int(found[1])
    for file, found in versioned.items():
        if roles[file] == "source" and int(found[1]) < newest[found.string[: found.start()]]:
            roles[file] = "superseded"
    return roles


def _compiled_name(path: str) -> str:
    """The same for `src/a/b.ts` and what a compiler makes of it, such as `lib/a/b.d.ts`."""
    return _BUILD_FOLDERS.sub("", _COMPILED.sub("", _TYPESCRIPT.sub("", path)))


def _role(path: str) -> str:
    folder, _, name = path.rpartition("/")
    if _GENERATED_NAME.search(name):
        return "generated"
    language = language_of(name)
    if language not in _NOT_BUILT and _DIST.search(folder):
        return "generated"
    if role := _folder_role(folder):
        return role
    if language in ("prose", "text"):
        return "docs" if language == "prose" else "data"
    if is_test_name(name):
        return "test"
    return "declaration" if name.endswith((".d.ts", ".d.cts", ".d.mts", ".pyi")) else "source"
