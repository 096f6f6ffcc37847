"""What a file is for, by the naming conventions that most ecosystems share."""

import re
from functools import lru_cache

from agentsam.knowledge.languages import language_of

MANIFESTS = (
    "pyproject.toml",
    "setup.py",
    "package.json",
    "go.mod",
    "Cargo.toml",
    "pom.xml",
    "build.gradle",
    "CMakeLists.txt",
)

_FOLDERS = re.compile(
    r"(?:^|/)[_.]*(?:"
    r"(?P<generated>node_modules|site-packages|vendor(?:ed)?|third[_-]?party|dist|generated)"
    r"|(?P<test>(?:[^/]*[_.-])?tests?|specs?|testdata|fixtures|mocks|e2e)"
    r"|(?P<example>examples?|samples?|demos?|bench(?:es|marks?)?|docs?[_-][^/]*|tutorials?)"
    r"|(?P<docs>docs?|documentation|changelog(?:\.d)?|website)"
    r")_*(?=/|$)|^(?P<top_test>testing)(?=/|$)",
    re.IGNORECASE,
)
_TEST_NAME = re.compile(r"^(tests?[_.-]|conftest\.)|[_.-](tests?|spec)\.|[a-z]Tests?\.")
_GENERATED_NAME = re.compile(r"\.(min\.\w+|map|lock|sum|svg|pot?|snap|pb\.\w+)$|-lock\.|_pb2")


@lru_cache(maxsize=4096)
def _folder_role(folder: str) -> str | None:
    found = _FOLDERS.search(folder)
    return (found.lastgroup or "").removeprefix("top_") if found else None


def role_of(path: str) -> str:
    """One of source, test, example, docs, data and generated."""
    folder, _, name = path.rpartition("/")
    if _GENERATED_NAME.search(name):
        return "generated"
    if role := _folder_role(folder):
        return role
    language = language_of(name)
    if language in ("prose", "text"):
        return "docs" if language == "prose" else "data"
    return "test" if _TEST_NAME.search(name) else "source"


def module_name(path: str) -> str:
    """The name by which code refers to the file: for a package's entry point, the folder's."""
    folder, _, name = path.rpartition("/")
    stem = name.lstrip(".").partition(".")[0]
    return folder.rpartition("/")[2] if stem in ("__init__", "index", "mod") else stem
