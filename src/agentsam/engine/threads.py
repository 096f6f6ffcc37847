"""Calls a user's function, plain or async, without blocking the loop."""

import asyncio
import contextlib
import inspect
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from typing import Any

from agentsam.engine.loop import NEUTRAL

_IDLE_SECONDS = 10
_Outcome = tuple[Any, BaseException | None]
_Job = tuple[asyncio.Future[_Outcome], Context, Callable[..., Any], Sequence[Any]]


class Threads:
    """A thread for every plain function under way.

    Python cannot stop a thread, so one that outlives its timeout is abandoned. The standard pool
    would run out of threads that way, and would wait for them at exit.

    Threads are summoned one at a time, each by the one before, and the loop hears of outcomes from
    the first that finds no job. Many quick functions then cost one switch of the GIL, not two
    each, and their results share a commit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._summons = threading.Condition(self._lock)
        self._jobs: deque[_Job] = deque()
        self._outcomes: list[tuple[asyncio.Future[_Outcome], _Outcome]] = []
        self._idle = 0
        self._summoned = False

    async def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        done: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        with self._lock:
            self._jobs.append((done, copy_context(), function, arguments))
            self._summon()
        value, error = await done
        if error is not None:
            raise error
        return await value if inspect.isawaitable(value) else value

    def _summon(self) -> None:
        if not self._summoned:
            if self._idle:
                self._summons.notify()
            else:
                threading.Thread(target=self._serve, name="agentsam-step", daemon=True).start()
            self._summoned = True

    def _serve(self) -> None:
        with self._lock:
            self._summoned = False
        while job := self._next_job():
            self._perform(*job)
            del job  # or an idle thread would keep a large result alive

    def _perform(
        self,
        done: asyncio.Future[_Outcome],
        context: Context,
        function: Callable[..., Any],
        arguments: Sequence[Any],
    ) -> None:
        try:
            outcome: _Outcome = context.run(function, *arguments), None
        except BaseException as error:
            outcome = None, error
        with self._lock:
            self._outcomes.append((done, outcome))

    def _next_job(self) -> _Job | None:
        with self._lock:
            while not self._jobs:
                self._report()
                self._idle += 1
                notified = self._summons.wait(_IDLE_SECONDS)
                self._idle -= 1
                self._summoned = False
                if not notified and not self._jobs and not self._outcomes:
                    return None
            job = self._jobs.popleft()
            if self._jobs or self._outcomes:  # this job may take long
                try:
                    self._summon()
                except RuntimeError:  # no more threads; the other jobs wait for one
                    self._report()
            return job

    def _report(self) -> None:
        outcomes, self._outcomes = self._outcomes, []
        if outcomes:
            with contextlib.suppress(RuntimeError):  # the worker has gone
                outcomes[0][0].get_loop().call_soon_threadsafe(_deliver, outcomes, context=NEUTRAL)


def _deliver(outcomes: list[tuple[asyncio.Future[_Outcome], _Outcome]]) -> None:
    for done, outcome in outcomes:
        if not done.cancelled():
            done.set_result(outcome)
