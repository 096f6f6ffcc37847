"""Where vectors are searched. The cache keeps them all, so changing backend embeds nothing."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from hashlib import sha256
from heapq import nlargest, nsmallest
from operator import mul
from typing import Any, Protocol

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.knowledge.semantic.cache import VectorCache, floats, signs_of
from agentsam.knowledge.semantic.service import cloudflare
from agentsam.knowledge.settings import Cloudflare, Settings
from agentsam.system.extras import require_extra
from agentsam.system.redaction import redact

_SHORTLIST = 1000
_VECTORIZE_MOST_MATCHES = 100
_VECTORIZE_IDS_AT_ONCE = 100
_PGVECTOR_SCHEMA = """
SELECT pg_advisory_xact_lock(hashtext('agentsam_vectors'));
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE IF NOT EXISTS agentsam_vectors (
    space text, key bytea, embedding vector NOT NULL, PRIMARY KEY (space, key)
)
"""


class Backend(Protocol):
    def held(self) -> set[bytes]:
        """The keys that need not be added."""

    def add(self, vectors: Mapping[bytes, bytes]) -> None:
        """Adding a key again changes nothing."""

    def remove(self, space: str, keys: Sequence[bytes]) -> None:
        """Of any space. A key that it lacks is no error."""

    def nearest(self, vector: bytes, among: Set[bytes], count: int) -> list[tuple[bytes, float]]:
        """Keys with their cosine similarity, best first."""


def open_backend(settings: Settings, cache: VectorCache, repository_id: str) -> Backend:
    assert settings.semantic
    if settings.semantic.backend == "pgvector":
        return Pgvector(settings.semantic.database_url_env, cache.space)
    if settings.semantic.backend == "vectorize":
        assert settings.cloudflare
        return Vectorize(settings.cloudflare, cache, repository_id)
    return LocalVectors(cache)


class LocalVectors:
    """Shortlists by the signs of the dimensions, and then compares exactly."""

    def __init__(self, cache: VectorCache) -> None:
        self._cache = cache

    def held(self) -> set[bytes]:
        return self._cache.keys()

    def add(self, vectors: Mapping[bytes, bytes]) -> None:
        self._cache.put(vectors)

    def remove(self, space: str, keys: Sequence[bytes]) -> None:
        self._cache.remove(set(), {space: list(keys)})

    def nearest(self, vector: bytes, among: Set[bytes], count: int) -> list[tuple[bytes, float]]:
        wanted, numbers = signs_of(vector), floats(vector)
        distances = (
            ((int.from_bytes(signs) ^ wanted).bit_count(), key)
            for key, signs in self._cache.signs()
            if key in among
        )
        scores = (
            (sum(map(mul, numbers, floats(self._cache.get(key)))), key)
            for _, key in nsmallest(_SHORTLIST, distances)
        )
        return [(key, score) for score, key in nlargest(count, scores)]


class Pgvector:
    def __init__(self, url_variable: str, space: str) -> None:
        self._variable = url_variable
        self._space = space

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Any]:
        require_extra("postgres", "psycopg", "The backend pgvector")
        import psycopg

        if not (url := os.environ.get(self._variable)):
            raise invalid(f"The backend pgvector needs a database URL in ${self._variable}.")
        try:
            psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the password
            raise invalid(f"${self._variable} is not a PostgreSQL URL.") from None
        try:
            with psycopg.connect(url, connect_timeout=10) as connection:
                if connection.execute("SELECT to_regclass('agentsam_vectors')").fetchone() == (
                    None,
                ):
                    connection.execute(_PGVECTOR_SCHEMA)
                yield connection
        except psycopg.Error as error:
            passing = isinstance(error, psycopg.OperationalError)
            message = redact(f"pgvector failed: {' '.join(str(error).split())}", [self._variable])
            code = "provider_unavailable" if passing else "persistence_failed"
            raise AgentsamError(code, message) from None

    def held(self) -> set[bytes]:
        with self._connected() as connection:
            sql = "SELECT key FROM agentsam_vectors WHERE space = %s"
            return {key for (key,) in connection.execute(sql, [self._space])}

    def add(self, vectors: Mapping[bytes, bytes]) -> None:
        with self._connected() as connection:
            connection.cursor().executemany(
                "INSERT INTO agentsam_vectors VALUES (%s, %s, %s::vector) ON CONFLICT DO NOTHING",
                [(self._space, key, str(floats(vectors[key]))) for key in sorted(vectors)],
            )

    def remove(self, space: str, keys: Sequence[bytes]) -> None:
        with self._connected() as connection:
            sql = "DELETE FROM agentsam_vectors WHERE space = %s AND key = ANY(%s)"
            connection.execute(sql, [space, list(keys)])

    def nearest(self, vector: bytes, among: Set[bytes], count: int) -> list[tuple[bytes, float]]:
        with self._connected() as connection:
            rows = connection.execute(
                "SELECT key, -(embedding <#> %s::vector) AS score FROM agentsam_vectors"
                " WHERE space = %s AND key = ANY(%s) ORDER BY score DESC, key DESC LIMIT %s",
                [str(floats(vector)), self._space, list(among), count],
            )
            return list(rows)


class Vectorize:
    """It cannot filter by a list of ids, so matches of other generations are dropped here."""

    def __init__(self, settings: Cloudflare, cache: VectorCache, repository_id: str) -> None:
        index = "vectorize", "v2", "indexes", settings.vectorize_index or ""
        self._service = cloudflare("Cloudflare Vectorize", settings, *index)
        self._cache = cache
        self._repository_id = repository_id
        self._namespace, self._place = self._home_of(cache.space)

    def _home_of(self, space: str) -> tuple[str, str]:
        """Its namespace, and the name under which the cache lists what was sent there."""
        namespace = sha256(f"{self._repository_id} {space}".encode()).hexdigest()[:24]
        return namespace, f"{self._service.url} {namespace}"

    def held(self) -> set[bytes]:
        return self._cache.uploaded(self._place)

    def _id(self, key: bytes, namespace: str | None = None) -> str:
        return f"{namespace or self._namespace}-{key.hex()}"  # ids are unique across namespaces

    def add(self, vectors: Mapping[bytes, bytes]) -> None:
        lines = "\n".join(
            json.dumps({"id": self._id(key), "values": floats(v), "namespace": self._namespace})
            for key, v in vectors.items()
        )
        with self._service.post("/upsert", "application/x-ndjson", content=lines) as reply:
            if not reply["success"]:
                raise ValueError(reply["errors"])
        self._cache.note_uploaded(self._place, vectors)

    def remove(self, space: str, keys: Sequence[bytes]) -> None:
        namespace, place = self._home_of(space)
        sent = sorted(self._cache.uploaded(place).intersection(keys))
        for start in range(0, len(sent), _VECTORIZE_IDS_AT_ONCE):
            group = sent[start : start + _VECTORIZE_IDS_AT_ONCE]
            ids = [self._id(key, namespace) for key in group]
            with self._service.post("/delete_by_ids", json={"ids": ids}) as reply:
                if not reply["success"]:
                    raise ValueError(reply["errors"])
            self._cache.note_withdrawn(place, group)

    def nearest(self, vector: bytes, among: Set[bytes], count: int) -> list[tuple[bytes, float]]:
        wanted = {self._id(key): key for key in among}
        query = {
            "vector": floats(vector),
            "topK": _VECTORIZE_MOST_MATCHES,
            "namespace": self._namespace,
        }
        with self._service.post("/query", json=query) as reply:
            matches = reply["result"]["matches"]
            return [(wanted[m["id"]], float(m["score"])) for m in matches if m["id"] in wanted][
                :count
            ]
