"""A request's body, within the stated limits."""

import json
import math
from typing import Any

from starlette.requests import Request

from agentsam.contracts.errors import AgentsamError, invalid

MAX_BODY_BYTES = 1024 * 1024
MAX_UPLOAD_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
_TOO_DEEP = f"The body is nested more than {MAX_DEPTH} deep."


async def read_body(request: Request, limit: int) -> bytes:
    """A body that announces too great a length is refused unread."""
    too_large = AgentsamError("payload_too_large", f"The body is over {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def parse_json(body: bytes | str) -> Any:
    try:
        document = json.loads(body, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise invalid(_TOO_DEEP) from None
    except ValueError as error:
        raise invalid(f"The body is not JSON: {error}.") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return document
        level = [v for c in containers for v in (c.values() if isinstance(c, dict) else c)]
    raise invalid(_TOO_DEEP)


def check_object(body: bytes) -> None:
    document = parse_json(body)
    if not isinstance(document, dict):
        raise invalid("The body must be a JSON object.")
    try:
        text = json.dumps(document, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise invalid("The body holds half of a surrogate pair, which is not text.") from None
    if b"\\u0000" in text.replace(b"\\\\", b""):
        raise invalid("The body holds a NUL character, which is not text.")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return number
