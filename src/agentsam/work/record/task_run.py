"""A stored task, read. No other module knows how its run's argument is laid out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentsam.contracts.errors import invalid
from agentsam.contracts.records import RunInfo
from agentsam.store import runs
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.work.built_in import TASK

if TYPE_CHECKING:
    from agentsam.contracts.graph import Node
    from agentsam.contracts.task import Task
    from agentsam.trees.snapshots import Start
    from agentsam.work.inputs import TaskInput


def is_task(run: RunInfo) -> bool:
    return run.workflow == TASK.name and run.kind == "run"


@dataclass(frozen=True)
class TaskRun:
    """Each part imports its type when it is asked for, since `input` loads most of the product."""

    run: RunInfo
    replica: str | None
    """The name under which the store holds its trees for other hosts, if it does."""
    _stored: dict[str, Any]

    @staticmethod
    def read(tx: Tx, run_id: str) -> TaskRun:
        run = queries.run_info(tx, run_id)
        if not is_task(run):
            raise invalid(
                f"Run {run.id} is a {run.workflow} run, and only a task has a result tree."
            )
        return TaskRun(run, runs.get(tx, run_id).cargo, queries.arguments(tx, run_id)[0])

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
