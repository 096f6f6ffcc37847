"""Ecosystems whose gates are known only as a whole, and programs that any project may use."""

import re
from collections.abc import Callable, Collection
from typing import Any

from agentsam.ecosystems.manifests import as_one_setting
from agentsam.ecosystems.model import Detected, Ecosystem, Files

_MIX_DEPENDENCY = re.compile(r"\{:\w+,\s*(\"[^\"]*\"|git(hub)?:)[^{}]*\},?|\bversion:.*|@version.*")


def _by_file(gate: str, setup: str | None, *names: str) -> Callable[[Files], Detected | None]:
    def detect(files: Files) -> Detected | None:
        return next((Detected(gate, name, setup) for name in names if name in files.paths), None)

    return detect


def _mix_settings(name: str, text: str, _: Collection[str]) -> dict[str, Any]:
    rest = _MIX_DEPENDENCY.sub("", re.sub(r"(?m)^\s*#.*", "", text))
    return as_one_setting([re.sub(r"\[\s*\]", "[]", rest)], "the project")


def _composer_settings(name: str, text: str, _: Collection[str]) -> dict[str, Any]:
    return dict(re.findall(r"\"(scripts|autoload-dev)\"\s*:\s*(\{[^}]*\})", text))


def detect_make(files: Files) -> Detected | None:
    for name in (name for name in ("GNUmakefile", "makefile", "Makefile") if name in files.paths):
        for target in ("test", "check"):
            if re.search(rf"(?m)^{target}\s*:(?!=)", files.text(name)):
                return Detected(f"make {target}", name)
    return None


RUBY = Ecosystem(
    name="ruby",
    detect=_by_file("bundle exec rspec", None, ".rspec"),
    tests=r"(spec|rails)_helper\.rb",
    settings=(".rspec",),
    tools={"rake": ("rakefile",), "rubocop": (".rubocop*.yml",)},
    linters=("rubocop",),
    manifests=("Gemfile",),
    lock_files=("Gemfile.lock",),
)
ELIXIR = Ecosystem(
    name="elixir",
    detect=_by_file("mix test", "mix deps.get", "mix.exs"),
    manifests=("mix.exs",),
    lock_files=("mix.lock",),
    runner_settings=_mix_settings,
)
PHP = Ecosystem(
    name="php",
    detect=_by_file("vendor/bin/phpunit", "composer install", "phpunit.xml", "phpunit.xml.dist"),
    tests=r"[^/]*(?-i:Tests?)\.php",
    settings=("phpunit.xml*",),
    manifests=("composer.json",),
    lock_files=("composer.lock",),
    runner_settings=_composer_settings,
)
ANY = Ecosystem(
    name="any",
    detect=lambda _: None,
    tests=r"test[-_][^/]*|tests?\.\w+|[^/]*[-_.]tests?\.\w+|[^/]*\.(snap|golden|feature|expected)"
    r"|[^/]*[-_.]spec\.(?!py$|md$|json$|ya?ml$)\w+|expected([-_.][^/]*)?"
    r"|test(utils?|helpers?)\.\w+|[^/]*(?-i:Tests?)\.(cs|swift)",
    tools={
        "make": ("makefile", "gnumakefile", "*.mk"),
        "just": ("justfile", ".justfile"),
        "task": ("taskfile.y*ml",),
        "pre-commit": (".pre-commit-config.yaml",),
        "shellcheck": (".shellcheckrc",),
        "ctest": ("cmakelists.txt",),
    },
    linters=("pre-commit", "shellcheck", "codespell", "markdownlint", "yamllint"),
    manifests=("CMakeLists.txt",),
)
