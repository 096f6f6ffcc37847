"""The [server] section of agentsam.toml."""

from typing import Literal

from agentsam.contracts.documents import Document, Id, Text
from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.system.project import SETTINGS_FILE


class WebhookSettings(Document):
    kind: Literal["standard", "github"] = "standard"
    secret_env: Text
    """The variable that holds the signing secret."""
    key: Text | None = None
    """The event's key. `{a.b}` stands for that field of the payload."""


class ServerSettings(Document):
    hosts: list[Text] = []
    """The names under which the server is reached, besides localhost and addresses."""
    repositories: dict[Id, Text] = {}
    """Those that a caller may name, besides the project's own."""
    webhooks: dict[Id, WebhookSettings] = {}

    def locate(self, repository: str | None) -> str | None:
        if repository is None or repository in self.repositories:
            return repository and self.repositories[repository]
        hint = suggestion(repository, self.repositories) or (
            f" The operator lists them under [server.repositories] in {SETTINGS_FILE}."
        )
        raise AgentsamError("forbidden", f"There is no repository named {repository!r:.80}.{hint}")
