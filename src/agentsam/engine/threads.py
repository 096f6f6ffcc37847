"""Calls a user's function, plain or async, without blocking the loop."""

import asyncio
import contextlib
import inspect
import queue
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any

_IDLE_SECONDS = 10


class Threads:
    """A thread for every plain function under way.

    Python cannot stop a thread, so one that outlives its timeout is abandoned. The standard pool
    would run out of threads that way, and would wait for them at exit.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    async def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        loop = asyncio.get_running_loop()
        done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
        context = copy_context()

        def job() -> None:
            try:
                outcome: tuple[Any, BaseException | None] = context.run(function, *arguments), None
            except BaseException as error:
                outcome = None, error
            with contextlib.suppress(RuntimeError):  # the worker has gone
                loop.call_soon_threadsafe(_resolve, done, outcome)

        self._jobs.put(job)
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="agentsam-step", daemon=True).start()
        value, error = await done
        if error is not None:
            raise error
        return await value if inspect.isawaitable(value) else value

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


def _resolve(future: asyncio.Future[Any], value: Any) -> None:
    if not future.cancelled():
        future.set_result(value)
