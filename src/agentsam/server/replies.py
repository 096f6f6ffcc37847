"""Replies are bare JSON, and every error is `{"error": {"code", "message"}}`."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel
from starlette.responses import Response

from agentsam.contracts.errors import AgentsamError

_STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "method_not_allowed": 405,
    "payload_too_large": 413,
    "acp_request_failed": 500,
    "tree_unseen": 409,
    "store_corrupt": 500,
    **dict.fromkeys(("git_failed", "transport_unreachable"), 502),
    **dict.fromkeys(("conflict", "already_exists", "tree_changed", "wait_ambiguous"), 409),
    **dict.fromkeys(("budget_exhausted", "limit_exceeded"), 409),
}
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
    status = status_of(error.code)
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    problem = {"code": error.code, "message": error.message}
    return reply({"error": problem}, status, {**challenge, **(headers or {})})


def status_of(code: str) -> int:
    if code in _STATUSES:
        return _STATUSES[code]
    if code.startswith("store_"):
        return 503
    if code.endswith("_not_found"):
        return 404
    return 409 if "_already_" in code or code.endswith(("_terminal", "_expired")) else 400
