"""The `[knowledge]` section of agentsam.toml. It names variables, and never holds a credential."""

from dataclasses import dataclass, field
from typing import Literal

from agentsam.contracts.errors import invalid

LANES = ("exact", "dependency", "memory", "lexical", "semantic", "managed", "related")


@dataclass(frozen=True)
class Semantic:
    provider: Literal["fastembed", "openai"]
    model: str
    dimensions: int
    base_url: str = "https://api.openai.com/v1"
    api_key_env: str = "OPENAI_API_KEY"
    batch_size: int = 64
    price_per_million_tokens: float | None = None
    max_calls: int | None = None
    """For one `agentsam index`. Inside a run, the run's budget applies too."""
    backend: Literal["sqlite", "pgvector", "vectorize"] = "sqlite"
    database_url_env: str = "AGENTSAM_VECTOR_DATABASE_URL"

    def __post_init__(self) -> None:
        if self.dimensions < 1 or self.batch_size < 1:
            raise invalid("dimensions and batch_size must be at least 1.")
        if min(self.max_calls or 0, self.price_per_million_tokens or 0) < 0:
            raise invalid("max_calls and price_per_million_tokens must be at least 0.")
        _check_url(self.base_url)
        _check_variables(api_key_env=self.api_key_env, database_url_env=self.database_url_env)


@dataclass(frozen=True)
class Cloudflare:
    account_id: str
    api_token_env: str = "CLOUDFLARE_API_TOKEN"
    base_url: str = "https://api.cloudflare.com/client/v4"
    vectorize_index: str | None = None
    ai_search_instance: str | None = None
    ai_search_namespace: str = "default"

    def __post_init__(self) -> None:
        _check_url(self.base_url)
        _check_variables(api_token_env=self.api_token_env)


@dataclass(frozen=True)
class Settings:
    packet_bytes: int = 8000
    related: dict[str, str] = field(default_factory=dict)
    """Other repositories: the name by which questions refer to each, and its folder."""
    semantic: Semantic | None = None
    cloudflare: Cloudflare | None = None

    def __post_init__(self) -> None:
        if self.packet_bytes < 0:
            raise invalid(f"packet_bytes must be at least 0, not {self.packet_bytes}.")
        wants_vectorize = self.semantic and self.semantic.backend == "vectorize"
        if wants_vectorize and not (self.cloudflare and self.cloudflare.vectorize_index):
            raise invalid("the backend vectorize needs vectorize_index in [knowledge.cloudflare].")

    @property
    def lanes(self) -> list[str]:
        """Those that are on, in the order in which they are asked."""
        optional = {
            "semantic": self.semantic,
            "managed": self.cloudflare and self.cloudflare.ai_search_instance,
            "related": self.related,
        }
        return [lane for lane in LANES if optional.get(lane, True)]


def _check_variables(**names: str) -> None:
    for key, name in names.items():
        if not (name.isidentifier() and name.isupper()):  # not quoted: it may be the secret
            raise invalid(f"{key} must be the upper-case name of a variable, not its value.")


def _check_url(url: str) -> None:
    scheme, _, rest = url.partition("://")
    if scheme not in ("http", "https") or "@" in rest or "?" in rest:
        raise invalid("base_url must be an http(s) address with no credentials or query in it.")
