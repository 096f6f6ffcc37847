"""Large values and artifacts, stored once by content hash."""

import json
from hashlib import sha256
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.limits import INLINE_BYTES
from agentsam.store.database import Tx

_REFERENCE = "@"  # no JSON text starts with it


def put(tx: Tx, run_id: str, content: bytes) -> str:
    digest = sha256(content).hexdigest()
    tx.lock(f"blob:{digest}")  # or pruning could take it from under the new reference
    tx.run("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", digest, content)
    tx.run("INSERT INTO blob_refs VALUES (?, ?) ON CONFLICT DO NOTHING", run_id, digest)
    return digest


def let_go(tx: Tx, run_id: str) -> None:
    """Deletes the blobs that nothing else refers to."""
    for digest in tx.column("DELETE FROM blob_refs WHERE run_id = ? RETURNING hash", run_id):
        tx.lock(f"blob:{digest}")
        if not tx.row("SELECT 1 FROM blob_refs WHERE hash = ? LIMIT 1", digest):
            tx.run("DELETE FROM blobs WHERE hash = ?", digest)


def get(tx: Tx, digest: str) -> bytes:
    content = tx.value("SELECT content FROM blobs WHERE hash = ?", digest)
    if content is None:
        raise AgentsamError("store_corrupt", f"The store has lost blob {digest}.")
    return bytes(content)


def pack(tx: Tx, run_id: str, text: str) -> str:
    return text if len(text) <= INLINE_BYTES else _REFERENCE + put(tx, run_id, text.encode())


def is_reference(packed: str) -> bool:
    return packed.startswith(_REFERENCE)


def unpack(tx: Tx, packed: str) -> str:
    return get(tx, packed[1:]).decode() if is_reference(packed) else packed


def load(tx: Tx, packed: str | None) -> Any:
    return None if packed is None else json.loads(unpack(tx, packed))
