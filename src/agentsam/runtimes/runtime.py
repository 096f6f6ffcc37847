"""What a workspace asks of the place where its commands run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentsam.runtimes.checkout import Checkout
from agentsam.runtimes.site import Site
from agentsam.system.project import Project

Launch = tuple[list[str], dict[str, str]]
"""The arguments and environment of a process on this machine."""


@dataclass(frozen=True)
class Call:
    argv: Sequence[str]
    env: Mapping[str, str]
    exchange: Path
    """A folder for this call alone. `{exchange}` in `env` stands for it."""
    network: bool

    def variables(self, exchange: Path | str) -> dict[str, str]:
        return {n: value.replace("{exchange}", str(exchange)) for n, value in self.env.items()}


class Runtime(ABC):
    """Methods block, and are called one at a time."""

    has_environment = True
    """Whether what is installed on this machine is of any use there."""

    def __init__(self, project: Project, site: Site, checkout: Checkout) -> None:
        self.project = project
        self.site = site
        self.checkout = checkout

    @abstractmethod
    def furnish(self, *, private: bool) -> None:
        """Provide what was ignored at the start. A private environment can be written to."""

    @abstractmethod
    def launch(self, call: Call) -> Launch: ...

    def finish(self, call: Call) -> None:  # noqa: B027
        """After the process has ended, in whatever way."""

    def close(self) -> None:  # noqa: B027
        """Before the checkout is removed."""

    def activated(self, variables: dict[str, str], top: Path) -> dict[str, str]:
        """With the virtual environment that `setup` made, if the run started with none."""
        made = self.site.setup and (self.checkout.path / ".venv/pyvenv.cfg").exists()
        if not made or Path(variables.get("VIRTUAL_ENV", "/")).is_relative_to(top):
            return variables
        path = f"{top}/.venv/bin:{variables['PATH']}"
        return variables | {"VIRTUAL_ENV": f"{top}/.venv", "PATH": path}
