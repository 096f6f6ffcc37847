"""Starting a check, or finding the run that has made the same one already."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from agentsam.contracts.checking import CheckRequest, CheckResult
from agentsam.contracts.results import Receipt
from agentsam.control.checking.ordering import make_order, with_settings
from agentsam.control.checking.revisions import RevisionRange, compare
from agentsam.control.checking.verdict import is_repeatable, result_of
from agentsam.control.starting.results import pinned
from agentsam.control.wiring import open_app
from agentsam.ecosystems.table import is_dependency_list
from agentsam.engine.app import App, host_of
from agentsam.engine.foreground import Foreground
from agentsam.exam.gates import site_for
from agentsam.runtimes.backends.table import default_sandbox
from agentsam.runtimes.environments.fingerprint import fingerprint
from agentsam.store import children, journal, runs
from agentsam.store.database import Tx
from agentsam.store.reading import known
from agentsam.system.git import try_git
from agentsam.system.project import SETTINGS_FILE
from agentsam.trees.objects import EMPTY_TREE, Objects
from agentsam.trees.paths import is_within
from agentsam.trees.refs import resolve
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.trees.survey import survey
from agentsam.work.built_in import TASK
from agentsam.work.compile.settings import task_settings
from agentsam.work.inputs import TaskContext, TaskInput
from agentsam.work.record.sealing import seal
from agentsam.work.record.task_run import TaskRun

Watcher = Callable[[str], AbstractContextManager[Callable[[], None]]]
"""Given a run's id, it yields what to call whenever that run has moved."""


def _unwatched(run_id: str) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


def open_for_checks(folder: Path | str = ".") -> App:
    """With no settings: those on disk may be a stranger's, and could name a broker and a key."""
    app = open_app(project=folder)
    host_of(app).project = with_settings(host_of(app).project, None)
    return app


def check(app: App, request: CheckRequest, watcher: Watcher = _unwatched) -> CheckResult:
    root = host_of(app).project.root
    return _Check(app, request, compare(root, request.revision, request.base)).run(watcher)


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

    def __post_init__(self) -> None:
        self._host, self._id = host_of(self.app), runs.new_run_id()
        self._root = self._host.project.root
        self._snapshots = Snapshots(self._host.project, self._id)
        self._project = with_settings(self._host.project, self._settings_of_base())

    def run(self, watcher: Watcher) -> CheckResult:
        try:
            found = self._find_or_start()
        finally:
            if not self._host.database.read(runs.find, self._id):
                self._snapshots.release()
        if found is None:
            sentence = f"No change: {self.comparison.if_same}"
            compared = self.comparison.description
            return CheckResult(outcome="no_change", sentence=sentence, compared=compared)
        if found == self._id:
            try:
                with watcher(found) as on_change:
                    Foreground(self.app, found).work(None, on_change)
            finally:
                self.app.cancel(found)  # if the user has interrupted it
        receipt = Receipt.model_validate(seal(self._host.database, found))
        result = result_of(Snapshots(self._project, found), receipt, self.comparison.description)
        return result.model_copy(update={"reused": found != self._id})

    def _settings_of_base(self) -> bytes | None:
        base, content = self.comparison.base, None
        if self.since:
            content = self._snapshots.read(self.since.tree, SETTINGS_FILE)
        elif base:
            shown = try_git("cat-file", "blob", f"{base}:{SETTINGS_FILE}", cwd=self._root)
            content = None if shown.returncode else shown.stdout
        # A file that git ignores is the user's own, and no part of any change.
        if content is None and (self._root / SETTINGS_FILE).is_file():
            is_ignored = not try_git("check-ignore", "-q", SETTINGS_FILE, cwd=self._root).returncode
            content = (self._root / SETTINGS_FILE).read_bytes() if is_ignored else None
        return content

    def _find_or_start(self) -> str | None:
        """The id of the run that has the answer. None if there is no change."""
        expose, commit = task_settings(self._project).expose, self.comparison.commit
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
        if start.tree == now.tree:
            return None
        objective = f"Check {self.comparison.description}"
        order = make_order(self._project, self._id, self.request, start, now.tree, objective)
        self._launch(order, now)
        return self._id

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

    def _launch(self, order: TaskInput, now: Start) -> None:
        changes = self._snapshots.changes(order.job.gate_site.start.tree, now.tree)
        installs = order.job.gate_site.setup and any(is_dependency_list(c.path) for c in changes)
        environment = None if installs else _environment(self._root, order.job)
        new = runs.NewRun(
            self._id,
            TASK.name,
            TASK.encode_arguments([order]),
            str(TASK.queue),
            name="check",  # which keeps it out of the ledger, and off the list of waiting work
            metadata={
                "objective": order.job.task.objective[:500],
                "check": {"environment": environment},
            },
        )
        key = self._key(now)

        def launch(tx: Tx) -> None:
            pinned(self._host, children.start)(tx, new)
            journal.append(tx, new.id, known.MARK, key)

        self._host.database.write(launch)

    def _key(self, now: Start) -> str:
        """All that the order is made from, so that an earlier check is found without making it."""
        asked = self.request.model_dump(mode="json", exclude={"revision", "base", "fresh"})
        facts: list[object] = [
            asked,
            self.comparison.base,
            self.since and self.since.tree,
            now.tree,
        ]
        facts += [now.ignored, now.excludes, now.private, repr(self._project.settings_content)]
        facts += [os.environ.get("PATH"), os.environ.get("VIRTUAL_ENV"), default_sandbox()]
        return sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def _earlier(self, now: Start) -> str | None:
        database = self._host.database
        found = None if self.request.fresh else database.read(known.latest, self._key(now))
        if found is None:
            return None
        task = database.read(TaskRun.read, found[0])
        was = task.run.metadata["check"]["environment"]
        if not (was and is_repeatable(Receipt.model_validate(seal(database, task.run.id)))):
            return None
        return task.run.id if _environment(self._root, task.input.job) == was else None


def _environment(root: Path, job: TaskContext) -> str | None:
    """One fingerprint for all the gates. A hidden gate's files are in no key, so it has none."""
    site = job.gate_site
    for name in filter(None, (c.evaluator.command_ref for c in job.task.acceptance.criteria)):
        site = site_for(job.task.commands[name], site)
    return None if job.hidden else fingerprint(root, site)
