"""Replies are bare JSON, and every error is `{"error": {"code", "message"}}`."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel
from starlette.responses import Response

from agentsam.contracts.codes import meaning_of
from agentsam.contracts.errors import AgentsamError

_HARMLESS_TYPES = ("application/json", "image/png", "image/jpeg", "image/gif", "image/webp")


class Problem(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: Problem


def reply(document: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, since a patch may hold bytes that are not UTF-8, as lone surrogates."""
    text = json.dumps(document, separators=(",", ":"))
    return Response(text, status, headers, "application/json")


def download(content: bytes, name: str, media_type: str) -> Response:
    """An agent or a user wrote it, so it gets no type from which a browser would run script."""
    kind = media_type.partition(";")[0].strip().lower()
    if kind not in _HARMLESS_TYPES:
        kind = "text/plain" if kind.startswith("text/") else "application/octet-stream"
    disposition = f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='')}"
    return Response(content, 200, {"Content-Disposition": disposition}, kind)


def refusal(error: AgentsamError, headers: Mapping[str, str] | None = None) -> Response:
    status = meaning_of(error.code).http_status
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    problem = {"code": error.code, "message": error.message}
    return reply({"error": problem}, status, {**challenge, **(headers or {})})
