"""What a task needs on whichever host takes it: where its repository is, and its snapshots.

The table `cargoes` holds replicas, and `parcels` their packs.
"""

import json
from typing import Any

from agentsam.contracts.values import to_json
from agentsam.store import blobs
from agentsam.store.database import Tx


def declare(tx: Tx, name: str, origin: dict[str, Any]) -> None:
    tx.run("INSERT INTO cargoes VALUES (?, ?)", name, to_json(origin))


def origin(tx: Tx, name: str) -> dict[str, Any] | None:
    stored = tx.value("SELECT origin FROM cargoes WHERE id = ?", name)
    return json.loads(stored) if stored else None


def origins(tx: Tx) -> list[dict[str, Any]]:
    return [json.loads(stored) for stored in tx.column("SELECT DISTINCT origin FROM cargoes")]


def pack_names(tx: Tx, prefix: str) -> list[str]:
    return tx.column("SELECT name FROM parcels WHERE name LIKE ?", f"{prefix}%")


def missing(tx: Tx, names: list[str]) -> set[str]:
    return set(names).difference(tx.column("SELECT id FROM cargoes"))


def add(tx: Tx, name: str, pack: str, content: bytes) -> None:
    tx.run(
        "INSERT INTO parcels (cargo, name, hash) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        name,
        pack,
        blobs.put(tx, _owner(name), content),
    )


def packs(tx: Tx, name: str) -> dict[str, str]:
    """Each name with its blob. A pack may build on those before it."""
    return dict(tx.rows("SELECT name, hash FROM parcels WHERE cargo = ? ORDER BY id", name))


def discard(tx: Tx, name: str) -> None:
    tx.run("DELETE FROM cargoes WHERE id = ?", name)
    tx.run("DELETE FROM parcels WHERE cargo = ?", name)
    blobs.let_go(tx, _owner(name))


def _owner(name: str) -> str:
    """Not a run, because retries of a run share the replica and may outlive it."""
    return f"cargo {name}"
