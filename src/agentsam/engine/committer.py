"""Group commit: the transitions of many runs share one transaction and one sync to disk."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar, cast

from agentsam.engine.loop import NEUTRAL, WorkflowLoop
from agentsam.store import runs
from agentsam.store.database import Database, Tx

T = TypeVar("T")
_TURNS_TO_GATHER = 4
_WORTH_READING_AHEAD = 4
_READ_AHEAD_AT_MOST = 1024


class Committer:
    """Commits on the loop's own thread, because a second one would only fight it for the GIL."""

    def __init__(self, database: Database, on_failure: Callable[[BaseException], None]) -> None:
        self.database = database
        self.on_failure = on_failure
        self._loop = cast(WorkflowLoop, asyncio.get_running_loop())
        self._transitions: list[Callable[[Tx], Any]] = []
        self._futures: list[asyncio.Future[Any]] = []
        self._leased: dict[str, runs.RunRow] = {}

    def write(self, transition: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """The future is resolved only after the commit. Cancelling it does not stop the write."""
        if not self._futures:
            self._loop.call_soon(self._gather, _TURNS_TO_GATHER, context=NEUTRAL)
        future: asyncio.Future[T] = self._loop.create_future()
        self._transitions.append(lambda tx: transition(tx, *arguments))
        self._futures.append(future)
        return future

    def write_for(
        self, run: runs.RunRow, transition: Callable[..., T], *arguments: Any
    ) -> asyncio.Future[T]:
        """A transition under the lease with which the run was claimed."""
        if len(self._leased) < _READ_AHEAD_AT_MOST:
            self._leased[run.id] = run
        return self.write(transition, runs.Lease(run.id, run.lease_token), *arguments)

    def _gather(self, turns: int) -> None:
        """Whatever else is ready to run may have a transition to add."""
        if turns and self._loop.has_ready_work():
            self._loop.call_soon(self._gather, turns - 1, context=NEUTRAL)
        else:
            self._commit()

    def _commit(self) -> None:
        transitions, self._transitions = self._transitions, []
        futures, self._futures = self._futures, []
        leased, self._leased = self._leased, {}
        if len(leased) >= _WORTH_READING_AHEAD:
            transitions.insert(0, lambda tx: runs.fence_ahead(tx, leased))
        try:
            outcomes = self.database.write_each(transitions)[-len(futures) :]
        except Exception as error:
            # A failing store is the worker's problem. No workflow may catch it and carry on.
            self.on_failure(error)
            for future in futures:
                future.cancel()
            return
        for future, outcome in zip(futures, outcomes, strict=True):
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
