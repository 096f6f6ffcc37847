"""What the engine needs from an upper layer to move a run between hosts.

The engine knows only that a run may name a replica: files that it works on, which are in the
store. It has them fetched before the run's code goes on, and shipped before a step's result or a
child, which could name them, is recorded.
"""

from typing import Protocol

from agentsam.system.project import Project


class Replicated(Protocol):
    def replicate(self) -> Project:
        """Fetch what other hosts have shipped, and say which project to work in."""

    def ship(self) -> None:
        """Store what has been made here since."""


class Fleet(Protocol):
    def offers(self) -> tuple[str, ...]:
        """The runtimes that this host has. A run that needs another is left to other workers."""

    def replica(self, name: str) -> Replicated: ...
