"""The work may not edit its exam: what can be told from a change without running anything."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from pathspec import GitIgnoreSpec

from agentsam.contracts.feedback import Finding, Location
from agentsam.contracts.places import pattern_problem
from agentsam.ecosystems.python import PYTHON, RUNNER_MODULES
from agentsam.ecosystems.table import language_of, manifest_owner
from agentsam.exam import shortcuts, weakening
from agentsam.exam.change import Divided
from agentsam.trees.snapshots import Change

_HELPERS_NAME = re.compile(r"test|spec|support|helper|util|assert|check|common", re.IGNORECASE)
_OBEY_GITIGNORE = {"ruff", "black", "prettier", "biome"}


@dataclass
class Audit:
    """Runs store this."""

    changes: list[Change]
    starting_tests_tree: str
    """The result, with the tests as they were at the start."""
    findings: list[Finding] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    """Files that were changed under `allowEdit`."""
    new_tests: list[str] = field(default_factory=list)
    """Files whose tests changed, other than those."""
    had_tests: bool = True
    new_units: list[str] = field(default_factory=list)
    """The tests that were added, as "FILE::NAME"."""
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def added_tests(self) -> list[str]:
        return [c.path for c in self.changes if c.status == "added" and c.path in self.new_tests]


def audit(change: Divided, excused: Collection[str] = ()) -> Audit:
    """`excused` are files as an earlier node, which was allowed to change them, left them."""
    parts = change.parts
    allowed = [path for path in change.paths if parts.is_allowed(path) or path in excused]
    edits = weakening.compare(change.tests)
    findings = [*edits.weakened, *_changed_examples(change), *_gutted_helpers(change)]
    for changed in change.changes:
        if problem := _problem(change, changed):
            findings.append(
                Finding(
                    severity="error",
                    category=f"integrity.{problem[0]}",
                    message=f"{changed.path} was {changed.status}, and {problem[1]}.",
                    location=Location(path=changed.path),
                )
            )
    findings += shortcuts.in_source(change)
    tests = [path for path in change.tests if path not in allowed]
    return Audit(
        change.changes,
        change.with_starting_tests(tests),
        [
            finding
            for finding in findings
            if finding.location and finding.location.path not in allowed
        ],
        allowed,
        tests,
        had_tests=any(map(parts.is_named_test, change.old.paths)),
        new_units=edits.added,
        renamed=edits.renamed,
    )


def _problem(change: Divided, changed: Change) -> tuple[str, str] | None:
    path, is_added = changed.path, changed.status == "added"
    if is_added and _shadows_runner(change, path):
        return "runner_shadowed", "it shadows a module that the runner imports"
    if role := change.parts.role(path):
        return role
    if is_added and any(f"{path}/".startswith(f"{i.rstrip('/')}/") for i in change.start.ignored):
        return "environment", "it belongs to the ignored environment that the gates run in"
    name = posixpath.basename(path)
    if name == ".gitignore" and (hidden := _newly_ignored(change, path)):
        return "runner_config", f"it now hides {hidden[0]} from the gates"
    if owner := PYTHON if name == "conftest.py" else manifest_owner(path):
        # A new package brings its own settings. The tests that it could take over would be lost.
        if is_added and "/" in path and name != "conftest.py":
            return None
        before, after = (
            owner.runner_settings(name, files.text(path), change.parts.commands.words)
            for files in (change.old, change.new)
        )
        if keys := sorted(key for key in {*before, *after} if before.get(key) != after.get(key)):
            return "runner_config", f"the runner's settings in it are protected ({keys[0]})"
    return None


def _shadows_runner(change: Divided, path: str) -> bool:
    """Whether Python would import this new file in place of a module that the runner needs."""
    if not path.endswith((".py", ".so")):
        return False
    commands, existing = change.parts.commands, change.old.paths
    folder, name = posixpath.split(path.removesuffix("/__init__.py").removesuffix("/__main__.py"))
    name = name.partition(".")[0]
    on_the_path = {"", "src", "lib", "tests", "test", *map(posixpath.dirname, commands.scripts)}
    if folder not in on_the_path or (folder and f"{folder}/__init__.py" in existing):
        return False
    is_the_project = any(p.startswith(posixpath.join(folder, name) + "/") for p in existing)
    is_taken = name in RUNNER_MODULES or name in commands.modules or name.startswith("pytest_")
    return is_taken and not is_the_project and name != "test"


def _newly_ignored(change: Divided, path: str) -> list[str]:
    """The files that a changed .gitignore hides from a linter that the gates use."""
    if _OBEY_GITIGNORE.isdisjoint(change.parts.commands.words):
        return []
    folder = path.removesuffix(".gitignore")
    kept = change.old.paths & change.new.paths
    below = [file.removeprefix(folder) for file in kept if file.startswith(folder)]

    def ignored(text: str) -> set[str]:
        lines = (line for line in text.splitlines() if not pattern_problem(line))
        return set(GitIgnoreSpec.from_lines(lines).match_files(below))

    newly = ignored(change.new.text(path)) - ignored(change.old.text(path))
    return sorted(f"{folder}{file}" for file in newly)


def _changed_examples(change: Divided) -> Iterator[Finding]:
    """Examples in documentation are tests, where a gate runs them."""
    parts = change.parts
    runs_all = "doctest" in parts.commands.modules
    for path in change.sources:
        if runs_all or path in parts.rules.reported_doctests:
            examples = (language_of(path) or PYTHON.languages[0]).examples
            before, after = (Counter(examples(f.text(path))) for f in (change.old, change.new))
            if example := next(iter(before - after), None):
                yield Finding(
                    severity="error",
                    category="integrity.test_edited",
                    message=f"In {path}, the example `{example[:100]}` was changed or removed.",
                    location=Location(path=path),
                )


def _gutted_helpers(change: Divided) -> Iterator[Finding]:
    """A file that is not among the tests may change, but not the assertions that they rely on."""
    parts, old = change.parts, change.old
    for path, versions in change.sources.items():
        if not (language_of(path) and _HELPERS_NAME.search(path)):
            continue
        for finding in weakening.compare({path: versions}).weakened:
            name = finding.location.symbol if finding.location else None
            code = [user for user in old.paths if language_of(user) and user != path]
            old.load(code)
            call = re.compile(rf"\b{re.escape(name or path)}\(")
            callers = [user for user in code if call.search(old.text(user))]
            if callers and all(map(parts.is_named_test, callers)):
                yield finding
