"""The worker: claims runs, executes them on one event loop, and keeps their leases alive."""

import asyncio
import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from uuid import uuid4

from agentsam.contracts.errors import invalid
from agentsam.contracts.values import Duration, milliseconds
from agentsam.engine import dispatch
from agentsam.engine.announcer import Announcer
from agentsam.engine.committer import Committer
from agentsam.engine.execution import RunExecution
from agentsam.engine.host import DEFAULT_CONCURRENCY, GRACE_SECONDS, HOST, Host
from agentsam.engine.loop import WorkflowLoop
from agentsam.engine.residents import Residents
from agentsam.engine.threads import Threads
from agentsam.store import retention
from agentsam.store.database import Listener
from agentsam.store.queueing import claims, suspects, workers
from agentsam.store.queueing.claims import Claim, Claimant, Tick

_LOOK_ANYWAY_SECONDS = 1.0  # in case a wake-up was lost
_PRUNE_EVERY_MS = 60_000
_GATHER_SECONDS_PER_RUN = 0.002
_GATHER_SECONDS_AT_MOST = 0.05


def new_worker_id() -> str:
    return f"{socket.gethostname()}:{os.getpid()}:{uuid4().hex[:6]}"


class Worker:
    def __init__(self, host: Host, claimant: Claimant, concurrency: int) -> None:
        self._host = host
        self._database = host.database
        self._claimant = claimant
        self._concurrency = concurrency
        self._threads = Threads()
        self._executions: dict[RunExecution, asyncio.Task[None]] = {}
        self._residents = Residents(host.project)
        self._alone = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._look = asyncio.Event()
        self._grace: float | None = None
        self._failure: BaseException | None = None
        self._prune_at = 0

    @property
    def stopped(self) -> bool:
        """Whether it was told to stop, as against having run out of work."""
        return self._grace is not None

    def run(self, *, patience_ms: int | None = None) -> None:
        """Work until stopped or, with a patience, until nothing will be due within that time."""
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop()
            raise invalid("A worker runs its own event loop; call it with asyncio.to_thread.")
        stops = (signal.SIGINT, signal.SIGTERM)
        on_main_thread = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.getsignal(number) for number in stops if on_main_thread}
        loop = WorkflowLoop()
        try:
            for number in earlier:
                loop.add_signal_handler(number, self.stop)
            with self._heartbeats():
                loop.run_until_complete(self.work(patience_ms))
        finally:
            loop.shut_down()
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        """From any thread. Steps get `grace` seconds to finish; then their runs are handed back."""
        self._grace = 0 if self.stopped else grace  # asked twice means now
        if self._loop:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._look.set)

    async def work(self, patience_ms: int | None) -> None:
        """The part of `run` that needs no thread or signal. The loop must be a WorkflowLoop."""
        self._loop = loop = asyncio.get_running_loop()
        self._announcer = Announcer()
        HOST.set(self._host)
        committer = Committer(self._database, self._fail)
        listener = self._host.services.listen_for_work(
            lambda: self._free_slots() > 0,
            foreground=self._claimant.root_id is not None,
        )
        loop.add_reader(listener, self._woken, listener)
        try:
            await self._claim_until_done(committer, patience_ms)
        finally:
            loop.remove_reader(listener)
            listener.close()
            await self._wind_down()
        if self._failure:
            raise self._failure

    def _awake(self) -> list[RunExecution]:
        return [execution for execution in list(self._executions) if not execution.dormant]

    def _free_slots(self) -> int:
        return self._concurrency - sum(not execution.has_left for execution in self._awake())

    def _woken(self, listener: Listener) -> None:
        listener.drain()
        self._look.set()

    async def _claim_until_done(self, committer: Committer, patience_ms: int | None) -> None:
        idle_since: int | None = None
        while not self.stopped:
            self._look.clear()
            slots = self._free_slots()
            written = committer.write(claims.tick, self._claimant, slots)
            await asyncio.wait([written])
            if written.cancelled():
                return
            tick = written.result()
            self._tell_executions(tick)
            for claim in tick.claims:
                if not self._residents.resume(claim):
                    self._start(claim, committer)
            if self._prune(tick.now):
                continue
            if patience_ms is not None:
                # A poller's checks are not progress, or an endless one would keep us for ever.
                if any(execution.run.kind == "run" for execution in self._awake()):
                    idle_since = None
                elif idle_since is None:
                    idle_since = tick.now
                if idle_since is not None and self._is_done(idle_since + patience_ms, tick):
                    return
            if 1 < (new := sum(claim.is_new for claim in tick.claims)) < slots:
                # Runs are streaming in. Taken in groups they share commits, which leaves the store
                # to whoever is starting them.
                await asyncio.sleep(min(new * _GATHER_SECONDS_PER_RUN, _GATHER_SECONDS_AT_MOST))
            await self._sleep(tick)

    def _prune(self, now: int) -> bool:
        """Returns whether there may be more to prune, or releases to claim."""
        ttl = self._database.policies.timeouts.idle_retention_ttl
        if ttl is None or now < self._prune_at or self._claimant.root_id:
            return False
        if not self._database.write(retention.prune, milliseconds(ttl)).more:
            self._prune_at = now + _PRUNE_EVERY_MS
        return True

    def _is_done(self, until: int, tick: Tick) -> bool:
        if self._awake():
            return False
        return not self._database.read(workers.has_work, self._claimant, until, tick.paused)

    def _tell_executions(self, tick: Tick) -> None:
        if tick.is_alone:
            self._alone.set()
        else:
            self._alone.clear()
        for execution in self._awake():
            stirred = tick.held.get(execution.lease)
            if stirred is None:
                execution.abandon()
            elif stirred:
                execution.refresh()

    def _start(self, claim: Claim, committer: Committer) -> None:
        execution = RunExecution(claim, committer, self._threads, self._announcer, self._on_leaving)

        def finished(task: asyncio.Task[None]) -> None:
            del self._executions[execution]
            self._look.set()
            if not task.cancelled() and (error := task.exception()):
                self._fail(error)

        async def body() -> None:
            if claim.run.crashes >= suspects.ALONE_AFTER:
                await self._alone.wait()
            await dispatch.enter(execution, self._host.registry, self._host.project)

        self._executions[execution] = asyncio.create_task(execution.execute(body()))
        self._executions[execution].add_done_callback(finished)

    def _on_leaving(self, execution: RunExecution) -> None:
        """Its slot is filled again by the very commit that frees it."""
        if execution.dormant:
            self._residents.keep(execution)
        self._look.set()

    async def _sleep(self, tick: Tick) -> None:
        seconds = _LOOK_ANYWAY_SECONDS
        if tick.next_due is not None:
            seconds = min(seconds, (tick.next_due - tick.now) / 1000)
        alarm = asyncio.get_running_loop().call_later(seconds, self._look.set)
        await self._look.wait()
        alarm.cancel()

    async def _wind_down(self) -> None:
        loop = asyncio.get_running_loop()
        began = loop.time()
        while self._executions:
            self._residents.clear()
            out_of_time = loop.time() - began >= (self._grace or 0)
            for execution in self._executions:
                execution.draining = True
                if out_of_time or not execution.activity.busy:
                    execution.hand_back()
            await asyncio.wait(self._executions.values(), timeout=0.02)

    def _fail(self, error: BaseException) -> None:
        """Stop at once and write nothing more. The leases lapse, and nothing recorded is lost."""
        self._failure = self._failure or error
        self._grace = 0
        for execution in self._executions:
            execution.abandon()
        self._look.set()

    @contextlib.contextmanager
    def _heartbeats(self) -> Iterator[None]:
        """On a thread, so that a step which blocks the loop does not lose its lease."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self._claimant.lease_ms / 3000):
                with contextlib.suppress(Exception):  # the loop meets the same failure, and stops
                    workers.beat(self._database, self._claimant)

        self._database.write(workers.heartbeat, self._claimant)
        thread = threading.Thread(target=beat, name="agentsam-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            if not self._failure:
                self._database.write(workers.sign_off, self._claimant)


def new_worker(
    host: Host,
    concurrency: int = DEFAULT_CONCURRENCY,
    lease: Duration | None = None,
    queues: Sequence[str] | None = None,
    root_id: str | None = None,
) -> Worker:
    """With a `root_id`, it claims only the runs of that tree."""
    policies = host.database.policies
    lease_ms = milliseconds(policies.timeouts.lease_timeout if lease is None else lease)
    if concurrency < 1 or lease_ms < 100:
        raise invalid("A worker needs a concurrency of at least 1 and a lease of 0.1 seconds.")
    served = tuple(map(policies.check_queue, queues)) if queues else None
    runtimes = host.fleet.offers() if host.fleet else ()
    claimant = Claimant(
        new_worker_id(), lease_ms, host.registry.names(), served, root_id, runtimes, host.place
    )
    return Worker(host, claimant, concurrency)
