"""The worker may not edit its exam: which changes to a tree need a person."""

import re
from dataclasses import dataclass, field
from functools import cache

from pathspec import GitIgnoreSpec

from agentsam.contracts.feedback import Finding, Location
from agentsam.exam.runners import Runner, is_manifest
from agentsam.exam.test_files import (
    changes_doctests,
    changes_inline_tests,
    is_test,
    only_adds_tests,
)
from agentsam.trees.snapshots import Change, Snapshots, Start

_HARNESS_FILES = ("agentsam.toml", "agentsam.hooks.json")
# Product code has no honest need to know that it is under test.
_REACHES_INTO_RUNNER = re.compile(
    rb"\b_pytest\b|\bpluggy\b|PYTEST_[A-Z_]+|pytest11|junitxml|AGENTSAM_[A-Z_]+"
    rb"|\bpytest\.(?:skip|xfail|exit|importorskip)\b|\bSkipTest\b|\bTest(?:Case|Result)\.\w+\s*=[^=]"
    rb"|setattr\([\w.]*Test(?:Case|Result)|[\"'](?:pytest|unittest)[\"']\s+in\s+sys\.modules"
    rb"|\bos\._exit\b|\bNODE_TEST_CONTEXT\b|\bJEST_WORKER_ID\b|\bassert\.\w+\s*=[^=]"
)
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts")


@dataclass(frozen=True)
class Rules:
    commands: list[str]
    """The gates' shell commands."""
    allow_edit: list[str]
    harness_files: list[str]
    reported_tests: list[str]
    """Files in which a runner found tests, whatever they are called."""
    reported_doctests: list[str] = field(default_factory=list)
    """Product code in which it found examples. Only those are protected."""


@dataclass
class Audit:
    changes: list[Change]
    starting_tests_tree: str
    """The tree with only the tests that the starting tree had."""
    findings: list[Finding] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    """Files that were changed under `allowEdit`."""
    new_tests: list[str] = field(default_factory=list)
    """Test files that were added, or added to."""
    had_tests: bool = True

    @property
    def added_tests(self) -> list[str]:
        return [c.path for c in self.changes if c.status == "added" and c.path in self.new_tests]


class Exam:
    def __init__(self, snapshots: Snapshots, start: Start, rules: Rules) -> None:
        self._snapshots = snapshots
        self._start = start
        self._rules = rules
        self._existing = set(snapshots.paths(start.tree))
        self._old = cache(lambda p: snapshots.read(start.tree, p) if p in self._existing else None)
        self._runner = Runner(rules.commands, self._old)
        self._allowed = GitIgnoreSpec.from_lines(rules.allow_edit)
        self._reported = set(rules.reported_tests)

    def is_part(self, path: str) -> bool:
        """Whether a file that exists is one that no gate's run may change."""
        is_protected = self._is_test(path) or self._runner_role(path) is not None
        return is_protected and not self._allowed.match_file(path)

    def runner_of(self, command: str) -> Runner:
        return Runner([command], self._old)

    def audit(self, tree: str) -> Audit:
        audit = Audit(self._snapshots.changes(self._start.tree, tree), tree)
        audit.had_tests = any(map(self._is_test, self._existing))
        new_tests = audit.new_tests
        for change in audit.changes:
            problem = self._problem(change, tree)
            if self._allowed.match_file(change.path):
                audit.allowed.append(change.path)
            elif problem:
                audit.findings.append(
                    Finding(
                        severity="error",
                        category=f"integrity.{problem[0]}",
                        message=f"{change.path} was {change.status}, and {problem[1]}.",
                        location=Location(path=change.path),
                    )
                )
            elif self._is_test(change.path):
                new_tests.append(change.path)
        if new_tests:
            audit.starting_tests_tree = self._snapshots.overlay(tree, self._start.tree, new_tests)
        return audit

    def _problem(self, change: Change, tree: str) -> tuple[str, str] | None:
        path, added = change.path, change.status == "added"
        if added and self._runner.is_shadowed_by(path, self._existing):
            return "runner_shadowed", "it shadows a module that the runner imports"
        if role := self._runner_role(path):
            return role
        if added and any(f"{path}/".startswith(i.rstrip("/") + "/") for i in self._start.ignored):
            return "environment", "it belongs to the ignored environment that the gates run in"
        has_doctests = path in self._rules.reported_doctests or "doctest" in self._runner.modules
        is_read = is_manifest(path) or path.endswith((*_CODE, ".rs", ".gitignore"))
        if not (is_read or has_doctests or self._is_test(path)):
            return None
        old, new = self._old(path), self._snapshots.read(tree, path)
        if path.rpartition("/")[2] == ".gitignore":
            kept = self._existing.intersection(self._snapshots.paths(tree))
            if hidden := self._runner.newly_ignored(path, old, new, kept):
                return "runner_config", f"it now hides {hidden[0]} from the gates"
        if self._is_test(path):
            if added or (old and new and only_adds_tests(path, old, new)):
                return None
            return "test_edited", "existing tests and their data are protected"
        if is_manifest(path) and (sections := self._runner.changed_sections(path, old, new)):
            return "runner_config", f"the runner's settings in it are protected ({sections[0]})"
        if changes_inline_tests(path, old or b"", new or b"") or (
            has_doctests and changes_doctests(old or b"", new or b"")
        ):
            return "test_edited", "the tests inside it are protected"
        reaches = [set(_REACHES_INTO_RUNNER.findall(text or b"")) for text in (old, new)]
        if path.endswith(_CODE) and (words := reaches[1] - reaches[0]):
            word = min(words).decode(errors="replace").strip()
            return "runner_tampered", f"it now reaches into the test run ({word})"
        return None

    def _runner_role(self, path: str) -> tuple[str, str] | None:
        if path.lower() in _HARNESS_FILES or path in self._rules.harness_files:
            return "harness_settings", "the harness's own settings are protected"
        if path.startswith((".agentsam/", "agentsam-catalog/")):
            return "harness_settings", "the harness's own folder is protected"
        if path in self._runner.scripts and not self._is_test(path):
            return "gate_script", "a gate runs it"
        if self._runner.is_configured_by(path):
            return "runner_config", "it configures the runner"
        return None

    def _is_test(self, path: str) -> bool:
        return is_test(path) or path in self._reported
