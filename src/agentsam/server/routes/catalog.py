"""The catalog and the feedback ledger."""

import base64
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from agentsam.contracts.control import Body
from agentsam.contracts.errors import invalid
from agentsam.control import catalog, feedback
from agentsam.server.context import Approver, Parts, RunId
from agentsam.server.replies import download, reply

router = APIRouter(tags=["catalog"])


class UploadedFile(Body):
    name: str
    base64: str


class NewFeedback(Body):
    """Exactly one of `verdict`, `outcome` and `preference`."""

    verdict: Annotated[str | None, Field(examples=list(feedback.VERDICTS))] = None
    outcome: Annotated[str | None, Field(examples=list(feedback.OUTCOMES))] = None
    preference: Annotated[str | None, Field(examples=list(feedback.PREFERENCES))] = None
    note: str | None = None
    attachments: list[UploadedFile] = []


@router.get("/v1/catalog")
def list_catalog(server: Parts) -> Response:
    """`{cookbooks, presets, skills, rubrics, ...}`, each with its inputs."""
    return reply(catalog.listing(server.project))


@router.get("/v1/catalog/{kind}/{entry_id}")
def get_catalog_entry(server: Parts, kind: str, entry_id: str) -> Response:
    return reply(catalog.show(server.project, f"{kind}/{entry_id}"))


@router.post("/v1/runs/{run_id}/feedback", status_code=201)
def give_feedback(caller: Approver, server: Parts, run_id: RunId, body: NewFeedback) -> Response:
    """Add to the ledger. It changes no run; a decision goes to `approve` or `reject`."""
    files = {attachment.name: _content(attachment) for attachment in body.attachments}
    if len(files) < len(body.attachments):
        raise invalid("Two attachments have the same name.")
    said = {name: getattr(body, name) for name in ("verdict", "outcome", "preference", "note")}
    entry = server.control.ledger.record(run_id, **said, attachments=files, by=caller.name)
    return reply(entry, 201)


@router.get("/v1/feedback")
def list_feedback(
    server: Parts,
    run_id: str | None = None,
    kind: Annotated[list[str] | None, Query()] = None,
    before: Annotated[int | None, Query(description="The last `serial` that was seen.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Response:
    """The ledger, newest first."""
    return reply(server.control.ledger.entries(run_id, kind or (), before, limit))


@router.get("/v1/feedback/analysis")
def analyse_feedback(server: Parts, since: str | None = None, by: str | None = None) -> Response:
    return reply(server.control.ledger.analyse(since, by))


@router.get("/v1/feedback/attachments/{sha256}", response_class=Response)
def download_attachment(server: Parts, sha256: str) -> Response:
    return download(server.control.ledger.attachment(sha256), sha256, "")


def _content(attachment: UploadedFile) -> bytes:
    try:
        return base64.b64decode("".join(attachment.base64.split()), validate=True)
    except ValueError:
        raise invalid(f"The attachment {attachment.name!r:.80} is not in base64.") from None
