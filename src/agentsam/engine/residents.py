"""Long runs stay in memory for a while after they suspend, so that a wake need not replay them.

This is only a cache. A resident run holds no lease or slot, and waits in the store like any other.
It goes on from memory only if no other worker has held it since.
"""

import asyncio
from pathlib import Path
from typing import NamedTuple

from agentsam.engine.execution import RunExecution
from agentsam.engine.loop import NEUTRAL
from agentsam.store.queueing.claims import Claim
from agentsam.system.project import Project

MAX_RUNS = 64
MAX_BYTES = 32 * 1024 * 1024
"""Of all that the residents have read, as JSON."""
# The stay grows with the cost of a replay, which so remains a small share of any longer wait.
_SECONDS_PER_STEP = 0.05
_MAX_SECONDS = 300


class _Resident(NamedTuple):
    execution: RunExecution
    leaves: asyncio.TimerHandle
    folder: Path
    """Where it works, which changes if its worktree is removed."""


class Residents:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._kept: dict[str, _Resident] = {}

    def keep(self, execution: RunExecution) -> None:
        run_id = execution.run.id
        self._drop(run_id)
        seconds = min(_MAX_SECONDS, execution.steps_entered * _SECONDS_PER_STEP)
        leaves = execution.loop.call_later(seconds, self._drop, run_id, context=NEUTRAL)
        self._kept[run_id] = _Resident(execution, leaves, self._folder(execution))
        if execution.bytes_read > MAX_BYTES:
            self._drop(run_id)
        while len(self._kept) > MAX_RUNS or self._bytes() > MAX_BYTES:
            self._drop(min(self._kept, key=lambda run_id: self._kept[run_id].leaves.when()))

    def resume(self, claim: Claim) -> bool:
        """False if the run must be replayed."""
        kept = self._kept.get(claim.run.id)
        if kept is None:
            return False
        if kept.folder != self._folder(kept.execution) or not kept.execution.resume(claim):
            self._drop(claim.run.id)
            return False
        self._kept.pop(claim.run.id).leaves.cancel()
        return True

    def clear(self) -> None:
        for run_id in list(self._kept):
            self._drop(run_id)

    def _folder(self, execution: RunExecution) -> Path:
        return self._project.in_worktree(execution.run.worktree).root

    def _bytes(self) -> int:
        return sum(kept.execution.bytes_read for kept in self._kept.values())

    def _drop(self, run_id: str) -> None:
        if kept := self._kept.pop(run_id, None):
            kept.execution.abandon()
            kept.leaves.cancel()
