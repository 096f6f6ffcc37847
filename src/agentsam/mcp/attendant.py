"""Works the runs that a client started, whenever one is due and no other worker would take it.

It takes no other run: this process has the client's environment, which may lack that run's keys.
"""

import contextlib
import threading

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import TERMINAL
from agentsam.control.local import LocalControl, Wire
from agentsam.engine.app import host_of
from agentsam.engine.worker import Worker

_PAUSE_SECONDS = 0.1
_GRACE_SECONDS = 1  # clients kill a server that is slow to leave


def has_ended(run: Wire) -> bool:
    return run["status"] in TERMINAL


class Attendant:
    def __init__(self, control: LocalControl) -> None:
        self._control = control
        self._host = host_of(control.app)
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._threads: dict[str, threading.Thread] = {}
        self._workers: dict[str, Worker] = {}

    def attend(self, run_id: str) -> None:
        with self._lock:
            self._threads = {key: t for key, t in self._threads.items() if t.is_alive()}
            if run_id not in self._threads:
                self._threads[run_id] = threading.Thread(target=self._follow, args=(run_id,))
                self._threads[run_id].start()

    def close(self) -> None:
        """Unfinished runs are handed back, for any later worker."""
        with self._lock:
            self._over.set()
            for worker in self._workers.values():
                worker.stop(_GRACE_SECONDS)
        for thread in self._threads.values():
            thread.join()

    def _follow(self, run_id: str) -> None:
        # A failing store is reported by the client's next call, which also attends again.
        with contextlib.suppress(AgentsamError):
            for _ in self._host.changes():
                run = self._control.get(run_id)
                if run["unattended"] or has_ended(run):  # the second for its cleanups
                    self._work(run_id)
                if has_ended(run) or self._over.wait(_PAUSE_SECONDS):
                    return

    def _work(self, run_id: str) -> None:
        with self._lock:
            if self._over.is_set():
                return
            worker = self._workers[run_id] = self._host.worker(root_id=run_id)
        try:
            worker.run(patience_ms=0)
        finally:
            with self._lock:
                del self._workers[run_id]
