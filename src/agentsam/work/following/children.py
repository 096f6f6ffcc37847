"""Tasks as children."""

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.records import Outcome
from agentsam.contracts.results import Receipt
from agentsam.engine.host import current_host
from agentsam.engine.run import Run
from agentsam.store.database import Database
from agentsam.work.following.inputs import Finished
from agentsam.work.record.ledger import enter_ending
from agentsam.work.record.sealing import seal
from agentsam.work.record.task_run import TaskRun


def finished(run_id: str, database: Database | None = None) -> Finished:
    """The task that the run stands for. In a step, the worker's own store is read."""
    database = database or current_host().database
    task = database.read(TaskRun.read, run_id)
    return Finished(input=task.input, receipt=Receipt.model_validate(seal(database, task.run.id)))


async def count_ending(run: Run, outcome: Outcome) -> None:
    """What a person asked for counts once in the feedback ledger, however many tasks it took."""

    def enter() -> None:
        database = current_host().database
        if database.read(TaskRun.find, outcome.run_id):  # attempts may end before any has begun
            database.write(enter_ending, run.id, finished(outcome.run_id).receipt.to_wire())

    await run.step(f"ending:{outcome.run_id}", enter, label="Note how it ended")


def passed_on(outcome: Outcome, join: str) -> AgentsamError:
    """The child's failure as our own. It names the join, so that a retry resumes the child."""
    assert outcome.error, "only a child that did not complete has failed"
    code = "child_failed" if outcome.error.code == "cancelled" else outcome.error.code
    limit = outcome.error.details if code == "budget_exhausted" else {}
    details = limit | {"childRunId": outcome.run_id}
    return AgentsamError(code, outcome.error.message, step=join, details=details)
