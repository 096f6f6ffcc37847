"""Step rows: how a step or wait is read, left waiting and settled."""

from typing import Any, NamedTuple
from uuid import uuid4

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import Reason
from agentsam.contracts.values import to_json
from agentsam.store import blobs, journal, runs
from agentsam.store.database import Tx, among
from agentsam.store.journal import JournalEntry
from agentsam.store.queueing import outbox


class StepRow(NamedTuple):
    name: str
    kind: str
    state: str
    attempt: int = 0
    settled_seq: int | None = None
    key: str | None = None
    value: str | None = None


_SELECT = f"SELECT {', '.join(StepRow._fields)} FROM steps WHERE run_id = ?"


def load_all(tx: Tx, run_id: str) -> list[StepRow]:
    return [StepRow._make(row) for row in tx.rows(_SELECT, run_id)]


def load_each(tx: Tx, run_ids: list[str]) -> dict[str, list[StepRow]]:
    found: dict[str, list[StepRow]] = {run_id: [] for run_id in run_ids}
    ids, parameters = among(run_ids)
    for run_id, *row in tx.rows(
        f"SELECT run_id, {', '.join(StepRow._fields)} FROM steps WHERE run_id IN {ids}", *parameters
    ):
        found[run_id].append(StepRow._make(row))
    return found


def find(tx: Tx, run_id: str, name: str) -> StepRow | None:
    row = tx.row(f"{_SELECT} AND name = ?", run_id, name)
    return StepRow._make(row) if row else None


def get(tx: Tx, run_id: str, name: str) -> StepRow:
    return StepRow._make(tx.rows(f"{_SELECT} AND name = ?", run_id, name)[0])


def leave_waiting(
    tx: Tx,
    run_id: str,
    name: str,
    kind: str,
    reason: Reason,
    *,
    wake_at: int | None = None,
    key: str | None = None,
    request: dict[str, Any] | None = None,
    attempt: int = 0,
) -> StepRow:
    """Each call is a new wait with a new id, also where it replaces one of the same name."""
    wait_id = f"{'appr' if kind == 'approval' else 'wait'}_{uuid4()}"
    packed = blobs.pack(tx, run_id, to_json(request, f"The request {name!r}")) if request else None
    forget(tx, run_id, name)
    tx.run(
        "INSERT INTO steps (run_id, name, kind, state, attempt, key, wait_id, reason, wake_at,"
        " created_at, request) VALUES (?, ?, ?, 'waiting', ?, ?, ?, ?, ?, ?, ?)",
        run_id,
        name,
        kind,
        attempt,
        key,
        wait_id,
        reason.value,
        wake_at,
        tx.now,
        packed,
    )
    if wake_at is not None:
        tx.topics.add("work")
        outbox.post(tx, run_id, wake_at)
    return StepRow(name, kind, "waiting", attempt, key=key)


def settle(
    tx: Tx, run_id: str, name: str, kind: str, outcome: str | AgentsamError, entry: JournalEntry
) -> StepRow:
    """Record a result (as JSON) or an error, for good, together with its journal entry."""
    state = "done"
    if isinstance(outcome, AgentsamError):
        state, outcome = "failed", to_json(outcome.to_wire() | {"step": name})
    seq = journal.append(tx, run_id, *entry, step=name)
    tx.run(
        "INSERT INTO steps (run_id, name, kind, state, settled_seq, created_at, value)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run_id, name) DO UPDATE SET"
        " state = excluded.state, settled_seq = excluded.settled_seq, value = excluded.value,"
        " wake_at = NULL",
        run_id,
        name,
        kind,
        state,
        seq,
        tx.now,
        blobs.pack(tx, run_id, outcome),
    )
    return StepRow(name, kind, state, settled_seq=seq, value=outcome)


def resolve(
    tx: Tx, run_id: str, name: str, kind: str, outcome: str | AgentsamError, entry: JournalEntry
) -> None:
    """Settle a wait from outside its run."""
    settle(tx, run_id, name, kind, outcome, entry)
    runs.wake(tx, run_id, name)


def forget(tx: Tx, run_id: str, name: str) -> None:
    tx.run("DELETE FROM steps WHERE run_id = ? AND name = ?", run_id, name)


def timeout_entry(error: AgentsamError) -> JournalEntry:
    return JournalEntry(f"timeout.{error.code}", error.message)
