"""The repository index and retrieval from it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentsam.knowledge.packet import Evidence as Evidence
    from agentsam.knowledge.packet import Packet as Packet
    from agentsam.knowledge.repository import Repository as Repository

# Resolved on first use, because every App and every parser process imports this package.
_HOMES = {"Evidence": "packet", "Packet": "packet", "Repository": "repository"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
