"""The index of the server's own repository."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from agentsam.contracts.control import Body
from agentsam.contracts.documents import Text
from agentsam.control import knowledge
from agentsam.server.context import Approver, Operator, Parts, Reader, RunId
from agentsam.server.replies import reply

router = APIRouter(tags=["knowledge"])


class Note(Body):
    text: Text
    paths: list[str] = []


@router.get("/v1/knowledge/status")
def get_knowledge_status(server: Parts) -> Response:
    return reply(knowledge.status(server.project))


@router.get("/v1/knowledge/freshness")
def get_freshness(server: Parts) -> Response:
    return reply(knowledge.freshness(server.project))


@router.get("/v1/knowledge/generations")
def list_generations(server: Parts) -> Response:
    return reply(knowledge.generations(server.project))


@router.get("/v1/knowledge/retrieval")
def retrieve(
    caller: Reader,
    server: Parts,
    q: Annotated[str, Query(min_length=1, description="The question.")],
    limit: Annotated[int, Query(ge=1, le=200)] = 10,
    path: Annotated[list[str] | None, Query(description="Files known to matter.")] = None,
) -> Response:
    """`{evidence, receipt}`, with the index first updated if the token may operate."""
    search = knowledge.retrieval if "operate" in caller.scopes else knowledge.retrieval_as_indexed
    return reply(search(server.project, q, limit, path or ()))


@router.post("/v1/knowledge/index")
def update_index(_: Operator, server: Parts) -> Response:
    return reply(knowledge.index(server.project))


@router.get("/v1/knowledge/notes")
def list_notes(server: Parts) -> Response:
    return reply(knowledge.notes(server.project))


@router.post("/v1/knowledge/notes", status_code=201)
def add_note(_: Approver, server: Parts, body: Note) -> Response:
    return reply(knowledge.add_note(server.project, body.text, body.paths), 201)


@router.delete("/v1/knowledge/notes/{note_id}")
def remove_note(_: Approver, server: Parts, note_id: str) -> Response:
    return reply(knowledge.remove_note(server.project, note_id))


@router.get("/v1/runs/{run_id}/knowledge")
def get_knowledge_receipt(server: Parts, run_id: RunId) -> Response:
    """What retrieval gave the run, and what its agents went on to use."""
    return reply(knowledge.receipt(server.app, run_id))
