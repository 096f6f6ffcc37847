"""Validation of what a person wrote: an unknown key is a mistake, and the error says where."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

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
        # A misspelt key also leaves its field missing; the misspelling is the cause.
        _raise_for_unknown_key(adapter, error, data, place)
        problem = error.errors()[0]
        location = _written_part(problem["loc"], data, keep_last=problem["type"] == "missing")
        raise invalid(f"{place(location)}: {_sentence(problem['msg'])}") from None


def refuse_unknown_keys(kind: type, data: Any, place: Callable[[Location], str]) -> None:
    """For a caller that has the values checked elsewhere."""
    adapter: TypeAdapter[Any] = TypeAdapter(kind)
    try:
        adapter.validate_python(data, extra="forbid")
    except ValidationError as error:
        _raise_for_unknown_key(adapter, error, data, place)


def _raise_for_unknown_key(
    adapter: TypeAdapter[Any], error: ValidationError, data: Any, place: Callable[[Location], str]
) -> None:
    if unknown := [problem["loc"] for problem in error.errors() if problem["type"] in _UNKNOWN_KEY]:
        location = _written_part(unknown[0], data, keep_last=False)
        known = _keys(adapter.json_schema(), location[:-1])
        raise invalid(f"{place(location)}: {unknown_key(str(unknown[0][-1]), known)}") from None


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


def unknown_key(key: str, known: Iterable[str]) -> str:
    return f"unknown key {key!r:.80}.{suggestion(key[:80], known)}"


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


def _keys(whole: dict[str, Any], location: Location) -> Iterator[str]:
    """Those that the schema allows at `location`. A key that belongs elsewhere is no suggestion."""

    def below(schema: Any, path: Location) -> Iterator[str]:
        if not isinstance(schema, dict):
            return
        if "$ref" in schema:
            yield from below(whole["$defs"][schema["$ref"].rpartition("/")[2]], path)
        for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
            yield from below(member, path)
        properties = schema.get("properties", {})
        if not path:
            yield from properties
        elif isinstance(step := path[0], int):
            yield from below(schema.get("items"), path[1:])
        elif named := properties.get(step) or properties.get(to_camel(step)):
            yield from below(named, path[1:])
        else:  # a mapping whose keys are the author's own names
            patterned = schema.get("patternProperties", {}).values()
            for value in (schema.get("additionalProperties"), *patterned):
                yield from below(value, path[1:])

    return below(whole, location)
