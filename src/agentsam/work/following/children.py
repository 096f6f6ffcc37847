"""Tasks as children."""

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.records import Outcome
from agentsam.contracts.results import Receipt
from agentsam.engine.host import current_host
from agentsam.store.database import Database
from agentsam.work.following.inputs import Finished
from agentsam.work.record.sealing import seal
from agentsam.work.record.task_run import TaskRun


def finished(run_id: str, database: Database | None = None) -> Finished:
    """The task that the run stands for. In a step, the worker's own store is read."""
    database = database or current_host().database
    task = database.read(TaskRun.read, run_id)
    return Finished(order=task.input, receipt=Receipt.model_validate(seal(database, task.run.id)))


def passed_on(outcome: Outcome, join: str) -> AgentsamError:
    """The child's failure as our own. It names the join, so that a retry resumes the child."""
    assert outcome.error, "only a child that did not complete has failed"
    code = "child_failed" if outcome.error.code == "cancelled" else outcome.error.code
    details = {"childRunId": outcome.run_id}
    return AgentsamError(code, outcome.error.message, step=join, details=details)
