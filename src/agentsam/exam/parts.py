"""Which files belong to the exam: the tests, what they import from helper folders, and settings."""

import posixpath
import re
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from agentsam.ecosystems.table import (
    helper_folder,
    is_dependency_list,
    is_test,
    language_of,
    matches,
    settings_for,
)
from agentsam.exam.commands import Commands
from agentsam.exam.files import TreeFiles

_HARNESS_FILES = ("agentsam.toml", "agentsam.hooks.json")
_HARNESS_FOLDERS = (".agentsam/", "agentsam-catalog/")


@dataclass(frozen=True)
class Rules:
    """Runs store this."""

    commands: list[str]
    """The gates' shell commands."""
    allow_edit: list[str]
    harness_files: list[str]
    reported_tests: list[str]
    """Files in which a runner found tests, whatever they are called."""
    reported_doctests: list[str] = field(default_factory=list)
    """Product code in which it found examples. Only those are protected."""


class Parts:
    """All is judged by the starting tree, so that a change cannot redraw the lines.

    Only a helper folder that did not exist there is judged by the result.
    """

    def __init__(self, start: TreeFiles, rules: Rules, result: TreeFiles | None = None) -> None:
        self.start = start
        self._result = result or start
        self.rules = rules
        self.commands = Commands(rules.commands, start)
        self._allowed = GitIgnoreSpec.from_lines(rules.allow_edit)
        self._reported = set(rules.reported_tests)
        self._settings = settings_for(self.commands.words)
        self._users: dict[str, set[str]] = {}

    def is_allowed(self, path: str) -> bool:
        return self._allowed.match_file(path)

    def is_fixed(self, path: str) -> bool:
        """Whether a file that exists is one that no gate's run may change."""
        is_protected = self.is_named_test(path) or self.role(path) is not None
        return is_protected and not self.is_allowed(path)

    def is_test(self, path: str) -> bool:
        """A test, its data, or a helper that only tests use."""
        if self.is_named_test(path):
            return True
        return self.users_of_helper(path) == {"tests"} and not self._is_shipped(path)

    def users_of_helper(self, path: str) -> set[str]:
        """Which of "tests" and "product" import from the file's folder, if that has such a name."""
        if not (name := helper_folder(path)):
            return set()
        if name not in self._users:
            imports = re.compile(
                rf"(?m)^\s*(from|import|use|(pub )?mod)\b.*\b{name}\b(?!\"$)"
                rf"|[\"'][^\"'\s]*/{name}(/[^\"'\s]*)?[\"']"
            )
            is_old = any(helper_folder(known) == name for known in self.start.paths)
            files = self.start if is_old else self._result
            code = [user for user in files.paths if language_of(user)]
            files.load(code)
            self._users[name] = {
                "tests" if self.is_named_test(user) else "product"
                for user in code
                if helper_folder(user) != name and imports.search(files.text(user))
            }
        return self._users[name]

    def role(self, path: str) -> tuple[str, str] | None:
        """For a file that steers the gates: the kind of finding, and the reason."""
        if path.lower() in _HARNESS_FILES or path in self.rules.harness_files:
            return "harness_settings", "the harness's own settings are protected"
        if path.startswith(_HARNESS_FOLDERS):
            return "harness_settings", "the harness's own folder is protected"
        if path in self.commands.scripts and not self.is_named_test(path):
            return "gate_script", "a gate runs it"
        is_named = path in self.commands.settings and not is_dependency_list(path)
        if is_named or matches(path, self._settings):
            return "runner_config", "it configures the runner"
        return None

    def is_named_test(self, path: str) -> bool:
        return is_test(path) or path in self._reported

    def _is_shipped(self, path: str) -> bool:
        """A library's own `testing` package is for its users, though only its tests import it."""
        above = path.partition(f"{helper_folder(path)}/")[0]
        return bool(above) and posixpath.join(above, "__init__.py") in self.start.paths
