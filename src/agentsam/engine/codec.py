"""Between Python values and stored JSON, guided by a function's annotations where it has any."""

import functools
import inspect
import json
import sys
import typing
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.values import to_json

_PLAIN: dict[Any, tuple[type, ...]] = {
    int: (int,),
    float: (int, float),
    str: (str,),
    bool: (bool,),
    dict: (dict,),
    list: (list,),
    type(None): (type(None),),
}
_HINTS = "__agentsam_hints__"


def encode(value: Any, what: str) -> str:
    return to_json(value, what, default=_structured)


def _structured(value: Any) -> Any:
    """Models, dataclasses, times, paths and the like. A one-shot iterator would lose its items."""
    from pydantic_core import to_jsonable_python

    if isinstance(value, typing.Iterator):
        raise TypeError(f"a {type(value).__name__} is not JSON; make it a list")
    return to_jsonable_python(value, by_alias=True)


def decode(text: str, kind: Any) -> Any:
    """Raises ValueError if the JSON is not of that type."""
    if kind is Any:
        return json.loads(text)
    if kind in _PLAIN:  # the common case, kept clear of pydantic's import time
        value = json.loads(text)
        if not isinstance(value, _PLAIN[kind]):
            raise ValueError(f"expected {kind.__name__}, found {type(value).__name__}")
        return value
    from pydantic import ValidationError

    try:
        if "\\udc" in text:  # pydantic's parser refuses the bytes of a file name that is not UTF-8
            return _adapter(kind).validate_python(json.loads(text))
        return _adapter(kind).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ValueError(f"{where}: {problem['msg']}".removeprefix(": ")) from None


@functools.lru_cache(maxsize=1024)
def _adapter(kind: Any) -> Any:
    from pydantic import PydanticSchemaGenerationError, TypeAdapter

    try:
        return TypeAdapter(kind)
    except PydanticSchemaGenerationError:
        raise ValueError(f"{kind} cannot be made from JSON") from None


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    while isinstance(function, functools.partial):
        function = function.func
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function) or not function.__annotations__:
        return {}
    if _HINTS not in vars(function):
        try:
            vars(function)[_HINTS] = typing.get_type_hints(function)
        except NameError:  # names that exist only for a type checker
            vars(function)[_HINTS] = {}
    return vars(function)[_HINTS]  # type: ignore[no-any-return]


def return_type(function: Callable[..., Any] | None) -> Any:
    if function is None or getattr(function, "__annotations__", None) == {}:
        return Any
    return _hints(function).get("return", Any)


def encode_arguments(function: Callable[..., Any], arguments: Sequence[Any], skip: int) -> str:
    """Refuses now what the function would refuse later. The engine passes the first `skip`."""
    text = encode(list(arguments), f"An argument of {function.__name__}")
    decode_arguments(function, text, skip)
    return text


def decode_arguments(function: Callable[..., Any], text: str, skip: int) -> list[Any]:
    values: list[Any] = json.loads(text)
    try:
        kinds = argument_types(function, skip + len(values))[skip:]
        return [
            value if kind is Any else decode(json.dumps(value), kind)
            for value, kind in zip(values, kinds, strict=True)
        ]
    except (TypeError, ValueError) as error:
        raise invalid(f"The arguments do not fit {function.__name__}: {error}.") from None


@functools.lru_cache(maxsize=1024)
def argument_types(function: Callable[..., Any], count: int) -> list[Any]:
    """Raises TypeError if the function does not take that many."""
    signature = inspect.signature(function)
    signature.bind(*[None] * count)
    names = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*(_hints(function).get(name, Any) for name in names), *[Any] * count][:count]


def reference(function: Callable[..., Any]) -> str:
    """The name under which another worker finds a function that runs apart from its workflow."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is not function:
        raise invalid(
            f"{name or function!r} may run in another process, so it must be a function at the"
            " top level of a module; pass what it needs as arguments."
        )
    return f"{_script_name() if module == '__main__' else module}:{name}"


def _script_name() -> str:
    """The name under which a worker imports what is `__main__` here."""
    main = sys.modules["__main__"]
    return main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "__main__")).stem


def dereference(name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    if module == _script_name():
        module = "__main__"
    try:
        return getattr(import_module(module), attribute)  # type: ignore[no-any-return]
    except (ImportError, AttributeError) as error:
        raise AgentsamError("function_not_found", f"{name} cannot be loaded: {error}.") from None
