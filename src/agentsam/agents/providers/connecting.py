"""From `PROVIDER:NAME` to the model, provider and profile that pydantic-ai has for it."""

import inspect
import os
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from agentsam.agents.endpoint import KEYS, Endpoint, missing_key
from agentsam.contracts.errors import AgentsamError, invalid

# `openai:NAME --base-url URL` reaches these too, and they need their own handling.
_BY_ADDRESS = {"openrouter.ai": "openrouter", "api.deepseek.com": "deepseek", ":11434": "ollama"}
_OPENAIS_OWN = re.compile(r"(ft:)?(gpt-(?!oss)|o\d|chatgpt-|codex-)")
_ADDRESS_PARAMETERS = ("base_url", "api_base", "azure_endpoint")
_ADVICE_FOR_CODE = re.compile(
    r",? or pass (it|them|the API key) (via|to) `[^`]*`| To try Pydantic AI.*"
)
_PROVIDERS = (
    "Some are anthropic, openai, google, openrouter and ollama. For any OpenAI-compatible server,"
    " write openai:NAME with --base-url."
)


def connect(endpoint: Endpoint) -> Model:
    """Sends nothing. It is an async context manager, which closes its client."""
    if error := missing_key(endpoint):
        raise error
    try:
        return infer_model(
            f"{_kind(endpoint)}:{endpoint.model_name}", lambda kind: _provider(kind, endpoint)
        )
    except ImportError as error:
        extra = re.search(r"pydantic-ai-slim\[[\w,-]+\]", str(error))
        remedy = f"run `pip install '{extra[0]}'`" if extra else str(error)
        raise invalid(
            f"{endpoint.model} needs a package that is not installed; {remedy}."
        ) from None
    except (UserError, ValueError) as error:
        why = _ADVICE_FOR_CODE.sub("", str(error).partition("\n")[0])
        if why.startswith("Unknown provider"):
            why += f". {_PROVIDERS}"
        raise invalid(f"{endpoint.model!r} cannot be used. {why.rstrip('.')}.") from None


def _kind(endpoint: Endpoint) -> str:
    if endpoint.provider != "openai":
        return endpoint.provider
    if endpoint.api == "responses" or not (endpoint.api or endpoint.base_url):
        return "openai-responses"
    address = urlsplit(endpoint.base_url or "")
    known = _BY_ADDRESS.get(address.hostname or "") or _BY_ADDRESS.get(f":{address.port}")
    return known or "openai-chat"


def _provider(kind: str, endpoint: Endpoint) -> Provider[Any]:
    key = os.environ.get(endpoint.key_name or "")
    if kind == "openai-chat" and endpoint.base_url and not _OPENAIS_OWN.match(endpoint.model_name):
        # Every such server reads max_tokens. Many ignore or refuse OpenAI's newer name for it.
        profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False)
        return OpenAICompatibleProvider(
            "openai", base_url=endpoint.base_url, api_key=key, profile=profile
        )
    if not (endpoint.base_url or endpoint.key_name):
        return infer_provider(kind)
    make: Any = infer_provider_class(kind)
    options = {}
    if key or endpoint.provider in KEYS:
        options[_parameter(make, endpoint, "api_key", "token")] = key or "none"
    if endpoint.base_url:
        options[_parameter(make, endpoint, *_ADDRESS_PARAMETERS)] = endpoint.base_url
    provider: Provider[Any] = make(**options)
    return provider


def _parameter(make: Any, endpoint: Endpoint, *names: str) -> str:
    """Which of these names the provider has for a setting."""
    for name in names:
        if name in inspect.signature(make).parameters:
            return name
    raise AgentsamError("input_invalid", f"The provider {endpoint.provider} takes no {names[0]}.")
