"""A check: the answer of an earlier run that saw the same, or else a new run."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentsam.contracts.checking import CheckRequest, CheckResult
from agentsam.contracts.errors import AgentsamError
from agentsam.control.checking.answers import earlier_answer
from agentsam.control.checking.permissions import permitted
from agentsam.control.checking.revisions import RevisionRange, compare
from agentsam.control.wiring import open_app
from agentsam.engine.app import App, host_of
from agentsam.runtimes.backends.table import default_sandbox
from agentsam.store import runs
from agentsam.system.git import join_paths, try_git
from agentsam.system.project import SETTINGS_FILE, Project
from agentsam.trees.objects import EMPTY_TREE, Objects
from agentsam.trees.paths import is_within
from agentsam.trees.refs import resolve
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.trees.survey import survey

Watcher = Callable[[str], AbstractContextManager[Callable[[], None]]]
"""Given a run's id, it yields what to call whenever that run has moved."""


def _unwatched(run_id: str) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


def open_for_checks(folder: Path | str = ".") -> App:
    """With no settings: those on disk may be a stranger's, and could name a broker and a key."""
    app = open_app(project=folder)
    host_of(app).project = _with_settings(host_of(app).project, {})
    return app


def check(
    app: App, request: CheckRequest, watcher: Watcher = _unwatched, checkout: Project | None = None
) -> CheckResult:
    """`checkout` has the settings that give permissions. By default they are those on disk."""
    comparison = compare(host_of(app).project.root, request.revision, request.base)
    return _Check(app, request, comparison, checkout=checkout).run(watcher)


def check_since(app: App, request: CheckRequest, start: Start, description: str) -> CheckResult:
    """The working tree against a snapshot, which the caller keeps."""
    comparison = RevisionRange(start.head, None, description, "nothing is different.")
    return _Check(app, request, comparison, start).run(_unwatched)


@dataclass
class _Check:
    app: App
    request: CheckRequest
    comparison: RevisionRange
    since: Start | None = None
    checkout: Project | None = None

    def __post_init__(self) -> None:
        self._host, self._id = host_of(self.app), runs.new_run_id()
        self._root = self._host.project.root
        self._snapshots = Snapshots(self._host.project, self._id)
        base = Project(self._root, settings_content=self._settings_of_base() or b"").settings
        self._permitted = permitted(base, self._settings_of_checkout(), self.request.gates)
        self._project = _with_settings(self._host.project, self._permitted.settings)

    def run(self, watcher: Watcher) -> CheckResult:
        try:
            return self._answer(watcher)
        finally:
            if not self._host.database.read(runs.find, self._id):
                self._snapshots.release()

    def _settings_of_base(self) -> bytes | None:
        content = self._in_base(SETTINGS_FILE)
        if content is None and self._has_own_settings():
            return (self._root / SETTINGS_FILE).read_bytes()
        if content is None:
            self._host.project.refuse_misnamed_settings()
        return content

    def _settings_of_checkout(self) -> dict[str, Any]:
        try:
            return (self.checkout or Project(self._root)).settings
        except AgentsamError:  # the change has broken the file, which then permits nothing
            return {}

    def _in_base(self, path: str) -> bytes | None:
        if self.since:
            return self._snapshots.read(self.since.tree, path)
        if not self.comparison.base:
            return None
        shown = try_git("cat-file", "blob", f"{self.comparison.base}:{path}", cwd=self._root)
        return None if shown.returncode else shown.stdout

    def _has_own_settings(self) -> bool:
        """A file that git ignores is no part of the change, unless the change has it ignored."""
        if not (self._root / SETTINGS_FILE).is_file():
            return False
        asked = join_paths([SETTINGS_FILE])
        rule = try_git("check-ignore", "-vz", "--stdin", cwd=self._root, stdin=asked).stdout
        if not rule:
            return False
        source, _, pattern = rule.split(b"\0")[:3]
        if pattern.startswith(b"!"):
            return False
        return source != b".gitignore" or pattern in (self._in_base(".gitignore") or b"").split()

    def _exposed(self) -> list[str]:
        """The rest of [task] is read with the judge, since its model is slow to load."""
        section = self._project.settings.get("task", {})
        if isinstance(section, dict) and "expose" not in section:
            return []
        from agentsam.work.compile.settings import task_settings

        return task_settings(self._project).expose

    def _answer(self, watcher: Watcher) -> CheckResult:
        expose, commit = self._exposed(), self.comparison.commit
        if commit:
            found = survey(self._root, expose)
            # Git's own tree is the snapshot's too, unless filters or submodules apply.
            tree = resolve(self._root, f"{commit}^{{tree}}") or ""
            now = Start(tree, commit, found.ignored, excludes=found.excludes)
            if earlier := self._earlier(now):
                return earlier
            now = replace(now, tree=self._snapshots.tree_of(commit))
        else:
            now = self._snapshots.capture(expose)
        if earlier := self._earlier(now):
            return earlier
        start = self._start(now, expose)
        compared = self.comparison.description
        if start.tree == now.tree:
            sentence = f"No change: {self.comparison.if_same}"
            return CheckResult(outcome="no_change", sentence=sentence, compared=compared)
        # These load the judge, which takes longer than all of an answer that is known.
        from agentsam.control.checking.judging import judge
        from agentsam.control.checking.preparing import make_input

        objective = f"Check {compared}"
        task_input = make_input(self._project, self._id, self.request, start, now.tree, objective)
        task_input.draft.caveats.extend(self._permitted.caveats)
        return judge(self.app, task_input, self._key(now), compared, watcher(self._id))

    def _start(self, now: Start, expose: list[str]) -> Start:
        if self.since:
            Objects(self._project, self._id).keep(self.since.tree)
            files = set(self._snapshots.paths(self.since.tree))
            ignored = [path for path in now.ignored if not is_within(path, files)]
            return replace(self.since, ignored=ignored, private=now.private)
        if base := self.comparison.base:
            return replace(self._snapshots.capture_commit(base, expose), private=now.private)
        empty = self._snapshots.with_files(EMPTY_TREE, {})
        return Start(empty, None, now.ignored, excludes=now.excludes, private=now.private)

    def _key(self, now: Start) -> str:
        """All that the input is made from, so that an earlier check is found without making it."""
        asked = self.request.model_dump(mode="json", exclude={"revision", "base", "fresh"})
        facts: list[object] = [
            asked,
            self.comparison.base,
            self.since and self.since.tree,
            now.tree,
        ]
        facts += [now.ignored, now.excludes, now.private, repr(self._permitted)]
        facts += [os.environ.get("PATH"), os.environ.get("VIRTUAL_ENV"), default_sandbox()]
        return sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def _earlier(self, now: Start) -> CheckResult | None:
        if self.request.fresh:
            return None
        found = earlier_answer(self._host.database, self._root, self._key(now))
        return found and found.model_copy(update={"compared": self.comparison.description})


def _with_settings(project: Project, settings: dict[str, Any]) -> Project:
    return replace(project, defaults=settings, settings_content=b"")
