"""`max_parallel_children`: how many of a run's descendants may be running at once."""

import json

from agentsam.store.database import Tx, placeholders
from agentsam.store.runs import RunRow


class TreeLimiter:
    """For one round of claims, whose trees are locked. Pollers and cleanups take no place."""

    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self._limits: dict[str, dict[str, int]] = {}
        self._room: dict[str, int] = {}
        self._full: dict[str, set[str]] = {"root_id": set(), "parent_id": set()}

    def admits(self, run: RunRow) -> bool:
        if run.parent_id is None or run.kind != "run":
            return True
        limits = self._limits_under(run.parent_id)
        for owner, limit in limits.items():
            if owner not in self._room:
                self._room[owner] = limit - self._running_under(owner, run.root_id)
            if self._room[owner] <= 0:
                if owner == run.root_id:
                    self._full["root_id"].add(owner)
                else:
                    self._full["parent_id"].add(run.parent_id)
                return False
        for owner in limits:
            self._room[owner] -= 1
        return True

    def condition(self) -> tuple[str, list[str]]:
        """Leaves out the runs that would be refused for the same reason as earlier ones."""
        sql = "".join(
            f" AND (depth = 0 OR kind <> 'run' OR {column} NOT IN ({placeholders(ids)}))"
            for column, ids in self._full.items()
            if ids
        )
        return sql, [run_id for ids in self._full.values() for run_id in ids]

    def _limits_under(self, run_id: str) -> dict[str, int]:
        """The limits of the run and its ancestors, by the id of each."""
        if run_id not in self._limits:
            ((parent_id, budget),) = self._tx.rows(
                "SELECT parent_id, budget FROM runs WHERE id = ?", run_id
            )
            limit = json.loads(budget or "{}").get("max_parallel_children")
            above = self._limits_under(parent_id) if parent_id else {}
            self._limits[run_id] = above | ({run_id: limit} if limit else {})
        return self._limits[run_id]

    def _running_under(self, owner: str, root_id: str) -> int:
        parents = self._tx.column(
            "SELECT parent_id FROM runs WHERE lease_expires_at IS NOT NULL AND root_id = ?"
            " AND depth > 0 AND kind = 'run'",
            root_id,
        )
        return sum(owner in self._limits_under(parent_id) for parent_id in parents)
