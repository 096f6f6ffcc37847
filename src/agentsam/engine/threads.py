"""Calls a user's function, plain or async, without blocking the loop."""

import asyncio
import contextlib
import inspect
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any

from agentsam.engine.loop import NEUTRAL

_IDLE_SECONDS = 10
_Outcome = tuple[Any, BaseException | None]


class Threads:
    """A thread for every plain function under way.

    Python cannot stop a thread, so one that outlives its timeout is abandoned. The standard pool
    would run out of threads that way, and would wait for them at exit.

    Threads are summoned one at a time, each by the one before, and outcomes reach the loop in
    batches. Many quick functions then cost one switch of the GIL, not two each.
    """

    def __init__(self) -> None:
        self._lock = threading.Condition(threading.Lock())
        self._jobs: deque[Callable[[], None]] = deque()
        self._outcomes: list[tuple[asyncio.Future[_Outcome], _Outcome]] = []
        self._idle = 0
        self._summoned = False

    async def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        done: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        context = copy_context()

        def job() -> None:
            try:
                outcome: _Outcome = context.run(function, *arguments), None
            except BaseException as error:
                outcome = None, error
            self._report(done, outcome)

        with self._lock:
            self._jobs.append(job)
            self._summon()
        value, error = await done
        if error is not None:
            raise error
        return await value if inspect.isawaitable(value) else value

    def _summon(self) -> None:
        if self._jobs and not self._summoned:
            if self._idle:
                self._lock.notify()
            else:
                threading.Thread(target=self._serve, name="agentsam-step", daemon=True).start()
            self._summoned = True

    def _serve(self) -> None:
        with self._lock:
            self._summoned = False
        while job := self._next_job():
            job()
            del job  # or an idle thread would keep a large result alive

    def _next_job(self) -> Callable[[], None] | None:
        with self._lock:
            while not self._jobs:
                self._idle += 1
                notified = self._lock.wait(_IDLE_SECONDS)
                self._idle -= 1
                self._summoned = False
                if not notified and not self._jobs:
                    return None
            job = self._jobs.popleft()
            with contextlib.suppress(RuntimeError):  # no more threads; the rest wait for one
                self._summon()
            return job

    def _report(self, done: asyncio.Future[_Outcome], outcome: _Outcome) -> None:
        with self._lock:
            self._outcomes.append((done, outcome))
            first = len(self._outcomes) == 1
        if first:
            with contextlib.suppress(RuntimeError):  # the worker has gone
                done.get_loop().call_soon_threadsafe(self._deliver, context=NEUTRAL)

    def _deliver(self) -> None:
        with self._lock:
            outcomes, self._outcomes = self._outcomes, []
        for done, outcome in outcomes:
            if not done.cancelled():
                done.set_result(outcome)
