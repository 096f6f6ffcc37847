"""Messages for a broker, written in the transaction that makes a run due and sent afterwards."""

from collections.abc import Sequence
from typing import NamedTuple

from agentsam.store.database import Tx

SENDING_MS = 30_000  # after this, another process takes over from a sender that died


class Notice(NamedTuple):
    """All that a message says."""

    run_id: str
    due_at: int


class Unsent(NamedTuple):
    id: int
    notice: Notice
    delay_ms: int


def post(tx: Tx, run_id: str, due_at: int) -> None:
    if tx.policies.outbox:
        tx.run(
            "INSERT INTO outbox (run_id, due_at, send_at) VALUES (?, ?, ?)", run_id, due_at, tx.now
        )
        tx.posted = True


def has_unsent(tx: Tx) -> bool:
    return bool(tx.row("SELECT 1 FROM outbox WHERE send_at <= ? LIMIT 1", tx.now))


def take(tx: Tx, limit: int) -> list[Unsent]:
    """The oldest messages that nobody is sending."""
    rows = tx.rows(
        tx.skipping_locked(
            "SELECT id, run_id, due_at FROM outbox WHERE send_at <= ? ORDER BY send_at LIMIT ?"
        ),
        tx.now,
        limit,
    )
    taken = [Unsent(id, Notice(run_id, at), max(0, at - tx.now)) for id, run_id, at in rows]
    _send_at(tx, taken, tx.now + SENDING_MS)
    return taken


def give_back(tx: Tx, taken: Sequence[Unsent]) -> None:
    _send_at(tx, taken, tx.now)


def _send_at(tx: Tx, messages: Sequence[Unsent], time: int) -> None:
    for message in messages:
        tx.run("UPDATE outbox SET send_at = ? WHERE id = ?", time, message.id)


def remove(tx: Tx, sent: Sequence[Unsent]) -> None:
    for message in sent:
        tx.run("DELETE FROM outbox WHERE id = ?", message.id)


def review(tx: Tx, delivered: Sequence[Notice]) -> set[Notice]:
    """Those whose runs are due and unclaimed. One that came before its time is posted again."""
    due = set()
    for notice in set(delivered):
        if not _still_holds(tx, notice):
            continue
        if notice.due_at > tx.now:
            post(tx, *notice)
        else:
            due.add(notice)
    return due


def post_again(tx: Tx, dead: Sequence[Notice]) -> None:
    for notice in review(tx, dead):
        post(tx, *notice)


def _still_holds(tx: Tx, notice: Notice) -> bool:
    return bool(
        tx.row(
            "SELECT 1 FROM runs WHERE id = ? AND queued_at = ?"
            " UNION ALL SELECT 1 FROM steps WHERE run_id = ? AND wake_at = ?",
            *notice,
            *notice,
        )
    )
