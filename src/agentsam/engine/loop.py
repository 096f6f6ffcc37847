"""An event loop that tells each run's tasks apart, so that it can see when they all stand still.

A wait is a future that stays pending. Nothing is thrown through the workflow to suspend it; the
loop notices instead that none of the run's tasks has anything left to do.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import Any
from weakref import WeakSet

TEARDOWN_SECONDS = 10
NEUTRAL = Context()
"""For the engine's own callbacks, which belong to no run."""


class Activity:
    """The tasks of one workflow, and whatever could still move them other than a wait."""

    def __init__(self, loop: "WorkflowLoop", on_still: Callable[[], None]) -> None:
        self.tasks: set[asyncio.Task[Any]] = set()
        self.busy = 0
        """Steps, writes and executor calls under way."""
        self.watched = False
        self.timers: set[asyncio.TimerHandle] = set()
        self._loop = loop
        self._on_still: Callable[[], None] | None = on_still
        self._stirred = False
        self._checking = False

    def close(self) -> None:
        """Breaks a cycle, so that a run's memory is freed without the garbage collector."""
        self._on_still = None

    def stir(self) -> None:
        self._stirred = True
        if self.watched and not self._checking:
            self._checking = True
            self._loop.call_soon(self._check, context=NEUTRAL)

    def _check(self) -> None:
        # Callbacks run in order, so a whole turn of the loop with none of ours means none is left.
        if self._stirred:
            self._stirred = False
            self._loop.call_soon(self._check, context=NEUTRAL)
            return
        self._checking = False
        self.timers = {timer for timer in self.timers if not timer.cancelled()}
        if self._on_still and not self.busy and not self.timers:
            self._on_still()


ACTIVITY: ContextVar[Activity | None] = ContextVar("agentsam_activity", default=None)


def _unshared(context: Context | None) -> Context | None:
    """Only one thread at a time can enter a context, and a process may have several workers."""
    return Context() if context is NEUTRAL else context


def _activity(context: Context | None) -> Activity | None:
    return ACTIVITY.get() if context is None else context.get(ACTIVITY)


class WorkflowLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__()
        self.abandoned: WeakSet[asyncio.Task[Any]] = WeakSet()
        """Tasks that swallow every cancellation, and so would never end."""

    def shut_down(self) -> None:
        """As `asyncio.run` does, except that it waits for no abandoned task."""
        try:
            if tasks := asyncio.all_tasks(self) - set(self.abandoned):
                for task in tasks:
                    task.cancel()
                self.run_until_complete(asyncio.wait(tasks, timeout=TEARDOWN_SECONDS))
            self.run_until_complete(self.shutdown_asyncgens())
        finally:
            self.close()

    def has_ready_work(self) -> bool:
        return bool(self._ready)  # type: ignore[attr-defined]

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        """Queues the callback itself, which spares every callback two calls into asyncio."""
        if self._closed:  # type: ignore[attr-defined]
            raise RuntimeError("Event loop is closed")
        handle = asyncio.Handle(callback, args, self, Context() if context is NEUTRAL else context)
        self._ready.append(handle)  # type: ignore[attr-defined]
        if activity := ACTIVITY.get() if context is None else context.get(ACTIVITY):
            activity.stir()
        return handle

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        return super().call_soon_threadsafe(callback, *args, context=_unshared(context))

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        activity = _activity(context)
        if activity is None:
            return super().call_at(when, callback, *args, context=_unshared(context))

        def fire() -> None:
            activity.timers.discard(timer)
            activity.stir()
            callback(*args)

        timer = super().call_at(when, fire, context=context)
        activity.timers.add(timer)
        return timer

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        if activity := _activity(options.get("context")):
            activity.tasks.add(task)
            task.add_done_callback(activity.tasks.discard, context=NEUTRAL)
        return task

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        future = super().run_in_executor(executor, func, *args)
        if activity := ACTIVITY.get():
            activity.busy += 1
            future.add_done_callback(lambda _: setattr(activity, "busy", activity.busy - 1))
        return future
