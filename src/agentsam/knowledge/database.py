"""The index's own SQLite file. All of it is derived from the repository, and can be built again."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from agentsam.contracts.errors import AgentsamError
from agentsam.knowledge.documents import PROFILE, IndexedDocument
from agentsam.knowledge.sources import TREES

KEPT_GENERATIONS = 8
_BUSY_MS = 60_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS fingerprints (
    source TEXT, signature TEXT, digest TEXT NOT NULL, PRIMARY KEY (source, signature)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE NOT NULL, length INTEGER, skipped TEXT
);
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, outline TEXT, streams TEXT, text BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS tokens USING fts5(
    words, content='', contentless_delete=1, detail=none, tokenize="ascii tokenchars '.:'"
);
CREATE VIRTUAL TABLE IF NOT EXISTS postings USING fts5vocab(tokens, instance);
CREATE TABLE IF NOT EXISTS generations (
    id TEXT PRIMARY KEY, merkle_root TEXT, files INTEGER, created_at INTEGER, turn INTEGER
);
CREATE TABLE IF NOT EXISTS manifests (
    id TEXT PRIMARY KEY, documents TEXT, skipped TEXT, paths TEXT
);
CREATE TABLE IF NOT EXISTS heads (source TEXT PRIMARY KEY, generation TEXT NOT NULL, stamp TEXT);
PRAGMA user_version = 1;
"""


class IndexManifest(NamedTuple):
    """The indexed files in path order, as parallel lists."""

    paths: list[str]
    documents: list[int]
    lengths: list[int]


class Head(NamedTuple):
    generation: str
    merkle_root: str
    files: int
    stamp: str | None
    """Sums up the signatures that the generation was built from."""
    created_at: int


class Sqlite:
    def __init__(self, path: Path, schema: str, synchronous: str = "NORMAL") -> None:
        self.path = path
        self.connection = apsw.Connection(str(path))
        self.connection.set_busy_timeout(_BUSY_MS)
        self.run(f"PRAGMA synchronous = {synchronous}; PRAGMA journal_size_limit = 4000000")
        if not self.value("PRAGMA user_version"):
            with self.exclusive():  # turning WAL on does not wait for others
                self.run("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
                with self.transaction():
                    self.run(schema)

    def run(self, sql: str, *values: Any) -> list[Any]:
        return self.connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        self.run(f"BEGIN {mode}")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self.connection.in_transaction:
                self.run("ROLLBACK")

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """One builder at a time: the next one finds the work done. Readers do not wait."""
        with open(self.path.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


class IndexDatabase(Sqlite):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / f"index-{PROFILE}.db", _SCHEMA)

    def fingerprints(self, source: str) -> dict[str, str]:
        return dict(self.run("SELECT signature, digest FROM fingerprints WHERE source = ?", source))

    def replace_fingerprints(self, source: str, old: dict[str, str], new: dict[str, str]) -> None:
        self.connection.executemany(
            "DELETE FROM fingerprints WHERE source = ? AND signature = ?",
            [(source, signature) for signature in old.keys() - new.keys()],
        )
        self.connection.executemany(
            "INSERT OR REPLACE INTO fingerprints VALUES (?, ?, ?)",
            [(source, signature, new[signature]) for signature in new.keys() - old.keys()],
        )

    def documents(self) -> dict[str, tuple[int, int, str | None]]:
        rows = self.connection.execute("SELECT key, id, length, skipped FROM documents")
        return {row[0]: row[1:] for row in rows}

    def document_key(self, id: int) -> str:
        return str(self.value("SELECT key FROM documents WHERE id = ?", id))

    def add_document(self, key: str, document: IndexedDocument) -> int:
        skipped, length, text, streams, outline, tokens = document
        self.run("INSERT INTO documents VALUES (NULL, ?, ?, ?)", key, length, skipped)
        id = self.connection.last_insert_rowid()
        if not skipped:
            self.run("INSERT INTO contents VALUES (?, ?, ?, ?)", id, outline, streams, text)
            self.run("INSERT INTO tokens (rowid, words) VALUES (?, ?)", id, tokens)
        return id

    def postings(self, term: str) -> Iterator[tuple[int, list[int]]]:
        """Each frequency of the term, with the documents (of any generation) that have it."""
        for token, documents in self.run(
            "SELECT term, json_group_array(doc) FROM postings WHERE term >= ? AND term <= ?"
            " GROUP BY term",
            f"{term}.",
            f"{term}/",
        ):
            yield int(token.rpartition(".")[2]), json.loads(documents)

    def head(self, source: str) -> Head | None:
        rows = self.run(
            "SELECT id, merkle_root, files, stamp, created_at FROM heads"
            " JOIN generations ON id = generation WHERE source = ?",
            source,
        )
        return Head(*rows[0]) if rows else None

    def likeliest_source(self, source: str) -> str | None:
        """This source if it has a generation, and otherwise the one that published last."""
        sql = "SELECT source FROM heads ORDER BY source = ? DESC, rowid DESC LIMIT 1"
        found: str | None = self.value(sql, source)
        return found

    def generations(self) -> list[tuple[str, str, int, int]]:
        return self.run(
            "SELECT id, merkle_root, files, created_at FROM generations ORDER BY turn DESC"
        )

    def manifest(self, generation: str) -> IndexManifest:
        rows = self.run("SELECT paths, documents FROM manifests WHERE id = ?", generation)
        return IndexManifest(json.loads(rows[0][0]), *json.loads(rows[0][1]))

    def skipped(self, generation: str) -> dict[str, str]:
        stored = self.value("SELECT skipped FROM manifests WHERE id = ?", generation)
        return dict(json.loads(stored or "{}"))

    def publish(
        self,
        source: str,
        expected: Head | None,
        head: Head,
        manifest: IndexManifest,
        skipped: dict[str, str],
    ) -> None:
        """Compare and swap, in the caller's transaction. A stored generation never changes."""
        if self.head(source) != expected:
            raise AgentsamError("repository_changed", "Another build published its index first.")
        self.run(
            "INSERT INTO generations SELECT ?, ?, ?, ?, coalesce(max(turn), 0) + 1 FROM generations"
            " WHERE true ON CONFLICT DO UPDATE SET turn = excluded.turn",
            head.generation,
            head.merkle_root,
            head.files,
            head.created_at,
        )
        parts = map(json.dumps, (manifest[1:], skipped, manifest.paths))
        self.run("INSERT OR IGNORE INTO manifests VALUES (?, ?, ?, ?)", head.generation, *parts)
        self.run("REPLACE INTO heads VALUES (?, ?, ?)", source, head.generation, head.stamp)

    def prune(self) -> None:
        """Keep the newest generations, and that of each working folder which still exists."""
        heads = self.run("SELECT source, generation FROM heads")
        folders = {name: id for name, id in heads if not name.startswith(TREES)}
        gone = [name for name in folders if not os.path.isdir(name)]
        stored = [id for id, *_ in self.generations()]
        kept = {*stored[:KEPT_GENERATIONS], *(id for n, id in folders.items() if n not in gone)}
        if len(stored) - len(kept) < KEPT_GENERATIONS:  # sweep seldom: it reads every manifest
            return
        self._delete("fingerprints", "source", gone)
        for table, column in (("heads", "generation"), ("generations", "id"), ("manifests", "id")):
            self._delete(table, column, set(stored) - kept)
        unused = {id for (id,) in self.run("SELECT id FROM contents")}
        for (documents,) in self.run("SELECT documents FROM manifests"):
            unused.difference_update(json.loads(documents)[0])
        for table in ("documents", "contents", "tokens"):
            self._delete(table, "rowid", sorted(unused))

    def _delete(self, table: str, column: str, keys: Iterable[Any]) -> None:
        self.connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(k,) for k in keys])
