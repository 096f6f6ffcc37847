"""Server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from starlette.responses import StreamingResponse

from agentsam.contracts.activity import to_activity
from agentsam.contracts.records import Event
from agentsam.control.following import Cursor, parse_cursor
from agentsam.control.hub import Followed, Hub
from agentsam.server.context import Parts, Reader, RunId


class EventStream(StreamingResponse):
    """sse-starlette would keep five tasks for each stream, and this keeps two."""

    media_type = "text/event-stream"


router = APIRouter(tags=["streams"], default_response_class=EventStream)
_CHANGES_APART_SECONDS = 0.5
_STILL_HERE = b": ping\n\n"
_UNBUFFERED = {"X-Accel-Buffering": "no"}  # for nginx


@router.get("/v1/runs/{run_id}/activity", status_code=200)
def stream_activity(
    caller: Reader,
    server: Parts,
    run_id: RunId,
    tree: Annotated[bool, Query(description="Follow the run's descendants too.")] = False,
    after: Annotated[str, Query(description="The id of the last event that was seen.")] = "-1",
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """Each event once, as `agentsam.activity.v1`. The stream closes after the run's last."""
    cursor = parse_cursor(last_event_id or after, tree)
    root_id = server.app.get(run_id).root_id if tree else None
    return _stream(_activity(server.hub, Followed(run_id, root_id), cursor, caller.digest))


@router.get("/v1/changes", status_code=200)
async def stream_changes(caller: Reader, server: Parts) -> Response:
    """The event `changed` at once, and then whenever any run has moved, at most twice a second."""
    return _stream(_changes(server.hub, caller.digest))


def _stream(chunks: AsyncIterator[bytes]) -> Response:
    return EventStream(chunks, headers=_UNBUFFERED)


async def _activity(
    hub: Hub, subject: Followed, cursor: Cursor, token: str
) -> AsyncIterator[bytes]:
    with hub.follow(subject, token) as follower:
        async for is_stirred in follower:
            if not is_stirred:
                yield _STILL_HERE
                continue
            batch = await hub.read(subject, cursor)
            if batch.events:
                yield b"".join(_frame(place, event) for place, event in batch.events)
            if batch.ended:
                return
            if batch.more:
                follower.stirred.set()
            cursor = batch.cursor
            del batch  # or every idle stream would keep its last events


def _frame(place: str, event: Event) -> bytes:
    data = json.dumps(to_activity(event), separators=(",", ":"))
    return f"id: {place}\ndata: {data}\n\n".encode()


async def _changes(hub: Hub, token: str) -> AsyncIterator[bytes]:
    with hub.follow(None, token) as follower:
        async for is_stirred in follower:
            yield b"event: changed\ndata: {}\n\n" if is_stirred else _STILL_HERE
            await asyncio.sleep(_CHANGES_APART_SECONDS)
