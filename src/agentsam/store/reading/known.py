"""Results that later runs may reuse. A mark lives in its run's journal, and is pruned with it."""

from agentsam.store.database import Tx

MARK = "result.reusable"
"""The type of the event. Its label is the key."""
MOST_AGE_MS = 24 * 3600 * 1000  # tests can depend on the date
_MOST_RUNS = 300
_MOST_EVENTS = 200  # marks are made before the work begins


def latest(tx: Tx, key: str) -> tuple[str, str | None] | None:
    """The run, and the step in it, that made the newest mark with this key."""
    row = tx.row(
        "SELECT run_id, step FROM (SELECT id, serial FROM runs ORDER BY serial DESC LIMIT ?) recent"
        " JOIN events ON run_id = recent.id WHERE seq < ? AND type = ? AND label = ?"
        " AND created_at > ? ORDER BY recent.serial DESC LIMIT 1",
        _MOST_RUNS,
        _MOST_EVENTS,
        MARK,
        key,
        tx.now - MOST_AGE_MS,
    )
    return (row[0], row[1]) if row else None
