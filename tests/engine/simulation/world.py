"""Real workers on a real store, moved one turn of their loops at a time by a seed.

Nothing here uses a thread or the real time, so on SQLite a seed always plays out the same way.
"""

import asyncio
import itertools
import random
from unittest.mock import patch

from agentsam import AgentsamError, App, Budget, QueuePolicy
from agentsam.contracts.limits import MAX_CRASHES
from agentsam.engine import execution, residents
from agentsam.engine.app import host_of
from agentsam.engine.loop import WorkflowLoop
from agentsam.engine.worker import new_worker
from agentsam.store.queueing import sweeps, workers
from agentsam.testing import FakeClock
from tests.engine.driving import database, sql
from tests.engine.faults import Fuse
from tests.engine.simulation import memory
from tests.engine.simulation.invariants import NARROW, Checker
from tests.engine.simulation.programs import KEYS, Witness, interpret, make_program

LEASE_SECONDS = 15
MOVES = 150
_EPOCH_MS = FakeClock().now_ms()
_FAIR_REFUSALS = {"run_terminal", "approval_expired", "input_expired"}


class _Loop(WorkflowLoop):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def time(self):
        return (self._clock.now_ms() - _EPOCH_MS) / 1000

    def turn(self):
        """False if there was nothing to do."""
        is_due = self._scheduled and self._scheduled[0].when() < self.time() + 1e-6
        if not (self._ready or is_due or self._selector.select(0)):
            return False
        self._stopping = True  # so that it does not block; `run_forever` would cost more
        asyncio._set_running_loop(self)
        try:
            self._run_once()
        finally:
            asyncio._set_running_loop(None)
            self._stopping = False
        return True


class Process:
    """A worker that runs only when it is given a turn; in between it is as good as frozen."""

    def __init__(self, world, concurrency):
        self.app = world.open_app()
        self.fuse = Fuse(self.app)
        self.frozen = False
        host = host_of(self.app)
        host.witness, host.kill = world.witness, self.kill
        self.worker = new_worker(host, concurrency, LEASE_SECONDS)
        world.witness.worker_ids[host] = self.worker._claimant.id
        self.loop = _Loop(world.clock)
        self.task = self.loop.create_task(self.worker.work(None))
        self.loop.set_exception_handler(lambda _, what: world.witness.problems.append(what))

    def beat(self):
        if not self.frozen and not self.fuse.blown:
            workers.beat(database(self.app), self.worker._claimant)

    def kill(self):
        self.fuse.blown = True
        self.worker.stop(grace=0)

    def close(self):
        """A worker ends only by being stopped or by the crash that was planned for it."""
        self.loop.shut_down()
        self.app.close()
        if (error := self.task.exception()) and not self.fuse.blown:
            raise error


def play_in_memory(seed, folder):
    with patch("agentsam.engine.host.open_store", memory.emptied().opened):
        return World(seed, None, folder).play()


class World:
    def __init__(self, seed, url, folder):
        self.rng = random.Random(seed)
        random.seed(seed)  # for the engine's jitter
        self.clock = FakeClock()
        self.witness = Witness()
        self.checker = Checker(self.witness)
        self._url, self._folder = url, folder
        self._numbers = itertools.count()
        self.app = self.open_app()
        self.processes = []

    def open_app(self):
        queues = {"narrow": QueuePolicy(concurrency=NARROW)}
        app = App(self._url, project=self._folder, clock=self.clock, queues=queues)
        app.workflow(interpret)
        return app

    def play(self):
        """Its runs are short, so in most seeds far fewer steps are enough to stay resident."""
        with (
            patch.object(execution, "STEPS_WORTH_KEEPING", self.rng.choice((1, 1, 3, 32))),
            patch.object(residents, "_SECONDS_PER_STEP", self.rng.choice((0.05, 30, 30))),
            patch.object(residents, "MAX_RUNS", self.rng.choice((1, 64, 64))),
        ):
            return self._play()

    def _play(self):
        moves = {
            self._work: 40,
            self._pass_time: 10,
            self._answer: 8,
            self._signal: 3,
            self._start: 2,
            self._harm: 4,
            self._overtake: 2,
            self._cancel: 0.5,
            self._retry: 1,
            self._prune: 0.2,
        }
        try:
            for move in [self._start, *self.rng.choices([*moves], [*moves.values()], k=MOVES)]:
                while len(self.processes) < 2:
                    self.processes.append(Process(self, self.rng.choice((1, 2, 8))))
                move()
            self._finish()
        finally:
            for process in self.processes:
                process.kill()
            self._bury()
            self.app.close()
        return self.checker.event_types

    def _check(self):
        database(self.app).read(self.checker.check)

    def _turns(self, process, count):
        for _ in range(count):
            commits = process.fuse.commits
            if not process.loop.turn():
                return
            if process.fuse.commits > commits:
                self._check()
            if process.task.done():
                self.processes.remove(process)
                process.close()
                return

    def _bury(self):
        while dying := [p for p in self.processes if p.fuse.blown or p.worker.stopped]:
            for process in dying:
                process.loop.turn()
                if process.task.done():
                    self.processes.remove(process)
                    process.close()
            self.clock.advance(0.02)

    def _as_user(self, action, *arguments, **options):
        try:
            action(*arguments, **options)
        except AgentsamError as error:
            if error.code not in _FAIR_REFUSALS:
                raise
        self._check()

    def _pick(self, condition):
        found = sql(self.app, f"SELECT id FROM runs WHERE {condition} ORDER BY serial")
        return self.rng.choice(found)[0] if found else None

    def _work(self):
        process = self.rng.choice(self.processes)
        if not process.frozen:
            self._turns(process, self.rng.choice((1, 2, 5, 12)))

    def _pass_time(self):
        for _ in range(self.rng.choice((1, 1, 1, 5))):
            self.clock.advance(self.rng.choice((0.05, 1, 5)))
            for process in self.processes:
                process.beat()

    def _start(self):
        tree = f"tree-{next(self._numbers)}"
        budget = Budget(
            max_model_calls=self.rng.choice((None, 1, 3)),
            max_child_runs=self.rng.choice((None, None, 3)),
            max_parallel_children=self.rng.choice((None, 1, 2)),
            deadline=self.rng.choice((None, None, None, 90)),
        )
        options = {"run_id": tree, "budget": budget, "delay": self.rng.choice((0, 0, 0, 10))}
        self._as_user(self.app.start, interpret, tree, make_program(self.rng), **options)

    def _open_waits(self):
        return sql(
            self.app,
            "SELECT run_id, steps.name, steps.kind, key FROM steps JOIN runs ON id = run_id"
            " WHERE state = 'waiting' AND steps.kind IN ('event', 'approval', 'input')"
            " ORDER BY serial, steps.name",
        )

    def _answer(self, wait=None):
        if not (wait := wait or self.rng.choice(self._open_waits() or [None])):
            return
        run_id, name, kind, key = wait
        number = str(next(self._numbers))
        wait_id = next((w.id for w in self.app.get(run_id).waits if w.name == name), None)
        if wait_id is None:
            return
        if kind == "event":
            self._as_user(self.app.signal, run_id, key, number)
        elif kind == "input":
            self._as_user(self.app.answer, run_id, number, wait_id)
        elif self.rng.random() < 0.8:
            self.witness.approved.add(number)
            self._as_user(self.app.approve, run_id, wait_id, note=number)
        else:
            self._as_user(self.app.reject, run_id, wait_id, note=number)

    def _signal(self):
        event = self.rng.choice(KEYS), next(self._numbers)
        dedupe_key = self.rng.choice((None, "again"))
        if self.rng.random() < 0.3:
            self._as_user(self.app.publish, *event, dedupe_key=dedupe_key)
        elif run_id := self._pick("kind = 'run'"):
            self._as_user(self.app.signal, run_id, *event, dedupe_key=dedupe_key)

    def _harm(self):
        process = self.rng.choice(self.processes)
        harm = self.rng.choice(("freeze", "freeze", "fuse", "kill", "stop"))
        if process.frozen or harm == "freeze":
            process.frozen = not process.frozen
        elif harm == "fuse":
            process.fuse.blow(
                after_commits=self.rng.randint(0, 3), committed=self.rng.random() < 0.5
            )
        elif harm == "kill":
            process.kill()
            self._turns(process, 20)
        else:
            process.worker.stop(grace=self.rng.choice((0, 10)))

    def _overtake(self):
        """One worker stalls past its leases, and wakes up when the other is part of the way."""
        stalled, other = self.rng.sample(self.processes, 2)
        stalled.frozen = other.frozen = False
        for _ in range(2):
            self.clock.advance(LEASE_SECONDS / 2)
            other.beat()
        self._turns(other, self.rng.randint(2, 8))
        self._turns(stalled, 6)

    def _cancel(self):
        if run_id := self._pick("kind <> 'cleanup'"):
            self._as_user(self.app.cancel, run_id)

    def _retry(self):
        if run_id := self._pick("parent_id IS NULL AND error IS NOT NULL"):
            self._as_user(self.app.retry, run_id)

    def _prune(self):
        self._as_user(self.app.prune, 30)

    def _finish(self):
        """With the faults over and every question answered, all runs must end."""
        for process in self.processes:
            process.frozen = False
            self._turns(process, 3)  # one that lost its leases gets to try its writes
        for process in self.processes:
            process.kill()
        self._bury()
        doomed = sql(self.app, "SELECT id FROM runs WHERE crashes >= ?", MAX_CRASHES)
        healthy = None
        for _ in range(500):
            if healthy not in self.processes:  # a step may still kill it
                self.processes.append(healthy := Process(self, 8))
            commits = None
            while commits != healthy.fuse.commits and healthy in self.processes:
                commits = healthy.fuse.commits
                self._turns(healthy, 12)
            self._bury()
            if not self._pick("completed_at IS NULL"):
                break
            for wait in self._open_waits():
                self._answer(wait)
            due = database(self.app).read(sweeps.next_due) or 0
            self.clock.advance(min(10, max(1, (due - self.clock.now_ms()) / 1000)))
            healthy.beat()
        else:
            raise AssertionError(f"{self._pick('completed_at IS NULL')} never ended")
        self._check()
        cleanups = "SELECT parent_id FROM runs WHERE kind = 'cleanup' AND status = 'completed'"
        assert {row[0] for row in sql(self.app, cleanups)} <= self.witness.cleaned
        # A retry copies the children that had ended, and those have had no lease.
        crashed = "SELECT id FROM runs WHERE error LIKE ? AND lease_token > 0"
        given_up = sql(self.app, crashed, '{"code":"process_crashed"%')
        innocent = {row[0] for row in {*given_up} - {*doomed}} - self.witness.killers
        assert not innocent, f"{innocent} was given up on for the crashes of another"
