"""Before a result meets a working tree that has changed, the gates run on the two together."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

from agentsam.contracts.acceptance import Acceptance, Criterion, Evaluator
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.results import Receipt
from agentsam.contracts.task import Environment, Task
from agentsam.control.api import Wire
from agentsam.control.starting.results import pinned
from agentsam.control.wiring import with_built_ins
from agentsam.engine.app import App, host_of
from agentsam.engine.foreground import Foreground
from agentsam.store import children, runs
from agentsam.system.project import Project
from agentsam.trees.applying import Merged
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.work.built_in import TASK
from agentsam.work.compile.compiler import compile_task
from agentsam.work.compile.preparing import prepare
from agentsam.work.compile.settings import task_settings
from agentsam.work.following.carrying import (
    Footing,
    carried,
    standing_criteria,
    start_at,
    under_keep,
)
from agentsam.work.following.children import finished
from agentsam.work.following.inputs import Finished
from agentsam.work.inputs import TaskInput


def start_to_apply(project: Project, task_input: TaskInput) -> Start:
    """A follow-up brings the work before it along, unless the working tree has that already."""
    site, first = task_input.job.gate_site, task_input.first_start
    if first == site.start:
        return first
    now = start_at(project, task_input, None).tree
    merge = Snapshots(project, site.keep).merge(first.tree, now, site.start.tree)
    return site.start if merge.tree == now and not merge.conflicts else first


@dataclass
class MergeCheck:
    """The `check` of an apply. It is a run of its own, with no agent, that delivers nothing."""

    project: Project
    app: App | None
    """None for a server's run. Its check is kept nowhere, since this clone has no runs."""
    accepted: Receipt
    task: Callable[[str], TaskInput]
    """The accepted task's criteria on the working tree, which is kept under the given name."""
    has_run: bool = False

    def __call__(self, merged: Merged) -> None:
        if not merged.changes or merged.tree == self.accepted.result.tree:
            return
        run_id = runs.new_run_id()
        snapshots = Snapshots(self.project, run_id)
        try:
            task_input = self.task(run_id)
            paths = [change.path for change in merged.changes]
            tree = _without_private(snapshots, task_input.job.gate_site.start, merged)
            task_input = _gates_only(task_input, tree, paths, self.accepted)
            if task_input.root.criteria and tree != self.accepted.result.tree:
                self._judge(run_id, task_input)
        finally:
            if not (self.has_run and self.app):
                snapshots.release()

    def _judge(self, run_id: str, task_input: TaskInput) -> None:
        self.has_run = True
        with ExitStack() as stack:
            app = self.app
            if app is None:
                folder = stack.enter_context(TemporaryDirectory(prefix="agentsam-"))
                app = with_built_ins(App(f"sqlite:///{folder}/runs.db", project=self.project.root))
                stack.callback(app.close)
            problem = _problem(_work(app, run_id, task_input))
        if problem:
            details = f" Run {run_id} has the details." if self.app else ""
            raise AgentsamError(
                "conflict",
                f"Nothing was applied: the change merges with your working tree, but then {problem}"
                f"{details} Commit your work and have it mended with `agentsam run rebase"
                f" {self.accepted.run_id}`, or give --unchecked.",
            )


def _without_private(snapshots: Snapshots, now: Start, merged: Merged) -> str:
    """The merge holds private files and private edits, which no gate or run may see."""
    paths = {change.path for change in merged.changes}
    tree = snapshots.overlay(now.tree, merged.tree, paths.difference(now.private))
    if private := paths.intersection(now.private):
        public = snapshots.merge(merged.base, now.tree, merged.theirs).tree
        return snapshots.overlay(tree, public, private)
    return tree


def _work(app: App, run_id: str, task_input: TaskInput) -> Receipt:
    host = host_of(app)
    new = runs.NewRun(
        run_id,
        TASK.name,
        TASK.encode_arguments([task_input]),
        str(TASK.queue),
        name="check before applying",  # which keeps it from being `last`, and out of the ledger
        metadata={"objective": f"Check before applying: {task_input.job.task.objective}"[:500]},
    )
    host.database.write(pinned(host, children.start), new)
    try:
        Foreground(app, run_id).work(None)
    finally:
        app.cancel(run_id)  # if the user has interrupted it
    return finished(run_id, host.database).receipt


def local_check(app: App, done: Finished) -> MergeCheck:
    project = host_of(app).project

    def task(keep: str) -> TaskInput:
        own = under_keep(project, done, keep)
        now = start_at(project, own.input, None)
        return carried(own, Footing(now, now.tree))

    return MergeCheck(project, app, done.receipt, task)


def portable_gates(done: Finished) -> list[Wire]:
    """For a working tree on another machine. Hidden gates stay here, and no privilege travels."""
    criteria, commands = standing_criteria(done).criteria, done.input.job.task.commands
    names = dict.fromkeys(c.evaluator.command_ref for c in criteria if c.required)
    return [
        commands[name].model_dump(mode="json", include={"run", "folder", "timeout", "report"})
        for name in names
        if name and not commands[name].hidden
    ]


def remote_check(project: Project, accepted: Receipt, gates: list[Wire]) -> MergeCheck:
    """The server's gates run here, under this clone's settings."""

    def task(keep: str) -> TaskInput:
        settings = task_settings(project)
        commands = {f"gate-{number}": gate for number, gate in enumerate(gates, 1)}
        criteria = [
            Criterion(id=name, evaluator=Evaluator(type="command", command_ref=name))
            for name in commands
        ]
        wanted = Task.model_validate(
            {
                "objective": accepted.objective,
                "commands": commands,
                "acceptance": Acceptance(criteria=criteria),
                "environment": {name: getattr(settings, name) for name in Environment.model_fields},
            }
        )
        root = compile_task(wanted).nodes[0].model_copy(update={"strategy": "review"})
        return prepare(project, keep, wanted, root, None, settings.runtime)

    return MergeCheck(project, None, accepted, task)


def _gates_only(task_input: TaskInput, tree: str, paths: list[str], accepted: Receipt) -> TaskInput:
    """The change itself has been accepted, so nothing about it is asked again."""
    job = task_input.job
    known = [*job.task.acceptance.known_failures]
    known += accepted.proof.old_failures if accepted.proof else []
    criteria = [c for c in task_input.root.criteria if c.required and c.evaluator.command_ref]
    acceptance = Acceptance(criteria=criteria, known_failures=known)
    feedback = job.task.feedback.model_copy(update={"reviewers": [], "max_revisions": 0})
    policy = {"acceptance": acceptance, "feedback": feedback}
    allowed = [*job.rules.allow_edit, *(f"/{path}" for path in paths)]
    job = job.model_copy(
        update={
            "task": job.task.model_copy(update=policy),
            "rules": replace(job.rules, allow_edit=allowed),
            "agent": None,
            "accepting": "",  # no node, so no witness is looked for
            "unattended": True,
        }
    )
    root = task_input.root.model_copy(update=policy | {"nodes": [], "metadata": {}})
    return task_input.model_copy(
        update={"job": job, "root": root, "first_tree": tree, "trial": True}
    )


def _problem(receipt: Receipt) -> str | None:
    failed = next((c for c in receipt.criteria if c.type == "command" and c.status != "pass"), None)
    if failed is None:
        return None
    if failed.status == "unevaluated":
        return f"its gates cannot run. {receipt.stop_message}"
    findings = [f.message for f in receipt.open_findings if f.criterion == failed.id]
    return f"a gate fails: {' '.join(findings[:3]) or failed.summary}"
