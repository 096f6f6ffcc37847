"""Every vector that was paid for, by what made it and by the hash of its text."""

import json
from array import array
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentsam.knowledge.database import Sqlite
from agentsam.knowledge.settings import Semantic

KEY_BYTES = 16
_PROFILE = "1"
"""Raise it when the same chunk would be sent as another text."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS vectors (space TEXT, key BLOB, signs BLOB, vector BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS vectors_by_key ON vectors (space, key, signs);
CREATE TABLE IF NOT EXISTS chunk_keys (document TEXT PRIMARY KEY, keys BLOB);
CREATE TABLE IF NOT EXISTS uploads (place TEXT, key BLOB, PRIMARY KEY (place, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS setbacks (space TEXT PRIMARY KEY, facts TEXT);
PRAGMA user_version = 1;
"""


def key_of(text: str) -> bytes:
    """Indentation and line breaks do not count, so moving a function into a class is free."""
    return sha256(" ".join(text.split()).encode(errors="replace")).digest()[:KEY_BYTES]


def floats(vector: bytes) -> list[float]:
    return array("f", vector).tolist()


def signs_of(vector: bytes) -> int:
    """One bit for each dimension. Vectors that point the same way share most of them."""
    return int("".join(["1" if number > 0 else "0" for number in floats(vector)]), 2)


class VectorCache(Sqlite):
    """It sees one space: vectors of another provider, model, size or profile are out of reach."""

    def __init__(self, folder: Path, settings: Semantic) -> None:
        super().__init__(folder / "vectors.db", _SCHEMA, synchronous="FULL")
        made_by = [settings.provider, settings.model, settings.dimensions, _PROFILE]
        self.space = sha256(json.dumps(made_by).encode()).hexdigest()[:16]

    def keys(self) -> set[bytes]:
        return {key for (key,) in self.run("SELECT key FROM vectors WHERE space = ?", self.space)}

    def get(self, key: bytes) -> bytes:
        """Empty if there is none."""
        sql = "SELECT vector FROM vectors WHERE space = ? AND key = ?"
        return self.value(sql, self.space, key) or b""

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with self.transaction():
            for key, vector in vectors.items():
                if not self.get(key):
                    signs = signs_of(vector).to_bytes(len(vector) // 32 + 1)
                    self.run(
                        "INSERT INTO vectors VALUES (?, ?, ?, ?)", self.space, key, signs, vector
                    )

    def signs(self) -> list[tuple[bytes, bytes]]:
        return self.run("SELECT key, signs FROM vectors WHERE space = ?", self.space)

    def chunk_keys(self, document: str) -> bytes | None:
        keys: bytes | None = self.value("SELECT keys FROM chunk_keys WHERE document = ?", document)
        return keys

    def put_chunk_keys(self, keys: Mapping[str, bytes]) -> None:
        with self.transaction():
            self.connection.executemany("REPLACE INTO chunk_keys VALUES (?, ?)", keys.items())

    def uploaded(self, place: str) -> set[bytes]:
        return {key for (key,) in self.run("SELECT key FROM uploads WHERE place = ?", place)}

    def note_uploaded(self, place: str, keys: Iterable[bytes]) -> None:
        with self.transaction():
            rows = [(place, key) for key in keys]
            self.connection.executemany("REPLACE INTO uploads VALUES (?, ?)", rows)

    def setback(self) -> Any:
        """Why embedding last stopped short, or None."""
        facts = self.value("SELECT facts FROM setbacks WHERE space = ?", self.space)
        return json.loads(facts or "null")

    def note_setback(self, facts: dict[str, Any] | None) -> None:
        if facts != self.setback():
            self.run("REPLACE INTO setbacks VALUES (?, ?)", self.space, json.dumps(facts))
