"""Working one run's tree in this process, for as long as that is useful."""

import threading
import time
from collections.abc import Callable

from agentsam.contracts.states import Status
from agentsam.engine.app import App, host_of

PATIENCE_MS = 30_000
"""A wait that is longer than this is left to a worker."""


def work_on(app: App, run_id: str, *, wait: bool, on_change: Callable[[], None]) -> None:
    """Until the run ends or, unless `wait`, until it needs a person or must wait for long."""
    host, root_id = host_of(app), app.get(run_id).root_id
    worker, over = host.worker(root_id=root_id), threading.Event()

    def watch() -> None:
        for _ in host.changes():
            if over.is_set():
                return
            began = time.monotonic()
            on_change()
            if app.get(run_id).terminal or (not wait and _needs_only_people(app, run_id)):
                worker.stop()
                return
            # Looking at a wide tree is dear, and must not take the time that its work needs.
            over.wait(max(0.1, 10 * (time.monotonic() - began)))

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


def _needs_only_people(app: App, run_id: str) -> bool:
    """Such a run may have a timer too, for when nobody answers. That is no reason to stay."""
    unfinished = [run for run in app.tree(run_id) if not run.terminal and run.kind != "cleanup"]
    kinds = {wait.kind for run in unfinished for wait in run.waits} - {"join"}
    is_still = all(run.status not in (Status.QUEUED, Status.RUNNING) for run in unfinished)
    return is_still and bool(kinds) and kinds <= {"approval", "input", "event"}
