"""Every vector that was paid for, by what made it and by the hash of its text."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentsam.knowledge.settings import Semantic
from agentsam.knowledge.sqlite import Sqlite
from agentsam.system.clock import SystemClock

FILE_NAME = "vectors.db"
KEY_BYTES = 16
_USE_PRECISION_MS = 3_600_000
_PROFILE = "1"
"""Raise it when the same chunk would be sent as another text."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS vectors (space TEXT, key BLOB, signs BLOB, vector BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS vectors_by_key ON vectors (space, key, signs);
CREATE TABLE IF NOT EXISTS chunk_keys (document TEXT PRIMARY KEY, keys BLOB);
CREATE TABLE IF NOT EXISTS uploads (place TEXT, key BLOB, PRIMARY KEY (place, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS setbacks (space TEXT PRIMARY KEY, facts TEXT);
CREATE TABLE IF NOT EXISTS uses (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
"""


def key_of(text: str) -> bytes:
    """Indentation and line breaks do not count, so moving a function into a class is free."""
    return sha256(" ".join(text.split()).encode(errors="replace")).digest()[:KEY_BYTES]


def floats(vector: bytes) -> list[float]:
    return array("f", vector).tolist()


def signs_of(vector: bytes) -> int:
    """One bit for each dimension. Vectors that point the same way share most of them."""
    return int("".join(["1" if number > 0 else "0" for number in floats(vector)]), 2)


def split_keys(keys: bytes) -> list[bytes]:
    return [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]


class VectorFile(Sqlite):
    """A vector is wanted while its space and a document that holds its text are both in use."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / FILE_NAME, _SCHEMA, version=2, synchronous="FULL")

    def note_used(self, names: Set[str]) -> None:
        """Each is a space or a document."""
        now = SystemClock().now_ms()
        recent = self.run("SELECT name FROM uses WHERE at > ?", now - _USE_PRECISION_MS)
        if due := names - {name for (name,) in recent}:
            with self.transaction():
                rows = [(name, now) for name in due]
                self.connection.executemany("REPLACE INTO uses VALUES (?, ?)", rows)

    def unused(self, before: int, wanted: Set[str]) -> tuple[set[str], dict[str, list[bytes]]]:
        """The names last used by then, and each space's vectors that no other name needs."""
        self.run(  # what has no date, as in a file of version 1, is counted from now
            "INSERT OR IGNORE INTO uses SELECT space, ?1 FROM vectors"
            " UNION SELECT space, ?1 FROM setbacks UNION SELECT document, ?1 FROM chunk_keys",
            SystemClock().now_ms(),
        )
        with self.transaction("DEFERRED"):
            old = {name for (name,) in self.run("SELECT name FROM uses WHERE at <= ?", before)}
            old -= wanted
            needed: set[bytes] = set()
            for document, keys in self.run("SELECT document, keys FROM chunk_keys"):
                needed.update(() if document in old else split_keys(keys))
            vectors = defaultdict(list)
            for space, key in self.run("SELECT space, key FROM vectors"):
                if space in old or key not in needed:
                    vectors[space].append(key)
        return old, vectors

    def remove(self, names: Set[str], vectors: Mapping[str, list[bytes]]) -> None:
        with self.transaction():
            for named in (("uses", "name"), ("chunk_keys", "document"), ("setbacks", "space")):
                self.delete(*named, names)
            rows = [(space, key) for space, keys in vectors.items() for key in keys]
            self.connection.executemany("DELETE FROM vectors WHERE space = ? AND key = ?", rows)


class VectorCache(VectorFile):
    """It sees one space: vectors of another provider, model, size or profile are out of reach."""

    def __init__(self, folder: Path, settings: Semantic) -> None:
        super().__init__(folder)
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

    def note_withdrawn(self, place: str, keys: Iterable[bytes]) -> None:
        with self.transaction():
            rows = [(place, key) for key in keys]
            self.connection.executemany("DELETE FROM uploads WHERE place = ? AND key = ?", rows)

    def setback(self) -> Any:
        """Why embedding last stopped short, or None."""
        facts = self.value("SELECT facts FROM setbacks WHERE space = ?", self.space)
        return json.loads(facts or "null")

    def note_setback(self, facts: dict[str, Any] | None) -> None:
        if facts != self.setback():
            self.run("REPLACE INTO setbacks VALUES (?, ?)", self.space, json.dumps(facts))
