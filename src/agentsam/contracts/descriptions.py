"""The docstrings of a model's fields, as descriptions in its JSON Schema.

Pydantic would read them from the source at import, which slows every command's start.
"""

import ast
import contextlib
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel


def describe_fields(model: type[BaseModel], properties: dict[str, Any]) -> None:
    for name, field in model.model_fields.items():
        owner = next(kind for kind in model.__mro__ if name in inspect.get_annotations(kind))
        key = next((key for key in (field.alias, name) if key in properties), None)
        if key and (text := _docstrings(owner).get(name)):
            properties[key].setdefault("description", text)


@cache
def _docstrings(kind: type) -> dict[str, str]:
    found = {}
    with contextlib.suppress(OSError, TypeError):  # it was made without a source
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
