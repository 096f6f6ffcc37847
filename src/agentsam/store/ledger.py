"""The feedback ledger's tables. No row is changed, and only `prune` removes one."""

import json
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any

from agentsam.contracts.values import to_json
from agentsam.store.database import Tx, placeholders

Entry = dict[str, Any]


def append(tx: Tx, entry: Entry) -> Entry:
    """Repeating an `id` returns the earlier entry."""
    tx.run(
        "INSERT INTO ledger (id, kind, run_id, created_at, entry) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        entry["id"],
        entry["kind"],
        entry.get("runId"),
        tx.now,
        to_json(entry, "The entry"),
    )
    return _select(tx, "id = ?", entry["id"])[0]


def entries(
    tx: Tx,
    run_id: str | None = None,
    kinds: Sequence[str] = (),
    since: int = 0,
    before: int | None = None,
    limit: int | None = None,
) -> list[Entry]:
    """Newest first. `since` is a time, and `before` a serial."""
    conditions = "created_at >= ? AND serial < ?"
    parameters: list[Any] = [since, 2**62 if before is None else before]
    if run_id:
        conditions += " AND run_id = ?"
        parameters.append(run_id)
    if kinds:
        conditions += f" AND kind IN ({placeholders(kinds)})"
        parameters += kinds
    rest = f"{conditions} ORDER BY serial DESC LIMIT ?"
    return _select(tx, rest, *parameters, 2**31 if limit is None else limit)


def _select(tx: Tx, rest: str, *parameters: Any) -> list[Entry]:
    rows = tx.rows(f"SELECT serial, created_at, entry FROM ledger WHERE {rest}", *parameters)
    return [json.loads(entry) | {"serial": serial, "createdAt": at} for serial, at, entry in rows]


def keep_file(tx: Tx, content: bytes) -> str:
    digest = sha256(content).hexdigest()
    tx.lock("ledger files")  # or pruning could take it from under the new entry
    tx.run("INSERT INTO ledger_files VALUES (?, ?) ON CONFLICT DO NOTHING", digest, content)
    return digest


def prune(tx: Tx, age_ms: int) -> int:
    """Deletes the entries of that age, and the files that only they had. Returns how many."""
    tx.lock("ledger files")
    gone = tx.column("DELETE FROM ledger WHERE created_at <= ? RETURNING entry", tx.now - age_ms)
    if files := _files_of(map(json.loads, gone)):
        for digest in files - _files_of(entries(tx)):
            tx.run("DELETE FROM ledger_files WHERE hash = ?", digest)
    return len(gone)


def _files_of(found: Iterable[Entry]) -> set[str]:
    return {file["sha256"] for entry in found for file in entry["attachments"]}


def file(tx: Tx, prefix: str) -> bytes | None:
    query = "SELECT content FROM ledger_files WHERE hash >= ? AND hash < ? LIMIT 1"
    content = tx.value(query, prefix, prefix + "g")
    return None if content is None else bytes(content)
