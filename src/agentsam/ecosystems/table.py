"""Every ecosystem, and the questions that are asked across all of them."""

import re
from collections.abc import Collection, Iterable
from fnmatch import translate
from functools import cache

from agentsam.ecosystems.go import GO
from agentsam.ecosystems.jvm import JVM
from agentsam.ecosystems.model import Detected, Ecosystem, Files, Language, Runner
from agentsam.ecosystems.node import NODE
from agentsam.ecosystems.others import ANY, ELIXIR, PHP, RUBY, detect_make
from agentsam.ecosystems.python import PYTHON
from agentsam.ecosystems.rust import RUST

ECOSYSTEMS = (PYTHON, NODE, RUST, GO, JVM, RUBY, ELIXIR, PHP, ANY)
RUNNERS = tuple(runner for ecosystem in ECOSYSTEMS for runner in ecosystem.runners)
LINTERS = frozenset(name for ecosystem in ECOSYSTEMS for name in ecosystem.linters)
INSTALLERS = {tool: line for e in ECOSYSTEMS for tool, line in e.installers.items()}

PROJECT_FILES = tuple(name for e in ECOSYSTEMS for name in e.manifests if "*" not in name)
"""The manifests that have one fixed name."""
TEST_FOLDERS = (
    r"tests?|__tests__|__snapshots__|__mocks__|test[-_]?data|fixtures|golden|e2e"
    r"|[^/]+[-_.]tests|tests[-_][^/]+|spec/(?:support|helpers)"
)

_DEPENDENCY_LISTS = tuple(name for e in ECOSYSTEMS for name in (*e.manifests, *e.lock_files))
_TEST_FOLDER = re.compile(f"(^|/)({TEST_FOLDERS})/", re.IGNORECASE)
_TEST_NAME = re.compile("|".join(f"(?:{e.tests})" for e in ECOSYSTEMS), re.IGNORECASE)
_HELPER_FOLDER = re.compile(r"(?:^|/)(testing|test[-_]?(?:utils?|helpers?|support|lib|kit))/", re.I)
_LANGUAGES = {
    s: language for e in ECOSYSTEMS for language in e.languages for s in language.suffixes
}


@cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    # fnmatch lets a star cross folders, which a pattern for a name must not do.
    choices = (translate(pattern.replace("*", "\0")).replace("\0", "[^/]*") for pattern in patterns)
    return re.compile(f"(?:^|/)(?:{'|'.join(choices) or '(?!)'})", re.IGNORECASE)


def matches(path: str, patterns: Iterable[str]) -> bool:
    return bool(_compiled(tuple(patterns)).search(path))


def is_test_name(name: str) -> bool:
    return bool(_TEST_NAME.fullmatch(name))


def is_test(path: str) -> bool:
    """A test, or data that belongs to tests, going by its path alone."""
    is_named_so = _TEST_FOLDER.search(path) or is_test_name(path.rpartition("/")[2])
    is_workflow = path.startswith((".github/workflows/", ".gitea/", ".forgejo/", ".circleci/"))
    return bool(is_named_so) and not (is_workflow or is_dependency_list(path))


def helper_folder(path: str) -> str | None:
    """The name of the folder, if it is one that often holds tests' helpers, and often does not."""
    found = _HELPER_FOLDER.search(path)
    return found[1] if found else None


def manifest_owner(path: str) -> Ecosystem | None:
    return next((e for e in ECOSYSTEMS if matches(path, e.manifests)), None)


def is_dependency_list(path: str) -> bool:
    """A manifest or a lock file."""
    return matches(path, _DEPENDENCY_LISTS)


def language_of(path: str) -> Language | None:
    return _LANGUAGES.get("." + path.rpartition(".")[2])


def settings_for(words: Collection[str]) -> tuple[str, ...]:
    """The patterns of the files that configure a gate with these words in its commands."""
    patterns: list[str] = []
    for ecosystem in ECOSYSTEMS:
        patterns += ecosystem.settings
        patterns += [p for tool, files in ecosystem.tools.items() if tool in words for p in files]
    for runner in RUNNERS:
        if any(program in words for program in runner.programs):
            patterns += runner.settings
    return tuple(patterns)


def runners_for(paths: Collection[str]) -> list[Runner]:
    present = (e for e in ECOSYSTEMS if e.runners and any(matches(p, e.signs) for p in paths))
    return [runner for ecosystem in present for runner in ecosystem.runners]


def detect(files: Files) -> list[Detected]:
    """A gate for each kind of project at the top of the repository. Nothing is run."""
    found = list(filter(None, (ecosystem.detect(files) for ecosystem in ECOSYSTEMS)))
    # A test target often installs things or runs the same tests, so it is the last resort.
    return found or list(filter(None, [detect_make(files)]))
