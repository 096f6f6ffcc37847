"""Queue Control: which runs a worker gets, and the leases that it holds on them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from agentsam.contracts.policies import QueuePolicy
from agentsam.contracts.states import Status
from agentsam.contracts.values import milliseconds
from agentsam.store import blobs, journal, runs, step_rows
from agentsam.store.database import Tx, placeholders
from agentsam.store.queueing import suspects, sweeps, throttles
from agentsam.store.queueing.keepers import Keepers
from agentsam.store.queueing.parallelism import TreeLimiter
from agentsam.store.runs import COLUMNS, Lease, RunRow
from agentsam.store.step_rows import StepRow

ABSENT_HOST_MS = 600_000
"""After this long, any worker takes a poller or cleanup that was meant for one host."""
_LOCKED_FOR_MS = 20


@dataclass(frozen=True)
class Claimant:
    """A worker, and what it is able and willing to run."""

    id: str
    lease_ms: int
    workflows: tuple[str, ...]
    queues: tuple[str, ...] | None = None
    root_id: str | None = None
    runtimes: tuple[str, ...] = ()
    place: str = ""
    """Its host and folder, for the pollers and cleanups that look at files there."""

    def condition(self, now: int) -> tuple[str, tuple[str | int, ...]]:
        sql = f"runs.workflow IN ({placeholders(self.workflows) or 'NULL'})"
        parameters: tuple[str | int, ...] = self.workflows
        if self.queues is not None:
            sql += f" AND runs.queue IN ({placeholders(self.queues)})"
            parameters += self.queues
        offers = (self.place, *self.runtimes)
        sql += (
            f" AND (runs.needs IS NULL OR runs.needs IN ({placeholders(offers)})"
            " OR (runs.kind <> 'run' AND runs.queued_at <= ?))"
        )
        parameters += (*offers, now - ABSENT_HOST_MS)
        if self.root_id is not None:
            sql += " AND runs.root_id = ?"
            parameters += (self.root_id,)
        return sql, parameters


class Claim(NamedTuple):
    run: RunRow
    input: str
    steps: list[StepRow] | None
    """Not loaded for the worker that kept the run in memory when it last suspended."""

    @property
    def lease(self) -> Lease:
        return Lease(self.run.id, self.run.lease_token)

    @property
    def is_new(self) -> bool:
        """The first claim of a tree."""
        return self.run.started_at is None and self.run.parent_id is None


@dataclass
class Tick:
    now: int
    claims: list[Claim] = field(default_factory=list)
    held: dict[Lease, bool] = field(default_factory=dict)
    """The leases that the worker had and still has, and whether a wait of theirs was settled."""
    next_due: int | None = None
    paused: dict[str, int] = field(default_factory=dict)
    """Until when each queue is held back by its rate limit or for a batch to fill."""
    is_alone: bool = False
    """The worker holds only a run's last try, which may now begin."""


def tick(tx: Tx, worker: Claimant, slots: int) -> Tick:
    """Everything that a worker needs to know or do when it looks at the store."""
    sweeps.sweep(tx)
    result = Tick(tx.now)
    held = tx.rows(
        "SELECT id, lease_token, stirred, crashes FROM runs"
        " WHERE lease_expires_at IS NOT NULL AND lease_owner = ?",
        worker.id,
    )
    result.held = {Lease(run_id, token): bool(stirred) for run_id, token, stirred, _ in held}
    apart, keepers = suspects.Suspects(row[-1] for row in held), Keepers(tx, worker.id)
    for queue in _queues_with_work(tx) if slots > 0 else ():
        if free := slots - len(result.claims):
            _claim_from(tx, worker, queue, free, result, apart, keepers)
    if apart.has_last_try and len(held) + len(result.claims) == 1:
        only = held[0][0] if held else result.claims[0].run.id
        result.is_alone = suspects.begin_last_try(tx, only)
    times = sweeps.next_due(tx), keepers.look_again_at, *result.paused.values()
    result.next_due = min((time for time in times if time is not None), default=None)
    if tx.skipped:  # nobody says when a lock is free again
        result.next_due = tx.now + _LOCKED_FOR_MS
    return result


def _queues_with_work(tx: Tx) -> list[str]:
    """Highest priority first. It hops along the index, so a long backlog costs nothing."""
    queues: list[str] = []
    while queue := tx.value(
        "SELECT min(queue) FROM runs WHERE queued_at IS NOT NULL AND queue > ?",
        queues[-1] if queues else "",
    ):
        queues.append(queue)
    return sorted(queues, key=lambda queue: -tx.policies.queue(queue).priority)


def _claim_from(
    tx: Tx,
    worker: Claimant,
    queue: str,
    slots: int,
    result: Tick,
    apart: suspects.Suspects,
    keepers: Keepers,
) -> None:
    if worker.queues is not None and queue not in worker.queues:
        return
    policy = tx.policies.queue(queue)
    wanted = min(slots, _allowance(tx, queue, policy, result))
    limiter = TreeLimiter(tx)
    condition, parameters = worker.condition(tx.now)
    while wanted > 0 and not apart.has_last_try:
        (skip, full), (leave, kept) = limiter.condition(), keepers.condition()
        rows = tx.unlocked_runs(
            f"{COLUMNS}, input",
            f"WHERE queued_at IS NOT NULL AND queue = ? AND {condition}{skip}{leave}"
            f"{apart.condition()} ORDER BY priority DESC, queued_at, serial LIMIT ?",
            queue,
            *parameters,
            *full,
            *kept,
            wanted,
        )
        admitted = []
        for row in rows:
            run = RunRow._make(row[:-1])
            if apart.admits(run) and keepers.admits(run) and limiter.admits(run):
                apart.add(run)
                admitted.append((run, row[-1]))
        if admitted:
            journal.look_ahead(tx, [run.id for run, _ in admitted])
            replayed = [run.id for run, _ in admitted if run.kept_by != worker.id]
            steps = step_rows.load_each(tx, replayed) if replayed else {}
            for run, packed in admitted:
                leased = _lease(tx, worker, run, policy)
                result.claims.append(Claim(leased, blobs.unpack(tx, packed), steps.get(run.id)))
        if len(rows) < wanted:
            return
        wanted -= len(admitted)


def _allowance(tx: Tx, queue: str, policy: QueuePolicy, result: Tick) -> int:
    """How many runs the queue's policy lets start now."""
    allowed = 2**31
    if policy.concurrency is not None:
        # Slots in use are counted from the leases, so none can leak.
        tx.lock(f"queue:{queue}")
        allowed = policy.concurrency - tx.value(
            "SELECT count(*) FROM runs WHERE lease_expires_at IS NOT NULL AND queue = ?", queue
        )
    if policy.rate_limit is not None:
        free, next_free = throttles.free_slots(tx, f"queue:{queue}", policy.rate_limit)
        allowed = min(allowed, free)
        if not free:
            result.paused[queue] = next_free
    if policy.batch_size is not None:
        waiting = tx.column(
            "SELECT queued_at FROM runs WHERE queued_at IS NOT NULL AND queue = ? LIMIT ?",
            queue,
            policy.batch_size,
        )
        released_at = min(waiting, default=tx.now) + milliseconds(policy.batch_wait)
        if len(waiting) < policy.batch_size and released_at > tx.now:
            result.paused[queue] = max(released_at, result.paused.get(queue, 0))
            return 0
        allowed = min(allowed, policy.batch_size)
    return allowed


def _lease(tx: Tx, worker: Claimant, run: RunRow, policy: QueuePolicy) -> RunRow:
    leased = runs.lease(tx, run, worker.id, worker.lease_ms)
    if policy.rate_limit is not None:
        throttles.take_slot(tx, f"queue:{run.queue}", tx.now + milliseconds(policy.rate_period))
    journal.append(tx, run.id, "run.started", worker.id, status=Status.RUNNING)
    return leased


def settled_waits(tx: Tx, lease: Lease, names: list[str]) -> list[StepRow]:
    """Those of a running run's waits that are no longer open."""
    run = runs.fenced(tx, lease)
    tx.run("UPDATE runs SET stirred = 0 WHERE id = ?", run.id)
    rows = (step_rows.find(tx, run.id, name) for name in names)
    return [row for row in rows if row and row.state != "waiting"]


def release(tx: Tx, lease: Lease) -> None:
    """Hand a run back unfinished. It does not count as a crash."""
    run = runs.fenced(tx, lease)
    suspects.requeue(tx, run, run.crashes)
