"""One pass through one run: holds its recorded steps, parks its waits, and suspends it.

Theory of operation
-------------------

A workflow is entered from the top when a worker claims its run. One such pass is an
execution. It is given the run's step rows, and all that the workflow does goes the same way:

    enter(name)      takes the name, and returns the row that an earlier pass left, if any
    write(...)       with no row: one transaction that makes it, as done, failed or waiting
    result(row)      returns or raises what the row holds, and first parks if it is waiting

So a value always comes from its row, and the first pass sees exactly what a replay sees.

Parking is a future that stays pending. Nothing is thrown through the workflow, so its `finally`
blocks and its sibling tasks are undisturbed. A parked future has two ways on:

- The wait is settled while we hold the run. The store marks the run as stirred, the worker calls
  `refresh`, and the future gets its row.
- All the run's tasks stand still, which loop.py notices. `waits.suspend` then gives up the lease,
  unless its own transaction finds a parked wait settled. In that case it is the first way after
  all. That check is why no wake-up is lost between looking and sleeping.

A short run is closed when it suspends. A long one falls dormant instead, and residents.py keeps
it for a while. If this worker is the next to claim the run, `resume` takes the new lease, and that
too is the first way.

An execution closes once, and the first of these decides its last write:

    end(outcome)     the workflow returned or failed       endings.finish
    hand_back()      the worker is stopping                claims.release
    abandon()        it left memory, or lost its lease     none

The order is: close, cancel the run's tasks and wait for them, and only then the last write. So its
commands are dead before it lets anyone else claim the run. Cancelled code may still run `finally`
blocks, but `enter` and `write` now refuse it with another cancellation, so it can start no step.

Every write carries the lease token, and the store refuses a stale one. Neither that nor a failure
of the store is ever raised into the workflow, since code that caught it would record a decision
made on something that a replay will not see.
"""

import asyncio
import json
from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar, cast

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.limits import MAX_STEPS_PER_RUN
from agentsam.contracts.values import check_name
from agentsam.engine import codec
from agentsam.engine.announcer import Announcer
from agentsam.engine.committer import Committer
from agentsam.engine.fleet import Replicated
from agentsam.engine.loop import ACTIVITY, NEUTRAL, TEARDOWN_SECONDS, Activity, WorkflowLoop
from agentsam.engine.step_context import CURRENT
from agentsam.engine.threads import Threads
from agentsam.store import blobs, endings, step_rows, steps
from agentsam.store.journal import JournalEntry
from agentsam.store.queueing import claims
from agentsam.store.queueing.claims import Claim
from agentsam.store.step_rows import StepRow
from agentsam.store.waiting import waits

T = TypeVar("T")
_Write = tuple[Any, ...]  # a transition and its arguments
_REFUSALS_BEFORE_ABANDONING = 100
STEPS_WORTH_KEEPING = 32  # fewer are replayed in about the time of a commit
_BYTES_OF_A_NAME = 200


@dataclass
class Branch:
    """What one contestant of a race has opened, and when it last moved."""

    outer: "Branch | None"
    names: list[str] = field(default_factory=list)
    last_seq: int = -1


BRANCH: ContextVar[Branch | None] = ContextVar("agentsam_branch", default=None)


class RunExecution:
    def __init__(
        self,
        claim: Claim,
        committer: Committer,
        threads: Threads,
        announcer: Announcer,
        on_leaving: Callable[["RunExecution"], None],
    ) -> None:
        self.run = claim.run
        self.lease = claim.lease
        self.input = claim.input
        self.database = committer.database
        self.threads = threads
        self.announcer = announcer
        self.committer = committer
        self.loop = cast(WorkflowLoop, asyncio.get_running_loop())
        self.activity = Activity(self.loop, self._on_still)
        self.closed = False
        self.draining = False
        """The worker is stopping: steps under way may finish, and no other may start."""
        self.replica: Replicated | None = None
        self.dormant = False
        """Suspended, but still in memory."""
        self.has_left = False
        """Its tasks are gone, and its last write is ahead of any that is asked for from now on."""
        self.bytes_read = len(claim.input)
        """Stands for the memory that the workflow may be holding."""
        self._on_leaving = on_leaving
        rows = claim.steps
        if rows is None:
            rows = self.database.read(step_rows.load_all, self.run.id)
        self._recorded = {row.name: row for row in rows}
        self._names: set[str] = set()
        self._parked: dict[str, asyncio.Future[StepRow]] = {}
        self._ending: asyncio.Future[_Write | None] = self.loop.create_future()
        self._refusals = 0
        self._outdated = False
        """Some wait was settled after the rows were loaded."""
        self._refresh_due = False

    async def execute(self, body: Coroutine[Any, Any, None]) -> None:
        """Until the body ends the run, the run suspends, or the lease is given up or lost."""
        context = copy_context()
        context.run(ACTIVITY.set, self.activity)
        self.loop.create_task(body, context=context)
        try:
            last_write = await self._ending
        finally:
            self.closed = True
            self.activity.close()
            await self._tear_down()
        if last_write:
            try:
                written = self.committer.write_for(self.run, *last_write)
                self.has_left = True
                self._on_leaving(self)
                await written
            except AgentsamError as error:
                if error.code != "lease_lost":
                    raise

    def resume(self, claim: Claim) -> bool:
        """Go on under a new lease, unless another worker has held the run meanwhile."""
        if self.closed or claim.steps is not None or claim.lease.token != self.lease.token + 1:
            return False
        self.run, self.lease = claim.run, claim.lease
        self.dormant = self._outdated = False
        self._fetch_settled()
        return True

    def end(self, outcome: str | AgentsamError) -> None:
        self._close((endings.finish, outcome))

    def hand_back(self) -> None:
        self._close((claims.release,))

    def abandon(self) -> None:
        """The lease is over, so there is nothing more to write."""
        self._close(None)

    def _close(self, last_write: _Write | None) -> None:
        self.closed = True
        if not self._ending.done():
            self._ending.set_result(last_write)

    async def _tear_down(self) -> None:
        tasks = {task for task in self.activity.tasks if not task.done()}
        for task in tasks:
            task.cancel()
        # Commands under way die here, before the run can be claimed again.
        give_up = self.loop.time() + TEARDOWN_SECONDS
        while tasks and self.loop.time() < give_up:
            ended, tasks = await asyncio.wait(tasks, timeout=0.05)
            tasks.difference_update(self.loop.abandoned)
            for task in ended:
                if not task.cancelled():
                    task.exception()

    async def enter(self, name: str, kind: str) -> StepRow | None:
        """Take a name for this pass through the workflow, and return what is recorded under it."""
        await self.check_open()
        if CURRENT.get() is not None:
            raise invalid(f"{name!r} was started inside a step; only a workflow may start steps.")
        if check_name(name, "A step's name") in self._names:
            message = f"The name {name!r} is used twice in this run; number the turns of a loop."
            await self._abort(AgentsamError("step_repeated", message))
        if len(self._names) >= MAX_STEPS_PER_RUN:
            message = f"A run has at most {MAX_STEPS_PER_RUN:,} steps; use child runs."
            await self._abort(AgentsamError("limit_exceeded", message))
        self._names.add(name)
        self.bytes_read += _BYTES_OF_A_NAME
        branch = BRANCH.get()
        while branch:
            branch.names.append(name)
            branch = branch.outer
        row = self._recorded.pop(name, None)
        if row and row.kind != kind:
            await self.incompatible(name, f"it was a {row.kind} and is now a {kind}")
        return row

    @property
    def steps_entered(self) -> int:
        return len(self._names)

    def has_entered(self, name: str) -> bool:
        return name in self._names

    def is_done(self, name: str) -> bool:
        """Whether a step that this pass has not reached yet has a recorded result."""
        return name in self._recorded and self._recorded[name].state == "done"

    async def write(self, transition: Callable[..., T], *arguments: Any) -> T:
        """A transition under this lease. With the lease lost, the caller gets no further."""
        await self.check_open()
        self.activity.busy += 1
        try:
            return await self.committer.write_for(self.run, transition, *arguments)
        except AgentsamError as error:
            if error.code != "lease_lost":
                raise
        finally:
            self.activity.busy -= 1
        self.abandon()
        return await self._refuse()

    async def ship(self) -> None:
        """Have other hosts able to fetch whatever the next write may name."""
        if self.replica:
            await self.loop.run_in_executor(None, self.replica.ship)

    async def read(self, query: Callable[..., T], *arguments: Any) -> T:
        """Like a write, it raises no failure of the store into the workflow."""
        try:
            return self.database.read(query, *arguments)
        except AgentsamError as error:
            # What is missing was pruned after this lease was lost, or else is gone for good.
            if error.code in ("run_not_found", "store_corrupt"):
                await self._abort(error)
            self.committer.on_failure(error)
        return await self._refuse()

    def send(self, step: str, entry: JournalEntry) -> None:
        """Journal from any thread, without waiting for the commit."""

        def write() -> None:
            self.committer.write_for(self.run, steps.emit, step, entry).cancel()

        if self.closed:
            return
        try:
            on_loop = asyncio.get_running_loop() is self.loop
        except RuntimeError:
            on_loop = False
        if on_loop:
            write()  # at once, so that it is journalled before the step's result
        else:
            self.loop.call_soon_threadsafe(write, context=NEUTRAL)

    async def settled(self, row: StepRow) -> StepRow:
        """Stays pending for as long as the row is waiting."""
        if row.state != "waiting":
            return row
        await self.check_open()
        future: asyncio.Future[StepRow] = self.loop.create_future()
        self._parked[row.name] = future
        self.activity.watched = True
        self.activity.stir()
        if self._outdated:
            self.refresh()
        try:
            return await future
        finally:
            del self._parked[row.name]

    async def result(self, row: StepRow, kind: Any = Any) -> Any:
        """Wait for the row, then return or raise exactly what was recorded."""
        row = await self.settled(row)
        branch = BRANCH.get()
        while branch:
            branch.last_seq = max(branch.last_seq, row.settled_seq or 0)
            branch = branch.outer
        text = row.value or "null"
        if blobs.is_reference(text):
            text = await self.read(blobs.unpack, text)
        self.bytes_read += len(text)
        if row.state == "failed":
            raise AgentsamError.from_wire(json.loads(text))
        return await self.decode(row.name, text, kind)

    async def decode(self, name: str, text: str, kind: Any) -> Any:
        try:
            return codec.decode(text, kind)
        except ValueError as error:
            await self.incompatible(name, f"its recorded result no longer fits ({error})")

    async def incompatible(self, name: str, why: str) -> NoReturn:
        message = f"The step {name!r} has changed: {why}. Restore the code, then retry the run."
        await self._abort(AgentsamError("step_changed", message, step=name))

    async def _abort(self, error: AgentsamError) -> NoReturn:
        """Not raised, since code that caught it would go on with a guess, or spin for ever."""
        self.end(error)
        await self._refuse()

    async def check_open(self) -> None:
        if self.dormant:  # something other than a wait has moved it
            self.abandon()
        if self.closed:
            await self._refuse()

    async def _refuse(self) -> NoReturn:
        # A loop around a bare `except` would swallow the cancellation for ever.
        self._refusals += 1
        if self._refusals > _REFUSALS_BEFORE_ABANDONING and (
            task := asyncio.current_task(self.loop)
        ):
            self.loop.abandoned.add(task)
            await self.loop.create_future()
        await asyncio.sleep(0)
        raise asyncio.CancelledError

    def refresh(self) -> None:
        """Fetch the waits that were settled while this worker held the run."""
        self._outdated = True
        if not self._refresh_due:
            self._refresh_due = True
            self.loop.call_soon(self._fetch_settled, context=NEUTRAL)

    def _fetch_settled(self) -> None:
        self._refresh_due = False
        if self._parked and not self.closed and not self.dormant:
            self._when_written(self._unpark, claims.settled_waits, list(self._parked))

    def _unpark(self, rows: list[StepRow]) -> None:
        for row in rows:
            future = self._parked.get(row.name)
            if future and not future.done():
                future.set_result(row)

    def _on_still(self) -> None:
        if self._parked and not self.closed and not self.dormant:
            self._when_written(self._suspended, waits.suspend, list(self._parked), self._may_stay())

    def _may_stay(self) -> bool:
        # Suspending withdraws the waits that this pass has not reached, which outdates their rows.
        return (
            self.steps_entered >= STEPS_WORTH_KEEPING
            and not (self.closed or self.draining or self.activity.busy)
            and not any(row.state == "waiting" for row in self._recorded.values())
        )

    def _suspended(self, suspended: bool) -> None:
        if not suspended:
            self.refresh()
        elif self._may_stay():
            self.dormant = True
            self._on_leaving(self)
        else:
            self.abandon()

    def _when_written(
        self, then: Callable[[T], None], transition: Callable[..., T], *arguments: Any
    ) -> None:
        def written(future: asyncio.Future[T]) -> None:
            self.activity.busy -= 1
            if future.cancelled() or getattr(future.exception(), "code", None) == "lease_lost":
                self.abandon()
            elif error := future.exception():  # heartbeats would keep an abandoned lease for ever
                self.committer.on_failure(error)
            else:
                then(future.result())
                self.activity.stir()

        self.activity.busy += 1
        self.committer.write_for(self.run, transition, *arguments).add_done_callback(
            written, context=NEUTRAL
        )
