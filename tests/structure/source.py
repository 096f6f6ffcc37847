"""The product's source, parsed."""

import ast
from functools import cache
from pathlib import Path

import agentsam

SOURCE = Path(agentsam.__file__).parent


@cache
def modules():
    """Each module's tree, by its path in the package."""
    return {
        path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text())
        for path in sorted(SOURCE.rglob("*.py"))
    }


def texts(node):
    constants = (inner for inner in ast.walk(node) if isinstance(inner, ast.Constant))
    return [constant.value for constant in constants if isinstance(constant.value, str)]
