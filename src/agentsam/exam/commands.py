"""What a gate consists of, found by following its command through scripts, make, npm and tox.

It is a rough reading of shell, which errs towards finding more.
"""

import posixpath
import re
from collections.abc import Collection, Iterator
from itertools import dropwhile, pairwise

from agentsam.ecosystems.model import Files
from agentsam.ecosystems.node import scripts_of
from agentsam.ecosystems.table import LINTERS, RUNNERS

_INTERPRETER = re.compile(
    r"(ba|z|da)?sh|python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|source|\."
)
_WRAPPERS = frozenset(
    {"env", "exec", "time", "nice", "timeout", "uv", "poetry", "pdm", "hatch", "npx", "run"}
    | {"cross-env", "uvx", "if", "then", "else", "do", "!", "{"}
)
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_IDLE = {"cd", "exit", "set", "echo", "export", "true", "fi", "done", "}", "make", "just"}
_SETTINGS_OPTIONS = ("--config", "--config-file", "--rcfile", "--settings", "--init-script")
_OWN_SETTINGS_OPTIONS = {
    "pytest": ("-c",),
    "jest": ("-c",),
    "vitest": ("-c",),
    "make": ("-f", "--file"),
    "tsc": ("-p", "--project"),
    "mvn": ("-s",),
    "mvnw": ("-s",),
}
_FAIL_FAST = {"-x", "--exitfirst", "--maxfail", "--bail", "--failfast", "-failfast"}
_MAX_SCRIPT_CHARACTERS = 200_000


class Commands:
    def __init__(self, commands: Collection[str], files: Files) -> None:
        self.scripts: set[str] = set()
        self.modules: set[str] = set()
        """Those that Python is told to run."""
        self.programs: list[str] = []
        """In the order in which they are named."""
        self.folders: list[str] = []
        """Where each of those is started."""
        self.words: set[str] = set()
        """Programs, arguments, and the names of options and variables."""
        self.settings: set[str] = set()
        """Files that an option names as such."""
        self.reports: set[str] = set()
        """Where pytest is told to write, which overrides the place that the harness gives it."""
        self._files = files
        self._followed: set[tuple[str, str]] = set()
        for command in commands:
            self._follow(command, "")

    @property
    def only_lint(self) -> bool:
        """Whether they read the code and run none of it."""
        programs = set(self.programs) - _IDLE - set(_PACKAGE_MANAGERS)
        return bool(programs) and programs <= {*LINTERS, "go vet", "cargo clippy", "cargo fmt"}

    @property
    def stops_at_a_failure(self) -> bool:
        """Whether one failing test may keep other tests, or later steps, from running."""
        steps = [name for name in self.programs if name not in (*_IDLE, *_PACKAGE_MANAGERS)]
        runners = {name for runner in RUNNERS for name in runner.programs} | {"node", "tox"}
        from_tests = list(dropwhile(lambda name: name.partition(" ")[0] not in runners, steps))
        later = [name for name in from_tests if name not in ("tox", "tail", "tee", "cat")]
        return len(later) > 1 or not self.words.isdisjoint(_FAIL_FAST)

    def folders_of(self, programs: Collection[str]) -> list[str]:
        started = zip(self.programs, self.folders, strict=True)
        return [folder for program, folder in started if program in programs]

    def _follow(self, text: str, folder: str) -> None:
        if (folder, text) in self._followed:
            return
        self._followed.add((folder, text))
        self.words.update(re.findall(r"([\w-]+)=", text))
        for program, *arguments in _simple_commands(text):
            self.words.update(posixpath.basename(word) for word in (program, *arguments))
            name = posixpath.basename(program)
            plain = [word for word in arguments if not word.startswith("-")]
            self._note_options(name, arguments, folder)
            if program == "cd" and plain:
                folder = _within(folder, plain[0])
            elif _INTERPRETER.fullmatch(name):
                self._follow_interpreter(name, arguments, plain, folder)
            elif "/" in program:
                self._follow_script(folder, program)
            if name in ("make", "just"):
                self._follow_recipes(folder, arguments)
            elif name in (*_PACKAGE_MANAGERS, "run-s", "run-p", "npm-run-all"):
                self._follow_package_scripts(folder, arguments)
            elif "tox" in (name, *arguments[1:2]):
                self._follow_tox(folder)

    def _note_options(self, name: str, arguments: list[str], folder: str) -> None:
        pairs = list(pairwise(part for word in arguments for part in word.split("=", 1)))
        program = name
        if _INTERPRETER.fullmatch(name):
            program = next((value for option, value in pairs if option == "-m"), name)
        if ("-m", "pytest") in pairs:
            program = "pytest"
        if name in ("go", "cargo") and arguments:
            program = f"{name} {arguments[0]}"
        self.programs.append(program)
        self.folders.append(folder)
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
            self._follow(" ".join(words[words.index("-c") + 1 :]), folder)
        elif plain and {"-c", "-e", "-p", "--check", "-n"}.isdisjoint(
            words[: words.index(plain[0])]
        ):
            self._follow_script(folder, plain[0])

    def _follow_script(self, folder: str, script: str) -> None:
        # `"$(dirname "$0")/helper.sh"` and the like: the script's own folder is the best guess.
        path = _within(folder, re.sub(r"^\$\{?\w+\}?/|^/", "", script))
        near = [_within(posixpath.dirname(known), script.lstrip("/")) for known in self.scripts]
        for candidate in (path, *(p for p in near if p in self._files.paths)):
            self.scripts.add(candidate)
            content = self._text(candidate)
            if candidate.endswith(".sh") or re.match(r"#!.*sh\b", content):
                self._follow(content, folder)

    def _follow_recipes(self, folder: str, arguments: list[str]) -> None:
        inner = dict(pairwise(arguments)).get("-C", "")
        folder = _within(folder, inner)
        names = ("GNUmakefile", "makefile", "Makefile", "justfile")
        text = "\n".join(self._text(_within(folder, name)) for name in names)
        values = {"MAKE": "make", "PYTHON": "python"}
        values |= dict(re.findall(r"(?m)^(?:export +)?(\w+) *[:?]?= *([^$\n]*)$", text))
        self.words.update(re.findall(r"(?m)^export +(\w+)", text))
        text = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], found[0]), text)
        rules = re.findall(r"^([\w./-]+) *:(?!=)(.*)\n((?:[ \t].*\n?|\n)*)", text, re.MULTILINE)
        wanted = [word for word in arguments if word != inner and not re.match(r"-|\w+=", word)]
        wanted = wanted or [name for name, _, _ in rules if not name.startswith(".")][:1]
        for target in wanted:  # grows with the prerequisites
            for name, prerequisites, recipe in rules:
                if name == target:
                    wanted += [word for word in prerequisites.split() if word not in wanted]
                    self._follow(re.sub(r"(?m)^\s*[@+-]+", "", recipe), folder)

    def _follow_package_scripts(self, folder: str, arguments: list[str]) -> None:
        wanted = {"test" if word == "t" else word for word in arguments}
        manifests = [_within(folder, "package.json")]
        if any(
            re.match(r"-(r|ws?|F|C|-(recursive|workspace|filter|prefix|dir))", w) for w in wanted
        ):
            manifests = [path for path in self._files.paths if path.endswith("package.json")]
        for manifest in manifests:
            for name, command in scripts_of(self._text(manifest)).items():
                families = {name, re.sub("^(pre|post)", "", name), f"{name.partition(':')[0]}:*"}
                if families & wanted:
                    self.words.add(name)
                    self._follow(command, posixpath.dirname(manifest))

    def _follow_tox(self, folder: str) -> None:
        text = self._text(_within(folder, "tox.ini")).replace("{envpython}", "python")
        for commands in re.findall(r"(?m)^commands\w* *=(.*(?:\n[ \t].*)*)", text):
            self._follow(commands, folder)

    def _text(self, path: str) -> str:
        return self._files.text(path)[:_MAX_SCRIPT_CHARACTERS].replace("\r\n", "\n")


def _simple_commands(text: str) -> Iterator[list[str]]:
    """The words of each command, from its program on."""
    for command in re.split(r"[;&|()`\n]", re.sub(r"(?m)(^|\s)#.*", "", text).replace("\\\n", " ")):
        words = re.sub(r"[\"']", "", command).split()
        while words and (words[0] in _WRAPPERS or re.match(r"\w+=|-|\d+[smh]?$", words[0])):
            del words[0]
        if words:
            yield words


def _within(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))
