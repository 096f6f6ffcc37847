"""Tasks from Python. The types are those of a task file, with snake_case fields."""

from typing import Any

from agentsam.contracts.acceptance import (
    Acceptance,
    Command,
    Criterion,
    Evaluator,
    FeedbackPolicy,
    Reviewer,
    Rubric,
    RubricCriterion,
)
from agentsam.contracts.authored import dotted, parse_authored
from agentsam.contracts.checking import CheckRequest, CheckResult
from agentsam.contracts.documents import ContextRef, OutputContract
from agentsam.contracts.errors import invalid
from agentsam.contracts.graph import Action, Binding, Execution, Node, Plan, Wait, WorkBudget
from agentsam.contracts.requests import TaskRequest
from agentsam.contracts.results import Receipt
from agentsam.contracts.task import Environment, Task, TaskExecution
from agentsam.control.checking.running import check
from agentsam.control.local import LocalControl
from agentsam.control.wiring import with_built_ins
from agentsam.engine.app import App

__all__ = [
    "Acceptance",
    "Action",
    "Binding",
    "CheckResult",
    "Command",
    "ContextRef",
    "Criterion",
    "Environment",
    "Evaluator",
    "Execution",
    "FeedbackPolicy",
    "Node",
    "OutputContract",
    "Plan",
    "Receipt",
    "Reviewer",
    "Rubric",
    "RubricCriterion",
    "Task",
    "TaskExecution",
    "Wait",
    "WorkBudget",
    "check_change",
    "start_task",
    "task_receipt",
    "work_task",
]


def start_task(app: App, task: Task | str, **flags: Any) -> str:
    """Enqueue a task or an objective, and return the run's id.

    `flags` are those of `agentsam run start`: gates, allow_edit, keep_green, known_failures,
    max_revisions, approve, inputs, model, base_url, agent, agent_command and runtime. There are
    also issue, pr, base, from_run, attempts, attempt_agents and run_id, and folder, which is where
    the gates run.
    """
    # Read again as a file would be, so that a misspelt field is refused and not kept.
    given = {"objective": task} if isinstance(task, str) else {"task": _as_written(task)}
    request = parse_authored(TaskRequest, given | flags, dotted)
    return LocalControl(with_built_ins(app)).start(request)


def work_task(app: App, run_id: str, *, wait: bool = False) -> Receipt:
    """Work the task in this process until it ends or, unless `wait`, until it must wait."""
    LocalControl(with_built_ins(app)).attend(run_id, wait=wait, on_change=lambda: None)
    return task_receipt(app, run_id)


def task_receipt(app: App, run_id: str) -> Receipt:
    """A draft until the run has ended."""
    work = LocalControl(app).receipt(run_id)["work"]
    if work is None:
        raise invalid(f"Run {run_id} is not a task.")
    return Receipt.model_validate(work)


def check_change(app: App, revision: str | None = None, **flags: Any) -> CheckResult:
    """Judge a commit, or else the working tree, against its merge base. No agent is involved.

    `flags` are those of `agentsam check`: base, gates, keep_green, known_failures, allow_edit,
    runtime and fresh. There is also folder, which is where the gates run.
    """
    request = parse_authored(CheckRequest, {"revision": revision} | flags, dotted)
    return check(with_built_ins(app), request)


def _as_written(task: Task) -> dict[str, Any]:
    return task.model_dump(mode="json", exclude_unset=True)
