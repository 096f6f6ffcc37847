"""What a task needs on whichever host takes it: where its repository is, and its snapshots."""

import json
from typing import Any

from agentsam.contracts.values import to_json
from agentsam.store import blobs
from agentsam.store.database import Tx


def declare(tx: Tx, cargo: str, origin: dict[str, Any]) -> None:
    tx.run("INSERT INTO cargoes VALUES (?, ?)", cargo, to_json(origin))


def origin(tx: Tx, cargo: str) -> dict[str, Any] | None:
    stored = tx.value("SELECT origin FROM cargoes WHERE id = ?", cargo)
    return json.loads(stored) if stored else None


def missing(tx: Tx, cargoes: list[str]) -> set[str]:
    return set(cargoes).difference(tx.column("SELECT id FROM cargoes"))


def add(tx: Tx, cargo: str, name: str, content: bytes) -> None:
    tx.run(
        "INSERT INTO parcels (cargo, name, hash) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        *(cargo, name, blobs.put(tx, _owner(cargo), content)),
    )


def packs(tx: Tx, cargo: str) -> dict[str, str]:
    """Each name with its blob. A parcel may build on those before it."""
    return dict(tx.rows("SELECT name, hash FROM parcels WHERE cargo = ? ORDER BY id", cargo))


def discard(tx: Tx, cargo: str) -> None:
    tx.run("DELETE FROM cargoes WHERE id = ?", cargo)
    tx.run("DELETE FROM parcels WHERE cargo = ?", cargo)
    blobs.let_go(tx, _owner(cargo))


def _owner(cargo: str) -> str:
    """Not a run, because retries of a run share the cargo and may outlive it."""
    return f"cargo {cargo}"
