"""Validation of what a person wrote: an unknown key is a mistake, and the error says where."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from agentsam.contracts.errors import AgentsamError, invalid, suggestion

T = TypeVar("T")
Location = tuple[str | int, ...]


def parse_authored(kind: type[T], data: Any, place: Callable[[Location], str]) -> T:
    """`place` turns the path of a field into the start of a message, such as a file and line."""
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(data, extra="forbid")
    except AgentsamError as error:
        raise AgentsamError(error.code, f"{place(())}: {error.message}") from None
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key also leaves its field missing; the misspelling is the cause.
        problem = next((p for p in problems if p["type"] in _UNKNOWN_KEY), problems[0])
        location = _written_part(problem["loc"], data, keep_last=problem["type"] == "missing")
        if problem["type"] in _UNKNOWN_KEY:
            key = str(problem["loc"][-1])
            message = f"unknown key {key!r}.{suggestion(key, _keys(adapter.json_schema()))}"
        else:
            message = _sentence(problem["msg"])
        raise invalid(f"{place(location)}: {message}") from None


@contextlib.contextmanager
def explaining(place: Callable[[Location], str]) -> Iterator[None]:
    """Around a typed constructor: a value that it refuses becomes an error for a person."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        raise invalid(f"{place(problem['loc'])}: {_sentence(problem['msg'])}") from None


def _sentence(message: str) -> str:
    return message.removeprefix("Value error, ").rstrip(".") + "."


def dotted(location: Location) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")


_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def _written_part(location: Location, data: Any, *, keep_last: bool) -> Location:
    """Drop the names of union members, which pydantic adds to a path and no file holds."""
    written: list[str | int] = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (
            isinstance(data, list) and isinstance(part, int)
        ):
            data = data[part]  # type: ignore[index]
            written.append(part)
    return (*written, location[-1]) if keep_last else tuple(written)


def _keys(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        for part in schema.values():
            yield from _keys(part)
