"""`[forge]` in agentsam.toml."""

from dataclasses import dataclass

from agentsam.contracts.errors import invalid
from agentsam.contracts.values import Duration, milliseconds
from agentsam.forges.records import Kind
from agentsam.system.project import Project


@dataclass(frozen=True)
class ForgeSettings:
    remote: str = "origin"
    kind: Kind | None = None
    """Found by asking the server, unless it is github.com."""
    url: str | None = None
    """The forge's address in a browser, where the remote's URL does not tell it."""
    poll_interval: Duration = "2m"
    max_revisions: int = 5
    """How often a pull request is revised before a person must allow more."""

    def __post_init__(self) -> None:
        if milliseconds(self.poll_interval) <= 0:
            raise invalid("poll_interval must be longer than 0.")
        if self.max_revisions < 0:
            raise invalid(f"max_revisions must be at least 0, not {self.max_revisions}.")


def forge_settings(project: Project) -> ForgeSettings:
    return project.section("forge", ForgeSettings)
