"""What a gate's runner consists of: its scripts, its settings, and the names that it imports."""

import configparser
import json
import posixpath
import re
import sys
import tomllib
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

from pathspec import GitIgnoreSpec

Read = Callable[[str], bytes | None]

_ALWAYS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *("tox.toml", "noxfile.py", ".coveragerc", "*.pth", "*.pyc", "entry_points.txt"),
    *("jest.config.*", "jest.setup.*", "vitest.*", ".mocharc*", "ava.config.*", "karma.conf.*"),
    *("playwright.config.*", ".npmrc", ".yarnrc*", ".taprc", "node.config.json", ".rspec"),
    *("phpunit.xml*", "rust-toolchain*", "go.work", "go.env", "nextest.toml"),
)
# Settings that count only when the gate uses their program.
_FILES_OF_PROGRAM = {
    "make": ("makefile", "gnumakefile", "*.mk"),
    "just": ("justfile", ".justfile"),
    "task": ("taskfile.y*ml",),
    "ruff": ("ruff.toml", ".ruff.toml", ".ignore"),
    "prettier": (".prettierrc*", "prettier.config.*", ".prettierignore"),
    "biome": ("biome.json*",),
    "pre-commit": (".pre-commit-config.yaml",),
    "golangci-lint": (".golangci.*",),
    "clippy": ("clippy.toml", ".clippy.toml"),
    "shellcheck": (".shellcheckrc",),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "pylint": (".pylintrc", "pylintrc"),
    "pyright": ("pyrightconfig.json",),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
    "tsc": ("tsconfig*.json",),
    "jest": ("babel.config.*", ".babelrc*"),
    "vitest": ("vite.config.*",),
    "cargo": ("build.rs",),
    "mvn": ("mvnw", "maven.config"),
    "gradle": ("gradlew", "gradle.properties"),
}
_RUNNER_SECTIONS = (
    "pytest",
    "coverage",
    "tox",
    "jest",
    "mocha",
    "ava",
    "vitest",
    "tap",
    "c8",
    "nyc",
)
_RUNNER_MODULES = frozenset(
    {"pytest", "_pytest", "pluggy", "py", "iniconfig", "packaging", "pygments", "coverage"}
    | {"hypothesis", "mock", "sitecustomize", "usercustomize", *sys.stdlib_module_names}
)
_INTERPRETER = re.compile(
    r"(ba|z|da)?sh|python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|source|\."
)
_WRAPPERS = frozenset(
    {"env", "exec", "time", "nice", "timeout", "uv", "poetry", "pdm", "hatch", "npx", "run"}
    | {"if", "then", "else", "do", "!", "{"}
)
_SETTINGS_OPTIONS = ("--config", "--config-file", "--rcfile")
_OWN_SETTINGS_OPTIONS = {"pytest": ("-c",), "make": ("-f", "--file"), "tsc": ("-p", "--project")}
_OBEY_GITIGNORE = {"ruff", "black", "prettier", "biome"}
_MAX_SCRIPT_BYTES = 200_000


class Runner:
    """Found by following the gates' commands through the starting tree."""

    def __init__(self, commands: Collection[str], read: Read) -> None:
        self.scripts: set[str] = set()
        self.modules: set[str] = set()
        self.words: set[str] = set()
        self.settings: set[str] = set()
        self.runs_pytest = False
        self.reports: set[str] = set()
        """Where pytest is told to write, which overrides the place that the harness gives it."""
        self._read = read
        self._followed: set[str] = set()
        for command in commands:
            self._follow(command, "")

    def _follow(self, text: str, folder: str) -> None:
        if f"{folder}\0{text}" in self._followed:
            return
        self._followed.add(f"{folder}\0{text}")
        for words in _simple_commands(text):
            self.words.update(posixpath.basename(word) for word in words)
            program, *arguments = words
            name = posixpath.basename(program)
            plain = [word for word in arguments if not word.startswith("-")]
            self._note_options(name, arguments, folder)
            if program == "cd" and plain:
                folder = posixpath.normpath(posixpath.join(folder, plain[0]))
            elif _INTERPRETER.fullmatch(name):
                self._follow_interpreter(name, arguments, plain, folder)
            elif "/" in program:
                self._follow_script(folder, program)
            elif name in ("make", "just"):
                self._follow_recipes(folder, plain)
            elif name in ("npm", "pnpm", "yarn", "bun"):
                self._follow_package_scripts(folder, plain)

    def _note_options(self, name: str, arguments: list[str], folder: str) -> None:
        pairs = list(pairwise(part for word in arguments for part in word.split("=", 1)))
        program = dict(pairs).get("-m", name) if _INTERPRETER.fullmatch(name) else name
        if ("-m", "pytest") in pairs:
            program = "pytest"
        self.runs_pytest |= program == "pytest"
        for option, value in pairs:
            path = _within(folder, value)
            if option in (*_SETTINGS_OPTIONS, *_OWN_SETTINGS_OPTIONS.get(program, ())):
                self.settings.add(path)
            elif option in ("--junitxml", "--junit-xml") and not path.startswith(("/", "..")):
                self.reports.add(path)

    def _follow_interpreter(
        self, name: str, words: list[str], plain: list[str], folder: str
    ) -> None:
        if "-m" in words[:-1]:
            module = words[words.index("-m") + 1]
            self.modules.add(module.partition(".")[0])
            self.scripts.add(_within(folder, module.replace(".", "/") + ".py"))
        elif plain and name.endswith("sh") and "-c" in words:
            self._follow(" ".join(plain), folder)
        elif plain and not {"-c", "-e", "-p", "--check", "-n"} & set(
            words[: words.index(plain[0])]
        ):
            self._follow_script(folder, plain[0])

    def _follow_script(self, folder: str, script: str) -> None:
        # `"$(dirname "$0")/helper.sh"` and the like: the script's own folder is the best guess.
        path = _within(folder, re.sub(r"^\$\{?\w+\}?/|^/", "", script))
        near = [_within(posixpath.dirname(known), script.lstrip("/")) for known in self.scripts]
        for candidate in (path, *(p for p in near if self._read(p) is not None)):
            self.scripts.add(candidate)
            content = self._text(candidate)
            if candidate.endswith(".sh") or re.match(r"#!.*sh\b", content):
                self._follow(content, folder)

    def _follow_recipes(self, folder: str, targets: list[str]) -> None:
        names = ("GNUmakefile", "makefile", "Makefile", "justfile")
        text = "\n".join(self._text(_within(folder, name)) for name in names)
        rules = re.findall(r"^([\w./-]+) *:(?!=)(.*)\n((?:[ \t].*\n?|\n)*)", text, re.MULTILINE)
        wanted = targets or [name for name, _, _ in rules if not name.startswith(".")][:1]
        for target in wanted:  # grows with the prerequisites
            for name, prerequisites, recipe in rules:
                if name == target:
                    wanted += [word for word in prerequisites.split() if word not in wanted]
                    recipe = re.sub(r"\$[({]PYTHON\w*[)}]", "python", recipe)
                    self._follow(re.sub(r"(?m)^\s*[@+-]+", "", recipe), folder)

    def _follow_package_scripts(self, folder: str, words: list[str]) -> None:
        scripts = _parse("package.json", self._read(_within(folder, "package.json"))).get("scripts")
        for name, command in scripts.items() if isinstance(scripts, dict) else ():
            if re.sub("^(pre|post)", "", name) in {*words, "test"}:
                self.words.add(name)
                self._follow(str(command), folder)

    def _text(self, path: str) -> str:
        return (self._read(path) or b"")[:_MAX_SCRIPT_BYTES].decode(errors="replace")

    def is_configured_by(self, path: str) -> bool:
        name = posixpath.basename(path).lower()
        if path in self.settings and not is_manifest(path):
            return True
        used = (
            p
            for program, files in _FILES_OF_PROGRAM.items()
            if program in self.words
            for p in files
        )
        return any(fnmatchcase(name, pattern) for pattern in (*_ALWAYS, *used)) or (
            f"/{path}".endswith(("/.cargo/config", "/.cargo/config.toml"))
        )

    def newly_ignored(
        self, path: str, old: bytes | None, new: bytes | None, files: Collection[str]
    ) -> list[str]:
        """The files that a changed .gitignore hides from a linter that the gates use."""
        if not self.words & _OBEY_GITIGNORE:
            return []
        folder = path.removesuffix(".gitignore")
        below = [file.removeprefix(folder) for file in files if file.startswith(folder)]
        before, after = (set(_ignore_spec(text).match_files(below)) for text in (old, new))
        return sorted(f"{folder}{file}" for file in after - before)

    def is_shadowed_by(self, path: str, existing: Collection[str]) -> bool:
        """Whether Python would import this new file in place of a module that the runner needs."""
        if not path.endswith((".py", ".so")):
            return False
        module = path.removesuffix("/__init__.py").removesuffix("/__main__.py")
        folder, name = posixpath.split(module)
        name = name.partition(".")[0]
        on_the_path = folder in {
            "",
            "src",
            "lib",
            "tests",
            "test",
            *map(posixpath.dirname, self.scripts),
        }
        if not on_the_path or (posixpath.join(folder, "__init__.py") in existing and folder):
            return False
        is_the_project = any(p.startswith(posixpath.join(folder, name) + "/") for p in existing)
        taken = name in _RUNNER_MODULES or name in self.modules or name.startswith("pytest_")
        return taken and not is_the_project and name != "test"

    def changed_sections(self, path: str, old: bytes | None, new: bytes | None) -> list[str]:
        """In a manifest only the runner's own parts are protected, so dependencies can be added."""
        name = posixpath.basename(path)
        before, after = (dict(self._sections(name, _parse(name, text))) for text in (old, new))
        return sorted(key for key in {*before, *after} if before.get(key) != after.get(key))

    def _sections(self, name: str, data: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        tools = {*_RUNNER_SECTIONS, *self.words}
        for key, value in _flattened(data):
            head, _, rest = key.partition(".")
            second = rest.partition(".")[0]
            if name == "pyproject.toml":
                protected = (head == "tool" and second in tools - _INSTALLERS) or "pytest11" in key
                protected = protected or (
                    head == "tool" and bool({"scripts", "tasks"} & set(rest.split(".")))
                )
            elif name == "setup.cfg":
                protected = bool(set(re.split("[:-]", head)) & tools) or "pytest11" in key
            elif name == "package.json":
                script = re.sub("^(pre|post)", "", rest)
                protected = head in _RUNNER_SECTIONS or (head == "scripts" and script in tools)
            else:
                protected = head in ("test", "profile", "patch") or key.endswith(_CARGO_TEST_KEYS)
            if protected:
                yield key, value


_INSTALLERS = {"uv", "poetry", "pdm", "hatch"}
_CARGO_TEST_KEYS = (".test", ".doctest", ".harness", ".autotests", ".build", ".default-members")


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml")


def is_pattern(text: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([text])
    except (ValueError, re.error):
        return False
    return True


def _ignore_spec(content: bytes | None) -> GitIgnoreSpec:
    lines = (content or b"").decode("utf-8-sig", "replace").splitlines()
    return GitIgnoreSpec.from_lines(filter(is_pattern, lines))


def _flattened(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _parse(name: str, content: bytes | None) -> dict[str, Any]:
    """A manifest that does not parse has no sections, so breaking one counts as removing them."""
    data: Any = {}
    try:
        text = (content or b"").decode("utf-8-sig")
        if name in ("pyproject.toml", "Cargo.toml"):
            data = tomllib.loads(text)
        elif name == "package.json":
            data = json.loads(text)
        elif name == "setup.cfg":
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            data = {section: dict(parser[section]) for section in parser.sections()}
    except (ValueError, RecursionError, configparser.Error):
        return {}
    return data if isinstance(data, dict) else {}


def _simple_commands(text: str) -> Iterator[list[str]]:
    """The words of each command, from its program on. A rough reading, which errs towards more."""
    for command in re.split(r"[;&|()`\n]", re.sub(r"(?m)(^|\s)#.*", "", text).replace("\\\n", " ")):
        words = re.sub(r"[\"']", "", command).split()
        while words and (words[0] in _WRAPPERS or re.match(r"\w+=|-|\d+[smh]?$", words[0])):
            del words[0]
        if words:
            yield words


def _within(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
