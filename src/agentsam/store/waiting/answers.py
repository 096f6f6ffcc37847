"""People's answers to approvals and questions."""

from typing import Any, NamedTuple

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.values import to_json
from agentsam.store import blobs, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.waiting import waits


class _Question(NamedTuple):
    run_id: str
    name: str
    wait_id: str
    state: str
    wake_at: int | None
    value: str | None


def decide(tx: Tx, run_id: str, wait: str | None, approved: bool, decision: dict[str, Any]) -> bool:
    """False if the same decision had been made already. The opposite one is refused."""
    asked = _pick(tx, run_id, "approval", wait)
    if asked.state != "waiting":
        if approved != (asked.state == "done"):
            earlier = "rejected" if approved else "approved"
            raise AgentsamError(
                "approval_already_decided", f"{asked.name!r} was already {earlier}."
            )
        return False
    note = decision["note"]
    denial = f"{asked.name!r} was rejected" + (f": {note}" if note else ".")
    outcome = (
        to_json(decision)
        if approved
        else AgentsamError("approval_denied", denial, details=decision)
    )
    data = decision | {"waitId": asked.wait_id, "decision": "approved" if approved else "denied"}
    entry = JournalEntry("approval.decided", "Approved" if approved else "Rejected", data)
    step_rows.resolve(tx, asked.run_id, asked.name, "approval", outcome, entry)
    return True


def answer(tx: Tx, run_id: str, wait: str | None, value: str, by: str | None) -> None:
    asked = _pick(tx, run_id, "input", wait)
    if asked.state != "waiting":
        raise AgentsamError("input_already_given", f"{asked.name!r} has been answered already.")
    entry = JournalEntry("input.received", asked.name, {"waitId": asked.wait_id, "by": by})
    step_rows.resolve(tx, asked.run_id, asked.name, "input", value, entry)


def _pick(tx: Tx, run_id: str, kind: str, wait: str | None) -> _Question:
    """The question that is meant, in the run or below it: by id or name, or the only open one."""
    run = runs.locked(tx, run_id)
    asked = [
        _Question._make(row)
        for row in tx.rows(
            "WITH RECURSIVE tree (id) AS (SELECT id FROM runs WHERE id = ? UNION ALL"
            " SELECT runs.id FROM runs JOIN tree ON runs.parent_id = tree.id)"
            " SELECT run_id, name, wait_id, state, wake_at, value FROM steps"
            " WHERE run_id IN (SELECT id FROM tree) AND kind = ? ORDER BY created_at, name",
            run.id,
            kind,
        )
    ]
    meant = [q for q in asked if wait in (None, q.name, q.wait_id)]
    open_ones = [q for q in meant if q.state == "waiting" and not _expired(tx, q)]
    if len(open_ones) > 1:
        listed = ", ".join(f"{q.wait_id} ({q.name})" for q in open_ones)
        raise AgentsamError(
            "wait_ambiguous",
            f"Several waits are open; name one: {listed}.",
            details={"open": [q.wait_id for q in open_ones]},
        )
    if open_ones:
        waits.fire_due(tx, open_ones[0].run_id)  # a timer that was due earlier wins any race
        return open_ones[0]
    if not meant:
        what = f"{kind} {wait!r}" if wait else f"open {kind}"
        raise AgentsamError("wait_not_found", f"Run {run.id} is {run.status} and has no {what}.")
    if _expired(tx, meant[-1]):
        code = "approval_expired" if kind == "approval" else "input_expired"
        raise AgentsamError(code, f"The time to answer {meant[-1].name!r} has run out.")
    return meant[-1]


def _expired(tx: Tx, question: _Question) -> bool:
    if question.state == "failed":
        return bool(blobs.load(tx, question.value)["code"] == "external_wait_timeout")
    return question.wake_at is not None and question.wake_at <= tx.now
