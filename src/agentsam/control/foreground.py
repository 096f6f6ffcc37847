"""Working one run's tree in this process, for as long as that is useful."""

import threading
import time
from collections.abc import Callable

from agentsam.contracts.records import RunInfo
from agentsam.contracts.states import Status
from agentsam.engine.app import App, host_of

PATIENCE_MS = 30_000
"""A wait that is longer than this is left to a worker."""
_FOR_OTHERS = {"approval", "input", "event"}


def work_on(app: App, run_id: str, *, wait: bool, on_change: Callable[[], None]) -> None:
    """Until the run ends or, unless `wait`, until it needs a person or must wait for long."""
    host, root_id = host_of(app), app.get(run_id).root_id
    worker, over = host.worker(root_id=root_id), threading.Event()

    def watch() -> None:
        pause = 0.0
        try:
            while not over.wait(pause):
                began = time.thread_time()
                on_change()
                run, *_ = members = app.tree(run_id)
                waits = _waits_if_still(members)
                # A wait for a person may have a timer too. That is no reason to stay.
                if run.terminal or (not wait and waits and waits <= _FOR_OTHERS):
                    return
                # Looking at a wide tree is dear, and must not take the time that its work needs.
                pause = max(1.0 if waits else 0.1, 10 * (time.thread_time() - began))
        finally:
            worker.stop()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        worker.run(patience_ms=None if wait else PATIENCE_MS)
    finally:
        over.set()
        watcher.join()
    if app.get(root_id).terminal:
        host.worker(root_id=root_id).run(patience_ms=0)  # its cleanups
    on_change()


def _waits_if_still(members: list[RunInfo]) -> set[str]:
    """The kinds of the tree's open waits, or none while any of its runs can move."""
    unfinished = [run for run in members if not run.terminal and run.kind != "cleanup"]
    if any(run.status in (Status.QUEUED, Status.RUNNING) for run in unfinished):
        return set()
    return {wait.kind for run in unfinished for wait in run.waits} - {"join"}
