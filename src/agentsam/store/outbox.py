"""Messages for a broker, written in the transaction that makes a run due and sent afterwards."""

from collections.abc import Sequence

from agentsam.store.database import Tx

_SENDING_MS = 30_000  # after this, another process takes over from a sender that died


def post(tx: Tx, run_id: str, due_at: int) -> None:
    if tx.policies.outbox:
        tx.run(
            "INSERT INTO outbox (run_id, due_at, send_at) VALUES (?, ?, ?)", run_id, due_at, tx.now
        )
        tx.posted = True


def take(tx: Tx, limit: int) -> list[tuple[int, str, int]]:
    """The id, run and delay in milliseconds of the oldest messages that nobody is sending."""
    unsent = tx.skipping_locked("SELECT id FROM outbox WHERE send_at <= ? ORDER BY send_at LIMIT ?")
    taken = []
    for message_id in tx.column(unsent, tx.now, limit):
        ((run_id, due_at),) = tx.rows(
            "UPDATE outbox SET send_at = ? WHERE id = ? RETURNING run_id, due_at",
            *(tx.now + _SENDING_MS, message_id),
        )
        taken.append((message_id, run_id, max(0, due_at - tx.now)))
    return taken


def remove(tx: Tx, message_ids: Sequence[int]) -> None:
    for message_id in message_ids:
        tx.run("DELETE FROM outbox WHERE id = ?", message_id)


def give_back(tx: Tx, message_ids: Sequence[int]) -> None:
    for message_id in message_ids:
        tx.run("UPDATE outbox SET send_at = ? WHERE id = ?", tx.now, message_id)


def due_in(tx: Tx, run_id: str) -> int | None:
    """Milliseconds until the run needs a worker, or None if nothing says that it will."""
    times = tx.rows(
        "SELECT (SELECT queued_at FROM runs WHERE id = ?),"
        " (SELECT min(wake_at) FROM steps WHERE run_id = ?)",
        *(run_id, run_id),
    )[0]
    return min((max(0, time - tx.now) for time in times if time is not None), default=None)
