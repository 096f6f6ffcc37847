"""What telemetry needs to know about a run beside the event at hand."""

from typing import NamedTuple

from agentsam.store.database import Tx


class Stay(NamedTuple):
    status: str
    since: int


def stay_before(tx: Tx, run_id: str, seq: int) -> Stay | None:
    """The state that the run was in until the event at `seq`."""
    row = tx.row(
        "SELECT status, created_at FROM events WHERE run_id = ? AND seq < ?"
        " AND status IS NOT NULL ORDER BY seq DESC LIMIT 1",
        run_id,
        seq,
    )
    return Stay._make(row) if row else None
