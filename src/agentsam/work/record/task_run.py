"""A stored task, read. No other module knows how its run's argument is laid out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentsam.contracts.errors import invalid
from agentsam.contracts.records import RunInfo
from agentsam.store import journal, runs
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.work.built_in import ATTEMPTS, PULL_REQUEST, TASK
from agentsam.work.record import events

if TYPE_CHECKING:
    from agentsam.contracts.graph import Node
    from agentsam.contracts.task import Task
    from agentsam.trees.snapshots import Start
    from agentsam.work.inputs import TaskInput


def is_task(run: RunInfo) -> bool:
    return run.workflow == TASK.name and run.kind == "run"


def has_task(run: RunInfo) -> bool:
    """Whether it is a task, or is made of tasks and stands for one of them."""
    return run.workflow in (TASK.name, ATTEMPTS.name, PULL_REQUEST.name) and run.kind == "run"


def _stands_for(tx: Tx, run: RunInfo) -> RunInfo | None:
    """The chosen attempt, or a pull request's latest task that has not failed."""
    if is_task(run):
        return run
    below = [queries.run_info(tx, row.id) for row in runs.children(tx, run.id)]
    tasks = [child for child in below if has_task(child)]
    if run.workflow == ATTEMPTS.name:
        choices = [e.data for e in journal.events(tx, run.id) if e.type == events.CHOSEN]
        names = events.DECISION_TASK, f"attempt{choices[-1]['chosen'] if choices else 1}"
        tasks = [task for name in names for task in tasks if task.name == name][:1]
    elif runs.find(tx, source := str(run.metadata.get("follows"))):
        tasks.insert(0, queries.run_info(tx, source))
    standing = [task for task in tasks if task.error is None]
    latest = tasks if run.error and run.error.details.get("childRunId") else standing or tasks
    return _stands_for(tx, latest[-1]) if latest else None


@dataclass(frozen=True)
class TaskRun:
    """Each part imports its type when it is asked for, since `input` loads most of the product."""

    run: RunInfo
    replica: str | None
    """The name under which the store holds its trees for other hosts, if it does."""
    _stored: dict[str, Any]

    @staticmethod
    def find(tx: Tx, run_id: str) -> TaskRun | None:
        """The task that the run is, or stands for."""
        run = queries.run_info(tx, run_id)
        if task := has_task(run) and _stands_for(tx, run):
            return TaskRun(task, runs.get(tx, task.id).replica, queries.arguments(tx, task.id)[0])
        return None

    @staticmethod
    def read(tx: Tx, run_id: str) -> TaskRun:
        if task := TaskRun.find(tx, run_id):
            return task
        run = queries.run_info(tx, run_id)
        if has_task(run):
            raise invalid(f"Run {run.id} has not begun its task, so it has no result tree yet.")
        raise invalid(f"Run {run.id} is a {run.workflow} run, and only a task has a result tree.")

    @property
    def input(self) -> TaskInput:
        from agentsam.work.inputs import TaskInput

        return TaskInput.model_validate(self._stored)

    @property
    def task(self) -> Task:
        from agentsam.contracts.task import Task

        return Task.model_validate(self._stored["job"]["task"])

    @property
    def root(self) -> Node:
        from agentsam.contracts.graph import Node

        return Node.model_validate(self._stored["root"])

    @property
    def start(self) -> Start:
        from pydantic import TypeAdapter

        from agentsam.trees.snapshots import Start

        return TypeAdapter(Start).validate_python(self._stored["job"]["gate_site"]["start"])

    @property
    def keep(self) -> str:
        """The name under which its snapshots are kept."""
        return str(self._stored["job"]["gate_site"]["keep"])

    @property
    def draft(self) -> dict[str, Any]:
        """The receipt before anything ran, as JSON, for the journal to be folded into."""
        return dict(self._stored["draft"])

    @property
    def agent(self) -> str | None:
        described: str | None = self.draft.get("agent")
        return described
