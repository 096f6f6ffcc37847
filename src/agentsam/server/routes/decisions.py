"""Moving runs on: people's decisions, events and cancelling."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from agentsam.contracts import control as bodies
from agentsam.control import approvals, timeouts
from agentsam.control.starting.api_runs import with_client_keys
from agentsam.forges.wakeups import key_of_delivery
from agentsam.server.bodies import MAX_UPLOAD_BYTES, read_body
from agentsam.server.context import Approver, Operator, Parts, RunId, Server, clamped
from agentsam.server.replies import reply
from agentsam.server.webhooks import unsigned

router = APIRouter(tags=["deciding"])


@router.post("/v1/runs/{run_id}/approve")
def approve(caller: Approver, server: Parts, run_id: RunId, body: bodies.Approve) -> Response:
    """Say yes to the approval that the run or one of its descendants waits for."""
    decide = server.control.approve if body.decision == "approved" else server.control.reject
    is_new = decide(run_id, body.wait_id, by=caller.name, note=body.note, tree=body.tree)
    return reply(_run(server, run_id) | {"decisionRecorded": is_new})


@router.post("/v1/runs/{run_id}/reject")
def reject(caller: Approver, server: Parts, run_id: RunId, body: bodies.Reject) -> Response:
    """Say no. With a note a task is revised; without one it ends."""
    is_new = server.control.reject(
        run_id, body.wait_id, by=caller.name, note=body.note, final=body.final, tree=body.tree
    )
    return reply(_run(server, run_id) | {"decisionRecorded": is_new})


@router.post("/v1/runs/{run_id}/answer")
def answer(caller: Approver, server: Parts, run_id: RunId, body: bodies.Answer) -> Response:
    """Answer the question that the run or one of its descendants has asked."""
    server.control.answer(run_id, body.value, body.wait_id, caller.name)
    return reply(_run(server, run_id))


@router.post("/v1/runs/{run_id}/signal", status_code=202)
def signal(_: Operator, server: Parts, run_id: RunId, body: bodies.Signal) -> Response:
    """Send an event to one run. It is kept until the run waits for it."""
    is_new = server.control.signal(run_id, body.key, body.payload, body.dedupe_key)
    return reply(_run(server, run_id) | {"signalAccepted": is_new}, 202)


@router.post("/v1/runs/{run_id}/cancel", status_code=202)
def cancel(_: Operator, server: Parts, run_id: RunId) -> Response:
    """End the run and its descendants now."""
    return reply(with_client_keys(server.control.cancel(run_id)), 202)


@router.post("/v1/runs/{run_id}/timeout", status_code=202)
def time_out(_: Operator, server: Parts, run_id: RunId, body: bodies.Timeout) -> Response:
    """End the run and its descendants now, as timed out."""
    outcome = timeouts.time_out(server.app, run_id, body.error_code, body.error_message)
    return reply(_run(server, run_id) | outcome, 202)


@router.post("/v1/events", status_code=202)
def publish_event(_: Operator, server: Parts, body: bodies.Signal) -> Response:
    """Send an event to every run that exists now and waits for its key, now or later."""
    is_new = server.app.publish(body.key, body.payload, dedupe_key=body.dedupe_key)
    return reply({"key": body.key, "accepted": is_new}, 202)


@router.post("/v1/webhooks/{name}", status_code=202, openapi_extra={"security": []})
async def receive_webhook(request: Request, server: Parts, name: str) -> Response:
    """A delivery that is signed for this webhook is published as an event. It needs no token."""
    if name not in server.webhooks:
        raise unsigned()
    body = await read_body(request, MAX_UPLOAD_BYTES)

    def publish() -> Response:
        id, key, payload = server.webhooks[name].receive(request.headers, body)
        is_new = key is not None and server.app.publish(key, payload, dedupe_key=f"{name}:{id}")
        if wakeup := key_of_delivery(payload):  # for a run that follows a pull request
            server.app.publish(wakeup, dedupe_key=f"{name}:{id}:forge")
        reason = "accepted" if is_new else "no_key" if key is None else "duplicate"
        return reply({"key": key, "accepted": is_new, "reason": reason}, 202)

    return await run_in_threadpool(publish)


@router.get("/v1/inbox")
def get_inbox(server: Parts) -> Response:
    """What waits for a person, oldest first."""
    return reply(approvals.inbox(server.app))


@router.post("/v1/approvals", status_code=201)
def ask_for_approval(caller: Operator, server: Parts, body: bodies.NewApproval) -> Response:
    """Ask for an approval on behalf of a program that is not a run."""
    return reply(approvals.create(server.app, body, caller.name), 201)


@router.get("/v1/approvals")
def list_approvals(
    server: Parts,
    run_id: str | None = None,
    status: Literal["pending", "approved", "denied", "expired", "all"] = "pending",
    limit: str = "100",
) -> Response:
    """Newest first."""
    return reply(approvals.listed(server.app, run_id, status, clamped(limit, 100, 1, 500)))


@router.get("/v1/approvals/{approval_id}")
def get_approval(server: Parts, approval_id: str) -> Response:
    return reply(approvals.get(server.app, approval_id))


@router.post("/v1/approvals/{approval_id}/decision")
def decide_approval(
    caller: Approver, server: Parts, approval_id: str, body: bodies.ApprovalDecision
) -> Response:
    """Repeating a decision changes nothing; the opposite one is refused."""
    run_id = approvals.get(server.app, approval_id)["askingRunId"]
    decide = server.control.approve if body.decision == "approved" else server.control.reject
    is_new = decide(run_id, approval_id, by=caller.name, note=body.reason)
    decided = approvals.get(server.app, approval_id)
    return reply({"approval": decided, "spawn": None, "idempotent": not is_new})


def _run(server: Server, run_id: str) -> dict[str, object]:
    return with_client_keys(server.control.get(run_id))
