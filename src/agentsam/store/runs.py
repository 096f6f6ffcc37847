"""Run rows: finding, fencing, creating and moving them."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import uuid4

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Budget
from agentsam.contracts.states import TERMINAL, WAITING, Status, check_move
from agentsam.contracts.values import milliseconds, to_json
from agentsam.store import blobs, journal
from agentsam.store.database import Tx, among
from agentsam.store.queueing import outbox


class RunRow(NamedTuple):
    id: str
    status: str
    kind: str
    workflow: str
    name: str | None
    queue: str
    origin_id: str
    root_id: str
    parent_id: str | None
    depth: int
    relationship: str | None
    lane: str | None
    lease_token: int
    crashes: int
    queued_at: int | None
    created_at: int
    started_at: int | None
    needs: str | None
    replica: str | None
    worktree: str | None
    kept_by: str | None

    @property
    def terminal(self) -> bool:
        return self.status in TERMINAL


COLUMNS = ", ".join(RunRow._fields).replace("replica", "cargo")  # the name of its column
_HELD = (
    f"SELECT {COLUMNS}, ({journal.NEXT_SEQ}) FROM runs"
    " WHERE id = ? AND status = 'running' AND lease_token = ?"
)


class Lease(NamedTuple):
    run_id: str
    token: int


@dataclass(frozen=True)
class NewRun:
    id: str
    workflow: str
    input: str
    """JSON: the arguments, as a list."""
    queue: str
    kind: str = "run"
    name: str | None = None
    priority: int = 0
    relationship: str | None = None
    lane: str | None = None
    dedupe_key: str | None = None
    budget: Budget | None = None
    metadata: dict[str, Any] | None = None
    origin_id: str | None = None
    lane_limit: int | None = None
    needs: str | None = None
    replica: str | None = None
    worktree: str | None = None


_ID_HEADS = itertools.count(uuid4().time_low)


def new_run_id() -> str:
    """The first eight digits count up from a random start; the other 90 bits are random.

    Runs started together then share the pages of every index, and still differ in a short prefix.
    """
    return f"arun_{next(_ID_HEADS) % 2**32:08x}{str(uuid4())[8:]}"


def not_found(run_id: str) -> AgentsamError:
    return AgentsamError("run_not_found", f"There is no run {run_id!r}.")


def find(tx: Tx, run_id: str) -> RunRow | None:
    row = tx.row(f"SELECT {COLUMNS} FROM runs WHERE id = ?", run_id)
    return RunRow._make(row) if row else None


def get(tx: Tx, run_id: str) -> RunRow:
    run = find(tx, run_id)
    if run is None:
        raise not_found(run_id)
    return run


def locked(tx: Tx, run_id: str) -> RunRow:
    tx.lock_tree(run_id)
    return get(tx, run_id)


def fence_ahead(tx: Tx, claimed: dict[str, RunRow]) -> None:
    """Saves the transitions that follow a statement each. It leaves out runs that are locked.

    While a lease holds, what transitions read of a run stays as it was claimed, but for crashes.
    """
    ids, parameters = among(list(claimed))
    rows = tx.unlocked_runs("id, status, lease_token, crashes", f"WHERE id IN {ids}", *parameters)
    for run_id, status, token, crashes in rows:
        run = claimed[run_id]
        if status == "running" and token == run.lease_token and not (crashes or run.crashes):
            tx.fenced[run_id] = run
    if tx.fenced:
        journal.look_ahead(tx, list(tx.fenced))


def fenced(tx: Tx, lease: Lease) -> RunRow:
    """The first thing that every write by a worker does."""
    ahead: RunRow | None = tx.fenced.get(lease.run_id)
    if ahead and ahead.lease_token == lease.token:
        return ahead
    tx.lock_tree(lease.run_id)
    row = tx.row(_HELD, lease.run_id, *lease)
    if row is None:
        raise AgentsamError("lease_lost", f"This worker no longer holds run {lease.run_id}.")
    tx.next_seqs[lease.run_id] = row[-1]
    return RunRow._make(row[:-1])


def existing(tx: Tx, new: NewRun) -> str | None:
    """The run that a repeated start stands for, if there is one."""
    if key := _dedupe_key(tx, new):
        tx.lock(f"start:{key}")  # two starts with one id need none: the loser is tried again
    if same_id := tx.row("SELECT workflow, input FROM runs WHERE id = ?", new.id):
        if same_id[0] != new.workflow or blobs.load(tx, same_id[1]) != json.loads(new.input):
            raise AgentsamError(
                "already_exists", f"Run {new.id} exists with another workflow or other arguments."
            )
        return new.id
    if key:
        return tx.value(  # type: ignore[no-any-return]
            "SELECT id FROM runs WHERE queue = ? AND dedupe_key = ? AND completed_at IS NULL",
            new.queue,
            key,
        )
    return None


def _dedupe_key(tx: Tx, new: NewRun) -> str | None:
    if new.dedupe_key or new.relationship or tx.policies.queue(new.queue).dedupe == "key":
        return new.dedupe_key
    return sha256(f"{new.workflow}\0{new.input}".encode()).hexdigest()


def insert(tx: Tx, new: NewRun, parent: RunRow | None = None, *, held: bool = False) -> None:
    """A held run is queued, but cannot be claimed until it is admitted."""
    limits = {k: v for k, v in vars(new.budget).items() if v is not None} if new.budget else {}
    deadline = limits.pop("deadline", None if parent else tx.policies.timeouts.run_deadline)
    heir_of = parent if parent and new.kind == "run" and not new.replica else new
    tx.run(
        "INSERT INTO runs (id, status, kind, workflow, name, queue, priority, origin_id, root_id,"
        " parent_id, depth, relationship, lane, lane_limit, dedupe_key, budget, queued_at,"
        " deadline_at, created_at, updated_at, metadata, input, needs, cargo, worktree) VALUES"
        " (?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        new.id,
        new.kind,
        new.workflow,
        new.name,
        new.queue,
        new.priority,
        new.origin_id or new.id,
        *((parent.root_id, parent.id, parent.depth + 1) if parent else (new.id, None, 0)),
        new.relationship,
        new.lane,
        new.lane_limit,
        _dedupe_key(tx, new),
        to_json(limits) if limits else None,
        None if held else tx.now,
        None if deadline is None else tx.now + milliseconds(deadline),
        tx.now,
        tx.now,
        to_json(new.metadata, "The metadata") if new.metadata else None,
        blobs.pack(tx, new.id, new.input),
        heir_of.needs,
        heir_of.replica,
        parent.worktree if parent else new.worktree or tx.worktree,
    )
    tx.next_seqs[new.id] = 0
    if not held:
        outbox.post(tx, new.id, tx.now)
    told = {"metadata": new.metadata} if new.metadata else None  # its keys may be an event's own
    journal.append(tx, new.id, "run.created", new.workflow, told)
    journal.append(tx, new.id, "run.queued", new.queue, status=Status.QUEUED)
    tx.topics.add("work")


def admit(tx: Tx, run_id: str) -> None:
    tx.run("UPDATE runs SET queued_at = ? WHERE id = ? AND status = 'queued'", tx.now, run_id)
    outbox.post(tx, run_id, tx.now)
    tx.topics.add("work")


def move(
    tx: Tx, run: RunRow, status: Status, *, output: str | None = None, error: str | None = None
) -> None:
    """To any state but running, which takes a `lease`. Whatever lease there was is over."""
    check_move(run.id, run.status, status)
    tx.fenced.pop(run.id, None)
    tx.run(
        "UPDATE runs SET status = ?, lease_owner = NULL, lease_expires_at = NULL, queued_at = ?,"
        " completed_at = ?, updated_at = ?, output = ?, error = ? WHERE id = ?",
        status.value,
        tx.now if status == Status.QUEUED else None,
        tx.now if status in TERMINAL else None,
        tx.now,
        output,
        error,
        run.id,
    )
    if status == Status.QUEUED:
        outbox.post(tx, run.id, tx.now)
    # Even a suspension concerns other workers: it frees a slot, and may set a timer.
    tx.topics.add("work")


def lease(tx: Tx, run: RunRow, owner: str, lease_ms: int) -> RunRow:
    """The one move to running. The new token fences out every earlier holder."""
    check_move(run.id, run.status, Status.RUNNING)
    tx.run(
        "UPDATE runs SET status = 'running', lease_owner = ?, lease_token = lease_token + 1,"
        " lease_expires_at = ?, queued_at = NULL, stirred = 0, kept_by = NULL, updated_at = ?,"
        " started_at = coalesce(started_at, ?) WHERE id = ? AND status = 'queued'",
        owner,
        tx.now + lease_ms,
        tx.now,
        tx.now,
        run.id,
    )
    return run._replace(status=Status.RUNNING, lease_token=run.lease_token + 1)


def note_progress(tx: Tx, run: RunRow) -> None:
    if run.crashes:
        tx.run("UPDATE runs SET crashes = 0 WHERE id = ?", run.id)
        tx.topics.add("work")  # its worker may take another suspect


def wake(tx: Tx, run_id: str, cause: str) -> None:
    run = get(tx, run_id)
    if run.status in WAITING:
        move(tx, run, Status.QUEUED)
        journal.append(tx, run.id, "run.woken", step=cause, status=Status.QUEUED)
    elif run.status == Status.RUNNING:
        tx.run("UPDATE runs SET stirred = 1 WHERE id = ?", run.id)
        tx.topics.add("work")


def children(tx: Tx, parent_id: str) -> list[RunRow]:
    rows = tx.rows(f"SELECT {COLUMNS} FROM runs WHERE parent_id = ? ORDER BY serial", parent_id)
    return [RunRow._make(row) for row in rows]
