"""The control API on this machine's store. It takes ids or their prefixes, and returns JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from agentsam.contracts.approval import TreeApproval
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.policies import Budget, QueuePolicy
from agentsam.contracts.records import RunInfo
from agentsam.contracts.states import Status
from agentsam.control import deciding
from agentsam.control.api import Wire
from agentsam.control.starting.replication import replica_of
from agentsam.engine.app import App, host_of
from agentsam.engine.foreground import PATIENCE_MS, Foreground
from agentsam.store import runs
from agentsam.store.database import Tx
from agentsam.store.endings import ATTACHED
from agentsam.store.reading import queries
from agentsam.system.project import Project
from agentsam.system.user import user_name
from agentsam.work.following import reading
from agentsam.work.record.task_run import TaskRun, is_task

if TYPE_CHECKING:
    from agentsam.contracts.requests import TaskRequest
    from agentsam.control.ledger import LocalLedger
    from agentsam.runtimes.replication.replica import Replica
    from agentsam.system.authored_files import AuthoredFile
    from agentsam.trees.snapshots import Start


class LocalControl:
    """The work layer is imported only where it is needed, since that costs most of a start-up."""

    url = None

    def __init__(self, app: App) -> None:
        self.app = app
        self._host = host_of(app)

    @property
    def project(self) -> Project:
        return self._host.project

    @property
    def ledger(self) -> LocalLedger:
        from agentsam.control.ledger import LocalLedger

        return LocalLedger(self.app)

    def ping(self) -> None:
        self._host.database.ping()

    def exists(self, run_id: str) -> bool:
        """By its whole id."""
        return self._host.database.read(runs.find, run_id) is not None

    def queue_policy(self, queue: str) -> QueuePolicy:
        return self._host.database.policies.queue(queue)

    def start(self, request: TaskRequest, file: AuthoredFile | None = None) -> str:
        from agentsam.control.starting.tasks import start_task

        return start_task(self.app, request, file)

    def preview(self, request: TaskRequest, file: AuthoredFile | None = None) -> Wire:
        from agentsam.control.starting.tasks import preview

        return preview(self._host.project, request, file)

    def attend(self, run_id: str, *, wait: bool, on_change: Callable[[], None]) -> None:
        run_id = self.resolve(run_id)
        Foreground(self.app, run_id).work(None if wait else PATIENCE_MS, on_change)
        self._bring_branch_home(run_id)

    def resolve(self, prefix: str) -> str:
        return self._host.database.read(queries.resolve_id, prefix)

    def get(self, run_id: str) -> Wire:
        """`agentsam.run.v1`, with its tree's open waits, and whether it will move by itself."""
        return self._host.database.read(_standing, self.resolve(run_id))

    def runs(
        self,
        statuses: Sequence[str] = (),
        workflow: str | None = None,
        before: str | None = None,
        limit: int = 50,
        text: str | None = None,
        needs_person: bool = False,
    ) -> list[Wire]:
        page = before and self.resolve(before), limit
        wanted = statuses, workflow, *page, text, needs_person
        found = self._host.database.read(queries.list_runs, *wanted)
        return [run.to_wire() for run in found]

    def tree(self, run_id: str) -> Wire:
        nodes: dict[str | None, Wire] = {}
        for run in self.app.tree(self.resolve(run_id)):
            parent = nodes.get(run.parent_id)
            if parent is None or run.kind != "cleanup":
                depth = parent["depth"] + 1 if parent else 0
                nodes[run.id] = run.to_wire() | {"depth": depth, "children": []}
                if parent:
                    parent["children"].append(nodes[run.id])
        return next(iter(nodes.values()))

    def events(self, run_id: str, after: int = -1, limit: int | None = None) -> list[Wire]:
        found = self.app.events(self.resolve(run_id), after=after, limit=limit)
        return [event.to_wire() for event in found]

    def follow(self, run_id: str, after: int = -1) -> Iterator[list[Wire]]:
        """The run's new events whenever anything may have moved, until it has ended.

        A list is empty where only a descendant moved, or nothing did.
        """
        run_id = self.resolve(run_id)
        for _ in self._host.changes():
            has_ended = self.app.get(run_id).terminal
            batch = self.events(run_id, after)
            after = batch[-1]["seq"] if batch else after
            yield batch
            if has_ended:
                return

    def artifacts(self, run_id: str) -> list[Wire]:
        """Those of the run and its descendants."""
        members = self.app.tree(self.resolve(run_id))
        return [item.to_wire() for member in members for item in self.app.artifacts(member.id)]

    def artifact(self, run_id: str, name: str) -> bytes:
        owners = [item["runId"] for item in self.artifacts(run_id) if item["name"] == name]
        return self.app.artifact(owners[0] if owners else self.resolve(run_id), name)

    def state(self, run_id: str) -> Wire | None:
        """`agentsam.run-state.v1`, or None for a run that is not a task."""
        if not (task := self._host.database.read(TaskRun.find, self.resolve(run_id))):
            return None
        from agentsam.work.record.history import TaskHistory

        return self._host.database.read(TaskHistory, task.run.id).state().to_wire()

    def receipt(self, run_id: str) -> Wire:
        run, *_ = members = self.app.tree(self.resolve(run_id))
        database, work = self._host.database, None
        if task := database.read(TaskRun.find, run.id):
            from agentsam.work.record.sealing import seal

            work = seal(database, task.run.id)
        retrievals = [
            event.data["receipt"]
            for member in members
            for event in self.app.events(member.id)
            if event.type == "knowledge.retrieved"
        ]
        return self.app.receipt(run.id) | {
            "retrievals": retrievals,
            "work": work,
            "attempts": database.read(reading.attempts, run.id),
            "pullRequest": database.read(reading.pull_request, run.id),
        }

    def knowledge_receipt(self, run_id: str) -> Wire:
        from agentsam.control import knowledge

        return knowledge.receipt(self.app, run_id)

    def approve(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        by: str | None = None,
        note: str | None = None,
        tree: str | None = None,
    ) -> bool:
        run_id, by = self.resolve(run_id), by or user_name()
        if tree is not None:
            wait = self._host.database.read(deciding.approval_of_tree, run_id, wait, tree)
        elif wait is None:
            wait = self._host.database.read(deciding.approval_in_view, run_id, by)
        return self.app.approve(run_id, wait, by=by, note=note)

    def reject(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        by: str | None = None,
        note: str | None = None,
        final: bool = False,
        tree: str | None = None,
    ) -> bool:
        """A note asks for a revision, unless the rejection is `final`."""
        run_id, said = self.resolve(run_id), (note or "").strip() or None
        if tree is not None:
            wait = self._host.database.read(deciding.approval_of_tree, run_id, wait, tree)
        details = {"verdict": "fail" if final or not said else "revise"}
        return self.app.reject(run_id, wait, by=by or user_name(), note=said, details=details)

    def answer(
        self, run_id: str, value: Any, wait: str | None = None, by: str | None = None
    ) -> None:
        self.app.answer(self.resolve(run_id), value, wait, by=by or user_name())

    def signal(
        self, run_id: str, key: str, payload: Any = None, dedupe_key: str | None = None
    ) -> bool:
        """To the runs of the tree that wait for the key, or else to the run itself."""
        run = self.get(run_id)
        waiting = [wait["runId"] for wait in run["waits"] if wait["request"].get("event") == key]
        sent = [
            self.app.signal(target, key, payload, dedupe_key=dedupe_key)
            for target in dict.fromkeys(waiting or [run["id"]])
        ]
        return any(sent)

    def cancel(self, run_id: str) -> Wire:
        accepted = self.app.cancel(self.resolve(run_id))
        return self.get(run_id) | {"cancelAccepted": accepted}

    def retry(
        self,
        run_id: str,
        budget: Budget | None = None,
        *,
        note: str | None = None,
        revisions: int | None = None,
        by: str | None = None,
    ) -> str:
        from agentsam.control.retrying import retry

        run_id, said = self.resolve(run_id), (note or "").strip() or None
        if self._host.database.read(TaskRun.find, run_id):
            self._task(run_id)
        return self._host.database.write(retry, run_id, budget, said, revisions, by or user_name())

    def rebase(self, run_id: str, onto: str | None = None) -> str:
        from agentsam.control.starting.results import rebase

        return rebase(self._host, self.resolve(run_id), onto)

    def pull_request(self, run_id: str, base: str | None = None) -> str:
        from agentsam.control.starting.results import pull_request

        return pull_request(self._host, self.resolve(run_id), base)

    def clean(
        self, run_ids: Sequence[str] = (), older_than: str = "14d", dry_run: bool = True
    ) -> list[Wire]:
        from agentsam.control.cleaning import clean

        return clean(self._host, list(map(self.resolve, run_ids)), older_than, dry_run)

    def diff(self, run_id: str, revision: int | None = None) -> Wire:
        """From the starting tree to the one that awaits approval, or else to the latest."""
        from agentsam.trees.snapshots import Snapshots

        run, start, keep = self._task(run_id)
        old, new = start.tree, self._latest_tree(run) or start.tree
        if revision is not None:
            judged = {
                event.data["revision"]: event.data["tree"]
                for event in self.app.events(run.id)
                if event.type == "acceptance.evaluated"
            }
            if revision not in judged:
                raise invalid(f"Run {run.id} has no revision {revision}.")
            new = judged[revision]
        snapshots = Snapshots(self._host.project, keep)
        return {
            "runId": run.id,
            "startTree": old,
            "tree": new,
            "changes": [vars(change) for change in snapshots.changes(old, new)],
            "patch": snapshots.diff(old, new).decode(errors="surrogateescape"),
        }

    def apply(self, run_id: str, unaccepted: bool = False, unchecked: bool = False) -> Wire:
        from agentsam.control.applying import local_check, start_to_apply
        from agentsam.trees.applying import apply
        from agentsam.work.following.children import finished

        run, start = self._accepted(run_id, unaccepted)
        self._bring_branch_home(run.id)
        project, done = self._host.project, finished(run.id, self._host.database)
        is_checked = run.status == Status.COMPLETED and not unchecked
        check = local_check(self.app, done) if is_checked else None
        tree = self._latest_tree(run) or start.tree
        changes = apply(project, start_to_apply(project, done.input), tree, check)
        return {
            "runId": run.id,
            "changes": [vars(change) for change in changes],
            "checked": bool(check and check.has_run),
        }

    def files(self, run_id: str, unaccepted: bool = False) -> Wire:
        """What `apply` would merge and check, for a working tree on another machine."""
        from agentsam.control.applying import portable_gates
        from agentsam.control.changes import export_files
        from agentsam.work.following.children import finished

        run, start = self._accepted(run_id, unaccepted)
        tree, done = self._latest_tree(run) or start.tree, finished(run.id, self._host.database)
        files = export_files(self._host.project, done.input.first_start.tree, tree)
        gates = portable_gates(done) if run.status == Status.COMPLETED else []
        return {"runId": run.id, "files": files, "gates": gates}

    def verify(self, run_id: str, rerun: bool = False) -> Wire:
        from agentsam.work.record.verify import verify

        run, project = self._task(run_id)[0], self._host.project
        if replica := self._replica(run.id):
            project = replica.as_published(self.receipt(run.id)["work"]["result"]["branch"])
        return verify(project, self._host.database, run.id, rerun)

    def _bring_branch_home(self, run_id: str) -> None:
        """Another host may have made it. Only a call that is there to change things does this."""
        if self.app.get(run_id).status == Status.COMPLETED and (replica := self._replica(run_id)):
            replica.bring_branch_home()

    def _replica(self, run_id: str) -> Replica | None:
        return replica_of(self._host, self._host.database.read(runs.get, run_id).replica)

    def _task(self, run_id: str) -> tuple[RunInfo, Start, str]:
        task = self._host.database.read(TaskRun.read, self.resolve(run_id))
        if replica := replica_of(self._host, task.replica):
            replica.bring_trees(self._host.project)
        from agentsam.trees.objects import Objects

        if task.run.terminal and not Objects(self._host.project, task.keep).kept():
            problem = f"The snapshots of run {task.run.id} have been removed."
            raise AgentsamError("tree_not_found", problem)
        return task.run, task.start, task.keep

    def _accepted(self, run_id: str, unaccepted: bool) -> tuple[RunInfo, Start]:
        run, start, _ = self._task(run_id)
        if run.status != Status.COMPLETED and not unaccepted:
            raise AgentsamError(
                "conflict",
                f"Run {run.id} is {run.status}, not accepted; --unaccepted applies it anyway.",
            )
        return run, start

    def _latest_tree(self, run: RunInfo) -> str | None:
        members = self._host.database.read(queries.own_tree, run.id)
        actions = (TreeApproval.of(wait.request) for member in members for wait in member.waits)
        asked = [action.tree for action in actions if action]
        tree: str | None = asked[0] if asked else self.receipt(run.id)["work"]["result"]["tree"]
        return tree


def _standing(tx: Tx, run_id: str) -> Wire:
    run, *_ = members = queries.tree(tx, run_id)
    owners = {run.id: run.id}  # a task or an attached child has a diff and a receipt of its own
    for member in members[1:]:
        is_own = member.relationship != ATTACHED and not is_task(member)
        owners[member.id] = owners[str(member.parent_id)] if is_own else member.id
    waits = [
        wait.to_wire() | {"runId": member.id, "ownerRunId": owners[member.id]}
        for member in members
        for wait in member.waits
        if member.kind == "run" and wait.kind != "join"
    ]
    return run.to_wire() | {
        "waits": waits,
        "active": not run.terminal and queries.is_active(tx, run.id, PATIENCE_MS),
        "unattended": not run.terminal and queries.is_unattended(tx, run.id),
    }
