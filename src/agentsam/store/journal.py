"""The append-only journal of each run, and the artifacts that it announces."""

from typing import Any, NamedTuple

from agentsam.contracts.records import Artifact, Event
from agentsam.contracts.values import to_json
from agentsam.store import blobs
from agentsam.store.database import Tx, among

NEXT_SEQ = "SELECT coalesce(max(seq) + 1, 0) FROM events WHERE run_id = ?"


class JournalEntry(NamedTuple):
    """An event that is yet to be appended."""

    type: str
    label: str = ""
    data: dict[str, Any] | None = None


class Attachment(NamedTuple):
    name: str
    content: bytes
    media_type: str


def append(
    tx: Tx,
    run_id: str,
    type: str,
    label: str = "",
    data: dict[str, Any] | None = None,
    *,
    step: str | None = None,
    status: str | None = None,
) -> int:
    """The caller holds the run's tree lock, which keeps `seq` free of gaps and repeats."""
    tx.topics.add("journal")
    seq = tx.next_seqs.get(run_id) or next_seq(tx, run_id)
    packed = blobs.pack(tx, run_id, to_json(data, f"The event {type}")) if data else None
    tx.add_event(run_id, seq, type, _storable(label), step, status, tx.now, packed)
    tx.next_seqs[run_id] = seq + 1
    tx.appended.append((run_id, seq, type, label, step, status, data or {}, tx.now))
    return seq


def next_seq(tx: Tx, run_id: str) -> int:
    if run_id in tx.next_seqs:
        return tx.next_seqs[run_id]
    seq: int = tx.value(NEXT_SEQ, run_id)
    return seq


def look_ahead(tx: Tx, run_ids: list[str]) -> None:
    """Finds where the journals of several locked runs go on, in one query."""
    ids, parameters = among(run_ids)
    last = "SELECT max(seq) FROM events WHERE run_id = runs.id"
    for run_id, seq in tx.rows(f"SELECT id, ({last}) FROM runs WHERE id IN {ids}", *parameters):
        tx.next_seqs[run_id] = seq + 1


def _storable(label: str) -> str:
    """No database takes a lone surrogate, and PostgreSQL takes no NUL."""
    if label.isprintable():
        return label[:1000]
    return label[:1000].replace("\0", "").encode(errors="replace").decode()


def attach(tx: Tx, run_id: str, attachment: Attachment, step: str | None = None) -> None:
    digest = store_artifact(tx, run_id, attachment)
    append(tx, run_id, "artifact.created", attachment.name, {"sha256": digest}, step=step)


def store_artifact(tx: Tx, run_id: str, attachment: Attachment) -> str:
    name, content, media_type = attachment
    digest = blobs.put(tx, run_id, content)
    tx.run(
        "INSERT INTO artifacts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run_id, name) DO UPDATE SET"
        " media_type = excluded.media_type, size = excluded.size, hash = excluded.hash",
        run_id,
        name,
        media_type,
        len(content),
        digest,
        tx.now,
    )
    return digest


def events(tx: Tx, run_id: str, after: int = -1, limit: int | None = None) -> list[Event]:
    parent_id = tx.value("SELECT parent_id FROM runs WHERE id = ?", run_id)
    rows = tx.rows(
        "SELECT seq, type, label, step, status, data, created_at FROM events"
        " WHERE run_id = ? AND seq > ? ORDER BY seq LIMIT ?",
        run_id,
        after,
        2**31 if limit is None else limit,
    )
    return [
        Event(run_id, seq, type, label, step, status, blobs.load(tx, data) or {}, at, parent_id)
        for seq, type, label, step, status, data, at in rows
    ]


def artifacts(tx: Tx, run_id: str) -> list[Artifact]:
    rows = tx.rows("SELECT * FROM artifacts WHERE run_id = ? ORDER BY created_at, name", run_id)
    return [Artifact(*row) for row in rows]


def artifact_content(tx: Tx, run_id: str, name: str) -> bytes | None:
    digest = tx.value("SELECT hash FROM artifacts WHERE run_id = ? AND name = ?", run_id, name)
    return blobs.get(tx, digest) if digest else None
