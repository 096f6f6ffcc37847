"""The server's tokens, by their hashes."""

from typing import Any

from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.store.database import Tx

_NOTICED_WITHIN_MS = 3_600_000  # servers end a revoked token's streams by finding its row


def add(tx: Tx, digest: str, name: str, scopes: list[str]) -> None:
    if not tx.row(
        "INSERT INTO tokens VALUES (?, ?, ?, ?, NULL) ON CONFLICT DO NOTHING RETURNING hash",
        digest,
        name,
        " ".join(scopes),
        tx.now,
    ):
        raise AgentsamError("already_exists", f"A token named {name!r} exists; revoke it first.")


def add_first(tx: Tx, digest: str, name: str, scopes: list[str]) -> bool:
    """False if the store has ever had a token, so that revoking them all makes no new one."""
    tx.lock("tokens")
    if tx.row("SELECT 1 FROM tokens LIMIT 1"):
        return False
    add(tx, digest, name, scopes)
    return True


def find(tx: Tx, digest: str) -> tuple[str, list[str]] | None:
    row = tx.row("SELECT name, scopes FROM tokens WHERE hash = ? AND revoked_at IS NULL", digest)
    return (row[0], row[1].split()) if row else None


def revoke(tx: Tx, name: str) -> None:
    if not tx.row(
        "UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL RETURNING hash",
        tx.now,
        name,
    ):
        hint = suggestion(name, tx.column("SELECT name FROM tokens WHERE revoked_at IS NULL"))
        raise AgentsamError("token_not_found", f"No token named {name!r} is in use.{hint}")
    tx.topics.add("journal")  # so that servers end its streams at once


def revoked(tx: Tx) -> set[str]:
    return set(tx.column("SELECT hash FROM tokens WHERE revoked_at IS NOT NULL"))


def prune(tx: Tx, before: int) -> None:
    """The latest to be revoked stay, so that `add_first` knows that there has been one."""
    tx.run(
        "DELETE FROM tokens WHERE revoked_at < ?"
        " AND revoked_at < (SELECT max(revoked_at) FROM tokens)",
        min(before, tx.now - _NOTICED_WITHIN_MS),
    )


def listed(tx: Tx) -> list[dict[str, Any]]:
    return [
        {"name": name, "scopes": scopes.split(), "createdAt": created_at, "revokedAt": revoked_at}
        for name, scopes, created_at, revoked_at in tx.rows(
            "SELECT name, scopes, created_at, revoked_at FROM tokens ORDER BY created_at, name"
        )
    ]
