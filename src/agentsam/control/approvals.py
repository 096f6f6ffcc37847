"""Approvals as a collection of their own, and everything that waits for a person."""

import json
from hashlib import sha256
from uuid import uuid4

from agentsam.contracts.control import NewApproval
from agentsam.contracts.values import to_json
from agentsam.control.api import Wire
from agentsam.control.built_in import APPROVAL
from agentsam.control.feedback import pending_promotions
from agentsam.engine.app import App, host_of
from agentsam.store import api_runs, runs
from agentsam.store.database import Tx
from agentsam.store.reading import overview, queries, questions
from agentsam.store.reading.questions import StoredQuestion

_DEFAULT_LIFE_MS = 300_000
_INBOX_LIMIT = 500


def create(app: App, body: NewApproval, by: str) -> Wire:
    """It is a run of its own, so it shows wherever runs do. It does not hold `run_id`."""
    wait_id = body.id or f"appr_{uuid4()}"
    request = {"summary": body.action_summary, "action": body.metadata or None}
    digest = sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
    facts = {"approvalType": body.approval_type, "riskLevel": body.risk_level}
    facts |= {"runId": body.run_id} if body.run_id else {}
    new = runs.NewRun(
        runs.new_run_id(),
        APPROVAL.name,
        to_json(list(request.values())),
        str(APPROVAL.queue),
        name=body.run_id and questions.about(body.run_id),
        metadata={"objective": body.action_summary[:500], "startedBy": by, "approval": facts},
    )

    def transition(tx: Tx) -> StoredQuestion:
        if body.run_id:
            runs.get(tx, body.run_id)
        given = body.expires_at
        expires_at = tx.now + _DEFAULT_LIFE_MS if given is None else int(given * 1000)
        api_runs.ask(tx, new, wait_id, request, digest, expires_at)
        return questions.approval(tx, wait_id)

    return _to_wire(host_of(app).database.write(transition))


def get(app: App, wait_id: str) -> Wire:
    return _to_wire(host_of(app).database.read(questions.approval, wait_id))


def listed(app: App, run_id: str | None, status: str, limit: int) -> list[Wire]:
    found = host_of(app).database.read(questions.approvals, run_id, status, limit)
    return list(map(_to_wire, found))


def inbox(app: App) -> Wire:
    promotions = pending_promotions(app)
    promoting = {promotion["waitId"] for promotion in promotions}

    def look(tx: Tx) -> Wire:
        asked = questions.open_ones(tx, _INBOX_LIMIT)
        roots = {id: queries.run_info(tx, id) for id in {question.root_id for question in asked}}
        waits = [
            {
                "id": question.id,
                "name": question.name,
                "kind": question.kind,
                "runId": question.run_id,
                "rootRunId": question.root_id,
                "workflow": roots[question.root_id].workflow,
                "objective": roots[question.root_id].metadata.get("objective"),
                "request": question.request,
                "createdAt": question.created_at,
                "expiresAt": question.expires_at,
            }
            for question in asked
        ]
        return {
            "approvals": [
                wait for wait in waits if wait["kind"] == "approval" and wait["id"] not in promoting
            ],
            "questions": [wait for wait in waits if wait["kind"] == "input"],
            "deadLetters": overview.dead_letters(tx),
            "promotions": promotions,
        }

    return host_of(app).database.read(look)


def _to_wire(question: StoredQuestion) -> Wire:
    """Its times are epoch milliseconds."""
    action, decision = question.request["action"], question.decision
    is_alone = question.workflow == APPROVAL.name
    optional = {
        "runId": None if is_alone else question.run_id,
        "approvedBy": decision.get("by"),
        "decidedAt": question.decided_at,
        "expiresAt": question.expires_at,
    }
    return {
        "id": question.id,
        "accountId": "local",
        "askingRunId": question.run_id,
        "actionSummary": question.request["summary"],
        "sanitizedInput": None if is_alone else action,
        "response": {"reason": decision["note"]} if decision else None,
        "metadata": (action or {}) if is_alone else {},
        "approvalType": "tool",
        "riskLevel": "medium",
        "status": question.status,
        "createdAt": question.created_at,
        **{key: value for key, value in optional.items() if value is not None},
        **(question.run_metadata["approval"] if is_alone else {}),
    }
