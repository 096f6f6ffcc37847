"""Journals that a step has started, once it has proved slow. A quicker one has only its end."""

import asyncio
from collections.abc import Callable

from agentsam.engine.loop import NEUTRAL
from agentsam.store.journal import JournalEntry
from agentsam.store.steps import StepAttempt

_SLOW_SECONDS = 0.1
Send = Callable[[str, JournalEntry], None]


class Announcer:
    """One timer serves all of a worker's steps, since most end before it would fire."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._watched: dict[int, tuple[float, StepAttempt, Send]] = {}
        self._is_set = False

    def watch(self, attempt: StepAttempt, send: Send) -> None:
        due = self._loop.time() + _SLOW_SECONDS
        self._watched[id(attempt)] = due, attempt, send
        if not self._is_set:
            self._set(due)

    def forget(self, attempt: StepAttempt) -> None:
        self._watched.pop(id(attempt), None)

    def _set(self, due: float) -> None:
        self._is_set = True
        self._loop.call_at(due, self._announce, due, context=NEUTRAL)

    def _announce(self, now: float) -> None:
        self._is_set = False
        for due, attempt, send in list(self._watched.values()):
            if due > max(now, self._loop.time()):
                self._set(due)
                return
            self.forget(attempt)
            send(attempt.name, JournalEntry("step.started", attempt.label))
