"""Working one run's tree in this process, for as long as that is useful."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from agentsam.contracts.records import RunInfo
from agentsam.contracts.states import Status
from agentsam.engine.app import App, host_of
from agentsam.engine.host import GRACE_SECONDS
from agentsam.store.reading import positions

if TYPE_CHECKING:
    from agentsam.engine.worker import Worker

PATIENCE_MS = 30_000
"""A wait that is longer than this is left to a worker."""
_FOR_OTHERS = {"approval", "input", "event"}


class Foreground:
    """The one loop behind every command, tool and function that works on a run of its own."""

    def __init__(self, app: App, run_id: str) -> None:
        self._app = app
        self._run_id = run_id
        self._root_id = app.get(run_id).root_id
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._is_stopped = False

    def work(
        self, patience_ms: int | None = PATIENCE_MS, on_change: Callable[[], None] = lambda: None
    ) -> None:
        """Until the run ends or, with a patience, until it needs a person or must wait for longer.

        `on_change` is called from another thread while the run moves, and from this one at the end.
        """
        if worker := self._next_worker():
            over = threading.Event()
            with ThreadPoolExecutor(1) as thread:
                watching = thread.submit(self._watch, worker, over, patience_ms, on_change)
                try:
                    worker.run(patience_ms=patience_ms)
                finally:
                    over.set()
            watching.result()
        if self._app.get(self._root_id).terminal and (worker := self._next_worker()):
            worker.run(patience_ms=0)  # its cleanups
        on_change()

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        """From any thread, and for good. What is unfinished is handed back, for any worker."""
        with self._lock:
            self._is_stopped = True
            if self._worker and not self._worker.stopped:
                self._worker.stop(grace)

    def _next_worker(self) -> Worker | None:
        from agentsam.engine.worker import new_worker  # a reader needs no asyncio

        with self._lock:
            if self._is_stopped:
                return None
            self._worker = new_worker(host_of(self._app), root_id=self._root_id)
            return self._worker

    def _watch(
        self,
        worker: Worker,
        over: threading.Event,
        patience_ms: int | None,
        on_change: Callable[[], None],
    ) -> None:
        pause, seen, waits = 0.0, None, set[str]()
        try:
            while not over.wait(pause):
                began = time.thread_time()
                now = host_of(self._app).database.read(positions.of_run, self._run_id, True)
                if now != seen:
                    seen = now
                    on_change()
                    run, *_ = members = self._app.tree(self._run_id)
                    waits = _waits_if_still(members)
                    # A wait for a person may have a timer too. That is no reason to stay.
                    is_for_others = patience_ms is not None and waits and waits <= _FOR_OTHERS
                    if run.terminal or is_for_others:
                        return
                # Looking at a wide tree is dear, and must not take the time that its work needs.
                pause = max(1.0 if waits else 0.1, 10 * (time.thread_time() - began))
        finally:
            if not worker.stopped:
                worker.stop()


def _waits_if_still(members: list[RunInfo]) -> set[str]:
    """The kinds of the tree's open waits, or none while any of its runs can move."""
    unfinished = [run for run in members if not run.terminal and run.kind != "cleanup"]
    if any(run.status in (Status.QUEUED, Status.RUNNING) for run in unfinished):
        return set()
    return {wait.kind for run in unfinished for wait in run.waits} - {"join"}
