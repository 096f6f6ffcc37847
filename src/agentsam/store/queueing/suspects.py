"""Finding which run kills its worker, so that no other is given up on.

A worker's death counts against every run that it held, until each records a step.

- Once is usually the machine's doing, and changes nothing.
- After twice a run is a suspect, and a worker holds only one suspect.
- A run's last try is made alone. The worker that claims it claims nothing more, and begins it when
  its other runs have left. Only a death from then on is final.
"""

from collections.abc import Iterable

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.limits import MAX_CRASHES
from agentsam.contracts.states import Status
from agentsam.store import endings, journal, runs
from agentsam.store.database import Tx
from agentsam.store.runs import RunRow

APART_AFTER = 2
ALONE_AFTER = MAX_CRASHES - 1
_ALONE = MAX_CRASHES  # the last crash is counted in advance, as the last try begins


class Suspects:
    """For one round of claims by a worker, given the crashes of the runs that it holds."""

    def __init__(self, crashes: Iterable[int]) -> None:
        self._most = max(crashes, default=0)

    @property
    def has_last_try(self) -> bool:
        return self._most >= ALONE_AFTER

    def admits(self, run: RunRow) -> bool:
        return not self.has_last_try and min(self._most, run.crashes) < APART_AFTER

    def add(self, run: RunRow) -> None:
        self._most = max(self._most, run.crashes)

    def condition(self) -> str:
        return f" AND crashes < {APART_AFTER}" if self._most >= APART_AFTER else ""


def begin_last_try(tx: Tx, run_id: str) -> bool:
    """Its worker holds nothing else. False if this must be asked again."""
    if not tx.try_lock_tree(run_id):
        return False
    tx.run("UPDATE runs SET crashes = ? WHERE id = ? AND crashes = ?", _ALONE, run_id, ALONE_AFTER)
    return True


def reclaim(tx: Tx, run_id: str) -> None:
    """Take a run from a worker whose lease has lapsed."""
    run = runs.locked(tx, run_id)
    owner = tx.value(
        "SELECT lease_owner FROM runs WHERE id = ? AND lease_expires_at <= ?", run.id, tx.now
    )
    if owner is None:
        return
    journal.append(tx, run.id, "timeout.lease_timeout", f"Worker {owner} stopped answering.")
    if run.crashes >= _ALONE:
        message = (
            f"The run lost its worker {MAX_CRASHES} times in a row without recording a step,"
            " the last time with no other run beside it."
        )
        error = AgentsamError("process_crashed", message)
        endings.end(tx, run, Status.FAILED, error, dead_letter=True)
    else:
        requeue(tx, run, run.crashes + 1)


def requeue(tx: Tx, run: RunRow, crashes: int) -> None:
    tx.run("UPDATE runs SET crashes = ? WHERE id = ?", min(crashes, ALONE_AFTER), run.id)
    runs.move(tx, run, Status.QUEUED)
    journal.append(tx, run.id, "run.queued", run.queue, status=Status.QUEUED)
