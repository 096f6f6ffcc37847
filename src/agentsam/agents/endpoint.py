"""A model, where it is served, and its key."""

import os
from typing import Literal

from agentsam.contracts.documents import Document
from agentsam.contracts.errors import AgentsamError

KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


class Endpoint(Document):
    model: str | None = None
    """PROVIDER:NAME."""
    base_url: str | None = None
    api_key_env: str | None = None
    """The variable that holds the key, if it is not the provider's usual one."""
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's. By default Responses at OpenAI itself, and Chat Completions elsewhere."""

    @property
    def provider(self) -> str:
        return (self.model or "").partition(":")[0]

    @property
    def model_name(self) -> str:
        return (self.model or "").partition(":")[2]

    @property
    def key_name(self) -> str | None:
        return self.api_key_env or KEYS.get(self.provider)


def missing_key(endpoint: Endpoint) -> AgentsamError | None:
    key = endpoint.key_name
    if key and not os.environ.get(key) and (endpoint.api_key_env or not endpoint.base_url):
        return AgentsamError("auth_missing", f"{endpoint.model} needs a key; set {key}.")
    return None
