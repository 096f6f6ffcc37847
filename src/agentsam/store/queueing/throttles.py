"""Circuit breakers and rate limits, shared by all workers."""

from agentsam.contracts.values import milliseconds
from agentsam.store.database import Tx


def breaker_blocks_until(tx: Tx, name: str) -> int | None:
    """None lets the call through. After the cooldown one caller is let through, as the probe."""
    tx.lock(f"breaker:{name}")
    retry_at: int | None = tx.value("SELECT retry_at FROM breakers WHERE name = ?", name)
    if retry_at is None or retry_at > tx.now:
        return retry_at
    # The probe's turn runs out too, so one that dies cannot hold the breaker for ever.
    tx.run(
        "UPDATE breakers SET state = 'half_open', retry_at = ? WHERE name = ?",
        tx.now + milliseconds(tx.policies.breakers.cooldown),
        name,
    )
    return None


def report_call(tx: Tx, name: str, *, healthy: bool) -> bool:
    """Returns whether this call opened the breaker."""
    tx.lock(f"breaker:{name}")
    before = tx.row("SELECT state, failures FROM breakers WHERE name = ?", name) or ("closed", 0)
    failures = 0 if healthy else before[1] + 1
    is_open = failures >= tx.policies.breakers.failures
    tx.run(
        "INSERT INTO breakers VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET"
        " state = excluded.state, failures = excluded.failures, retry_at = excluded.retry_at,"
        " used_at = excluded.used_at",
        name,
        "open" if is_open else "closed",
        failures,
        tx.now + milliseconds(tx.policies.breakers.cooldown) if is_open else None,
        tx.now,
    )
    return bool(is_open and before[0] != "open")


def free_slots(tx: Tx, name: str, limit: int) -> tuple[int, int]:
    """How many of `limit` slots are free now, and when the next one is."""
    tx.lock(f"rate:{name}")
    tx.run("DELETE FROM rate_slots WHERE name = ? AND frees_at <= ?", name, tx.now)
    taken = tx.column(
        "SELECT frees_at FROM rate_slots WHERE name = ? ORDER BY frees_at DESC LIMIT ?", name, limit
    )
    return limit - len(taken), taken[-1] if len(taken) == limit else tx.now


def prune(tx: Tx, before: int) -> None:
    tx.run("DELETE FROM rate_slots WHERE frees_at <= ?", tx.now)
    tx.run("DELETE FROM breakers WHERE coalesce(retry_at, used_at) < ?", before)


def take_slot(tx: Tx, name: str, frees_at: int) -> None:
    tx.run("INSERT INTO rate_slots VALUES (?, ?)", name, frees_at)
