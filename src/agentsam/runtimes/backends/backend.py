"""What a workspace asks of the place where its commands run."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from agentsam.runtimes.environments.neighbours import is_private
from agentsam.runtimes.exchange import collect_files, put_files
from agentsam.runtimes.settings import RuntimeSettings
from agentsam.system.project import Project
from agentsam.trees.checkout import Checkout
from agentsam.trees.survey import is_build_cache

if TYPE_CHECKING:
    from agentsam.runtimes.spec import RuntimeSpec

Launch = tuple[list[str], dict[str, str]]
"""The arguments and environment of a process on this machine."""


@dataclass(eq=False)
class Call:
    argv: Sequence[str]
    env: Mapping[str, str]
    exchange: Path
    """A folder for this call alone. `{exchange}` in `env` stands for it."""
    network: bool
    files: Mapping[str, bytes]
    collect: Sequence[str]
    is_setup: bool = False
    is_interrupted: bool = False
    collected: dict[str, bytes] = field(default_factory=dict)

    def variables(self, exchange: Path | str) -> dict[str, str]:
        return {n: value.replace("{exchange}", str(exchange)) for n, value in self.env.items()}


class Runtime(ABC):
    """Methods block, and are called one at a time."""

    has_environment = True
    """Whether what is installed on this machine is of any use there."""
    is_isolated = False
    """Whether commands are kept from the user's other files, and from other workspaces."""
    filters_hosts = False
    """Whether it can narrow the network to a list of hosts."""
    facts: ClassVar[dict[str, Any]] = {}
    """Where its `agentsam.runtime.v1` descriptor differs from that of this machine."""

    @classmethod
    def problem(cls, settings: RuntimeSettings) -> str | None:
        """Why it cannot be used now, and what to do about that."""
        return None

    @classmethod
    def is_installed(cls) -> bool:
        return cls.problem(RuntimeSettings()) is None

    @classmethod
    def walls(cls, spec: RuntimeSpec) -> str:
        """What a receipt says that commands ran in."""
        return "none"

    def __init__(self, project: Project, spec: RuntimeSpec, checkout: Checkout) -> None:
        self.project = project
        self.spec = spec
        self.checkout = checkout
        self.scratch_folder = checkout.folder / "scratch"
        """For what commands keep outside the checkout, for as long as the workspace lasts."""
        self.scratch_folder.mkdir(exist_ok=True)
        self.notes: list[str] = []
        """What the workspace lacks. A command that fails has them added to its output."""

    @property
    @abstractmethod
    def top(self) -> Path:
        """Where commands see the checkout."""

    @property
    def objects_at(self) -> Path | None:
        """Where commands see the objects of the user's history, if not in their own place."""
        return None

    @abstractmethod
    def furnish(self, *, private: bool) -> None:
        """Provide what was ignored at the start. A private environment can be written to."""

    @abstractmethod
    def launch(self, call: Call) -> Launch: ...

    def begin(self, call: Call) -> Launch:
        call.exchange.mkdir()
        put_files(call.exchange, call.files)
        return self.launch(call)

    def interrupt(self, call: Call) -> bool:
        """Kill a call that runs elsewhere. True if its process here will now end by itself.

        Killing that process first would leave the engine or ssh waiting for it for many seconds.
        """
        return False

    def finish(self, call: Call) -> None:
        """However the call ended, even if it never began. Nothing that it started is left alive."""
        call.collected = collect_files(call.exchange, call.collect)

    def catch_up(self) -> None:  # noqa: B027
        """Bring to the checkout what running calls have written so far."""

    def left_behind(self) -> list[str]:
        return self.checkout.left_behind()

    def close(self) -> None:  # noqa: B027
        """Before the checkout is removed."""

    def places(self, paths: Sequence[str]) -> list[Path]:
        """Those that exist, of paths that are given from the top of the repository."""
        places = (self.project.root / os.path.expanduser(path) for path in paths)
        return [Path(os.path.normpath(place)) for place in places if os.path.exists(place)]

    def readable(self) -> list[Path]:
        """What commands may read, even if it is among the things that are hidden."""
        own = self.spec.confinement
        return self.places([*self.spec.settings.readable, *(own.readable if own else ())])

    def neighbours(self) -> list[Path]:
        return self.places(self.spec.neighbours)

    def parts_of_neighbours(self) -> dict[Path, Path]:
        """What is worth copying of them, and where each part belongs beside the checkout."""
        root, top = self.project.root, self.checkout.path
        return {
            part: Path(os.path.normpath(top / os.path.relpath(part, root)))
            for neighbour in self.neighbours()
            for part in neighbour.iterdir()
            if part.exists() and not (is_private(part.name) or is_build_cache(part))
        }

    def activated(self, variables: dict[str, str]) -> dict[str, str]:
        """With the virtual environment that `setup` made, if the run started with none."""
        made = self.spec.setup and (self.checkout.path / ".venv/pyvenv.cfg").exists()
        if not made or Path(variables.get("VIRTUAL_ENV", "/")).is_relative_to(self.top):
            return variables
        path = f"{self.top}/.venv/bin:{variables['PATH']}"
        return variables | {"VIRTUAL_ENV": f"{self.top}/.venv", "PATH": path}
