"""Turns texts into vectors of length one."""

import math
import os
from array import array
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.usage import Usage
from agentsam.knowledge.semantic.service import HttpService
from agentsam.knowledge.settings import Semantic
from agentsam.system.extras import require_extra

_BYTES_PER_TOKEN = 3  # low, so that a reservation errs on the high side


class Embedded(NamedTuple):
    vectors: list[bytes]
    """Packed 32-bit floats."""
    usage: Usage
    """What the call cost. The call itself is counted when it is reserved."""


def estimate(settings: Semantic, size: int) -> Usage:
    price = settings.price_per_million_tokens or 0
    return Usage(embedding_calls=1, cost_usd=size / _BYTES_PER_TOKEN * price / 1e6)


def embed(settings: Semantic, texts: list[str]) -> Embedded:
    if settings.provider == "fastembed":
        rows = _local_model(settings.model, settings.dimensions).embed(texts)
        return Embedded([_pack(settings, row.tolist()) for row in rows], Usage())
    request: dict[str, Any] = {"model": settings.model, "input": texts}
    if "text-embedding-3" in settings.model:  # other models refuse the key
        request["dimensions"] = settings.dimensions
    service = HttpService(
        "The embedding service", settings.base_url.rstrip("/"), settings.api_key_env
    )
    with service.post("/embeddings", json=request) as reply:
        rows = {row.get("index", at): row["embedding"] for at, row in enumerate(reply["data"])}
        vectors = [_pack(settings, rows[at]) for at in range(len(texts))]
        tokens, price = (
            (reply.get("usage") or {}).get("total_tokens"),
            settings.price_per_million_tokens,
        )
        if price is None or (price and tokens is None):
            return Embedded(vectors, Usage(unpriced_calls=1))
        return Embedded(vectors, Usage(cost_usd=price * (tokens or 0) / 1e6))


def _pack(settings: Semantic, numbers: Iterable[float]) -> bytes:
    vector = array("d", numbers)
    if len(vector) != settings.dimensions:
        raise invalid(
            f"{settings.model} gives {len(vector)} dimensions, but [knowledge.semantic] says"
            f" {settings.dimensions}."
        )
    if not math.isfinite(length := math.hypot(*vector) or 1):
        raise ValueError("a vector is not finite")
    return array("f", [number / length for number in vector]).tobytes()


@cache
def _local_model(name: str, dimensions: int) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    require_extra("embeddings", "fastembed", "The provider fastembed")
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from platformdirs import user_cache_path

    if name.lower() not in {m["model"].lower() for m in TextEmbedding.list_supported_models()}:
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(name), dimensions)
    folder = os.environ.get("FASTEMBED_CACHE_PATH") or user_cache_path("agentsam") / "models"
    try:
        return TextEmbedding(name, cache_dir=str(folder))
    except Exception as error:
        raise AgentsamError("embedding_failed", f"{name} cannot be loaded: {error}") from None
