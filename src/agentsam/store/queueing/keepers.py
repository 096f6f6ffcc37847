"""A woken run is left for a moment to the worker that has it in memory, to save a replay."""

from agentsam.store.database import Tx
from agentsam.store.runs import RunRow

HEAD_START_MS = 100


class Keepers:
    """For one round of claims by one worker."""

    def __init__(self, tx: Tx, worker_id: str) -> None:
        self._tx = tx
        self._worker_id = worker_id
        self._passed_over: list[str] = []
        self.look_again_at: int | None = None

    def admits(self, run: RunRow) -> bool:
        tx, keeper = self._tx, run.kept_by
        if keeper is None or keeper == self._worker_id:
            return True
        if (run.queued_at or 0) + HEAD_START_MS <= tx.now:
            return True
        if keeper not in self._passed_over:
            if not tx.row("SELECT 1 FROM workers WHERE id = ? AND expires_at > ?", keeper, tx.now):
                return True
            self._passed_over.append(keeper)
        self.look_again_at = tx.now + HEAD_START_MS
        return False

    def condition(self) -> tuple[str, list[str | int]]:
        """Leaves out the runs that would be refused for the same reason as earlier ones."""
        sql = " AND (kept_by IS NULL OR kept_by <> ? OR queued_at <= ?)" * len(self._passed_over)
        since = self._tx.now - HEAD_START_MS
        return sql, [value for keeper in self._passed_over for value in (keeper, since)]
