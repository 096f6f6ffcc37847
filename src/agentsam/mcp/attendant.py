"""Works the runs that a client started, whenever one is due and no other worker would take it.

It takes no other run: this process has the client's environment, which may lack that run's keys.
"""

import contextlib
import threading

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.states import TERMINAL
from agentsam.control.api import Wire
from agentsam.control.local import LocalControl
from agentsam.engine.app import host_of
from agentsam.engine.foreground import Foreground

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
        self._attended: dict[str, tuple[threading.Thread, Foreground]] = {}

    def attend(self, run_id: str) -> None:
        with self._lock:
            self._attended = {k: v for k, v in self._attended.items() if v[0].is_alive()}
            if run_id not in self._attended and not self._over.is_set():
                foreground = Foreground(self._control.app, run_id)
                thread = threading.Thread(target=self._follow, args=(run_id, foreground))
                self._attended[run_id] = thread, foreground
                thread.start()

    def close(self) -> None:
        """Unfinished runs are handed back, for any later worker."""
        with self._lock:
            self._over.set()
            for _, foreground in self._attended.values():
                foreground.stop(_GRACE_SECONDS)
        for thread, _ in self._attended.values():
            thread.join()

    def _follow(self, run_id: str, foreground: Foreground) -> None:
        # A failing store is reported by the client's next call, which also attends again.
        with contextlib.suppress(AgentsamError):
            for _ in self._host.changes():
                run = self._control.get(run_id)
                if run["unattended"] or has_ended(run):  # the second for its cleanups
                    foreground.work(patience_ms=0)
                if has_ended(run) or self._over.wait(_PAUSE_SECONDS):
                    return
