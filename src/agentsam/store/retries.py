"""Retrying a run. Terminal states are final, so a retry is a new tree with a copy of the past."""

import json
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Budget
from agentsam.contracts.states import Status
from agentsam.contracts.values import to_json
from agentsam.store import blobs, children, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.runs import NewRun, RunRow
from agentsam.store.step_rows import StepRow

_COPIED_STEP = "name, kind, state, attempt, key, wait_id, reason, signal_id, created_at, request"


def retry(tx: Tx, run_id: str, budget: Budget | None = None) -> str:
    """A child is retried with the ancestors that ended with it. Repeating returns the same id."""
    run = start_of(tx, run_id)
    if run.kind == "poll":
        raise AgentsamError("conflict", f"Run {run.parent_id} has gone on without this poller.")
    tx.run("DELETE FROM dead_letters WHERE run_id = ?", run_id)
    earlier: str | None = tx.value("SELECT retried_as FROM runs WHERE id = ?", run.id)
    return earlier or _resume(tx, run, None, budget)


def start_of(tx: Tx, run_id: str) -> RunRow:
    run = runs.locked(tx, run_id)
    if not _ended_badly(run):
        raise AgentsamError(
            "conflict",
            f"Run {run.id} is {run.status}; only a failed, cancelled or timed-out run is retried.",
        )
    while run.parent_id and run.kind != "cleanup":
        parent = runs.get(tx, run.parent_id)
        if not _ended_badly(parent):
            break
        run = parent
    return run


def _ended_badly(run: RunRow) -> bool:
    return run.terminal and run.status != Status.COMPLETED


def _resume(tx: Tx, old: RunRow, parent: RunRow | None, budget: Budget | None = None) -> str:
    new = _insert_like(tx, old, parent, budget)
    journal.append(tx, new.id, "run.retried", old.id, {"retryOf": old.id})
    tx.run("UPDATE runs SET retried_as = ? WHERE id = ?", new.id, old.id)
    tx.run("DELETE FROM dead_letters WHERE run_id = ?", old.id)
    kept, unfinished = _what_stands(tx, old)
    new_ids = {}
    for child in runs.children(tx, old.id):
        if child.id in unfinished:
            new_ids[child.id] = _resume(tx, child, new)
        elif child.name in kept and child.kind != "cleanup":
            new_ids[child.id] = _copy_finished(tx, child, new)
        elif child.kind == "poll":
            tx.run("DELETE FROM dead_letters WHERE run_id = ?", child.id)
    # What is in the journal under a kept step stays true, except how a resumed child ended.
    events = [
        event
        for event in _events(tx, old.id)
        if event["step"] in kept
        and event["status"] is None
        and not (
            event["type"] == "run.status" and json.loads(event["data"])["childRunId"] in unfinished
        )
    ]
    _copy_history(tx, old.id, new.id, list(kept.values()), events, new_ids)
    return new.id


def _what_stands(tx: Tx, run: RunRow) -> tuple[dict[str, StepRow], set[str]]:
    """The steps that the retry keeps, and the children that it resumes."""
    settled = [row for row in step_rows.load_all(tx, run.id) if row.settled_seq is not None]
    culprit = _failed_step(tx, run, settled)
    # A cleanup has been spent. What was journalled after the failure was about the failure.
    kept = {
        row.name: row
        for row in settled
        if row.kind != "cleanup"
        and row is not culprit
        and not (culprit and _seq(row) > _seq(culprit) and _is_aftermath(row))
    }
    observed = {
        name: set(blobs.load(tx, request)["children"])
        for name, request in tx.rows(
            "SELECT name, request FROM steps"
            " WHERE run_id = ? AND kind IN ('join', 'cancel') AND state = 'done'",
            run.id,
        )
    }
    accepted = set().union(*observed.values()) - observed.get(
        culprit.name if culprit else "", set()
    )
    unfinished = {
        child.id
        for child in runs.children(tx, run.id)
        if child.kind == "run" and _ended_badly(child) and child.id not in accepted
    }
    for name, child_ids in observed.items():
        if child_ids & unfinished:
            kept.pop(name, None)
    return kept, unfinished


def _failed_step(tx: Tx, run: RunRow, settled: list[StepRow]) -> StepRow | None:
    """The one that the error names or, if the workflow raised its own, the last one."""
    error = json.loads(tx.value("SELECT error FROM runs WHERE id = ?", run.id))
    if run.status != Status.FAILED or error["code"] in ("step_changed", "process_crashed"):
        return None
    named = [row for row in settled if row.name == error["step"]]
    last = sorted((row for row in settled if row.kind != "record"), key=_seq)[-1:]
    return next((row for row in named + last if row.state == "failed" or row.kind == "join"), None)


def _seq(row: StepRow) -> int:
    return row.settled_seq or 0


def _is_aftermath(row: StepRow) -> bool:
    return row.state == "failed" or row.kind == "record"


def _insert_like(tx: Tx, old: RunRow, parent: RunRow | None, budget: Budget | None) -> RunRow:
    ((priority, lane_limit, dedupe_key, limits, usage, deadline_at, metadata, input),) = tx.rows(
        "SELECT priority, lane_limit, dedupe_key, budget, usage, deadline_at, metadata, input"
        " FROM runs WHERE id = ?",
        old.id,
    )
    deadline = deadline_at and (deadline_at - old.created_at) / 1000
    changes = {k: v for k, v in vars(budget).items() if v is not None} if budget else {}
    new = NewRun(
        runs.new_run_id(),
        old.workflow,
        blobs.unpack(tx, input),
        old.queue,
        old.kind,
        old.name,
        priority=priority,
        relationship=old.relationship if parent else None,
        lane=old.lane if parent else None,
        lane_limit=lane_limit,
        dedupe_key=dedupe_key,
        budget=Budget(**json.loads(limits or "{}") | {"deadline": deadline} | changes),
        metadata=json.loads(metadata or "null"),
        origin_id=old.origin_id,
        needs=old.needs,
        replica=old.replica,
        worktree=old.worktree,
    )
    if twin := runs.existing(tx, new):
        raise AgentsamError("conflict", f"Run {twin} has the same dedupe key and is unfinished.")
    runs.insert(tx, new, parent, held=bool(parent and children.lane_is_full(tx, parent, new)))
    # What was spent stays spent, so retrying is no way around a budget.
    tx.run("UPDATE runs SET usage = ?, retry_of = ? WHERE id = ?", usage, old.id, new.id)
    return runs.get(tx, new.id)


def _copy_finished(tx: Tx, old: RunRow, parent: RunRow) -> str:
    new_id = runs.new_run_id()
    same = (
        "status, kind, workflow, name, queue, priority, origin_id, relationship, lane, lane_limit,"
        " budget, usage, deadline_at, created_at, started_at, completed_at, updated_at, metadata,"
        " error, input, output, needs, cargo"
    )
    tx.run(
        f"INSERT INTO runs (id, root_id, parent_id, depth, retry_of, {same})"
        f" SELECT ?, ?, ?, ?, id, {same} FROM runs WHERE id = ?",
        new_id,
        parent.root_id,
        parent.id,
        parent.depth + 1,
        old.id,
    )
    new = runs.get(tx, new_id)
    new_ids = {
        child.id: _copy_finished(tx, child, new)
        for child in runs.children(tx, old.id)
        if child.kind != "cleanup"
    }
    settled = [row for row in step_rows.load_all(tx, old.id) if row.settled_seq is not None]
    _copy_history(tx, old.id, new_id, settled, _events(tx, old.id), new_ids)
    return new_id


def _events(tx: Tx, run_id: str) -> list[dict[str, Any]]:
    names = ("seq", "type", "label", "step", "status", "created_at", "data")
    rows = tx.rows(f"SELECT {', '.join(names)} FROM events WHERE run_id = ? ORDER BY seq", run_id)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _copy_history(
    tx: Tx,
    old_id: str,
    new_id: str,
    steps: list[StepRow],
    events: list[dict[str, Any]],
    new_ids: dict[str, str],
) -> None:
    """Steps, events and artifacts, with the engine's mentions of children changed to `new_ids`."""
    tx.run(
        "INSERT INTO blob_refs SELECT ?, hash FROM blob_refs WHERE run_id = ?"
        " ON CONFLICT DO NOTHING",
        new_id,
        old_id,
    )
    places = {}
    for seq, event in enumerate(events, journal.next_seq(tx, new_id)):
        places[event["seq"]] = seq
        if event["type"] in ("run.spawned", "run.handed_off", "run.status"):
            facts = json.loads(event["data"])
            child_id = new_ids.get(facts["childRunId"], facts["childRunId"])
            event["data"] = to_json(facts | {"childRunId": child_id})
        elif event["type"] == "artifact.created":
            tx.run(
                "INSERT INTO artifacts SELECT ?, name, media_type, size, hash, created_at"
                " FROM artifacts WHERE run_id = ? AND name = ? ON CONFLICT DO NOTHING",
                new_id,
                old_id,
                event["label"],
            )
        copied = event | {"seq": seq}
        tx.add_event(new_id, *copied.values())
        tx.next_seqs[new_id] = seq + 1
    for row in steps:
        value = row.value
        if row.kind == "spawn" and row.state == "done":
            child_id = blobs.load(tx, value)
            value = to_json(new_ids.get(child_id, child_id))
        tx.run(
            f"INSERT INTO steps (run_id, settled_seq, value, {_COPIED_STEP})"
            f" SELECT ?, ?, ?, {_COPIED_STEP} FROM steps WHERE run_id = ? AND name = ?",
            new_id,
            places[row.settled_seq],
            value,
            old_id,
            row.name,
        )
        if row.kind in ("join", "cancel"):
            where = "WHERE run_id = ? AND name = ?"
            request = blobs.load(
                tx, tx.value(f"SELECT request FROM steps {where}", new_id, row.name)
            )
            moved = to_json({"children": [new_ids[child] for child in request["children"]]})
            packed = blobs.pack(tx, new_id, moved)
            tx.run(f"UPDATE steps SET request = ? {where}", packed, new_id, row.name)
