"""The index's own SQLite file. All of it is derived from the repository, and can be built again."""

import json
import marshal
import os
from collections.abc import Iterator, Mapping, Set
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from agentsam.contracts.errors import AgentsamError
from agentsam.knowledge.documents import PROFILE, IndexedDocument
from agentsam.knowledge.sources import TREES, Signature
from agentsam.knowledge.sqlite import Sqlite

KEPT_GENERATIONS = 8
MARSHAL_VERSION = 2  # every Python reads it, and it spends no time looking for repeats
_SCHEMA = """
CREATE TABLE IF NOT EXISTS sightings (source TEXT PRIMARY KEY, generation TEXT, files BLOB);
CREATE TABLE IF NOT EXISTS folders (
    source TEXT, path TEXT, listing TEXT, PRIMARY KEY (source, path)
);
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
    id TEXT PRIMARY KEY, layout INTEGER, documents TEXT, skipped TEXT
);
CREATE TABLE IF NOT EXISTS layouts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE, roles TEXT, paths BLOB
);
CREATE TABLE IF NOT EXISTS places (
    layout INTEGER, key TEXT, files TEXT, PRIMARY KEY (layout, key)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS histories (source TEXT PRIMARY KEY, head TEXT, commits BLOB);
CREATE TABLE IF NOT EXISTS heads (source TEXT PRIMARY KEY, generation TEXT NOT NULL);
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
    created_at: int


class Sighting(NamedTuple):
    """A source as it was when it was last indexed."""

    generation: str | None
    signatures: dict[str, Signature]
    left_out: dict[str, str]
    """Those of its paths that were not hashed, and why."""


class IndexDatabase(Sqlite):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / f"index-{PROFILE}.db", _SCHEMA)

    def sighting(self, source: str) -> Sighting:
        rows = self.run("SELECT generation, files FROM sightings WHERE source = ?", source)
        return Sighting(rows[0][0], *marshal.loads(rows[0][1])) if rows else Sighting(None, {}, {})

    def folder_listing(self, source: str, path: str) -> str | None:
        sql = "SELECT listing FROM folders WHERE source = ? AND path = ?"
        listing: str | None = self.value(sql, source, path)
        return listing

    def note_sighting(
        self, source: str, sighting: Sighting, listings: Mapping[str, str | None]
    ) -> None:
        files = marshal.dumps(sighting[1:], MARSHAL_VERSION)
        self.run("REPLACE INTO sightings VALUES (?, ?, ?)", source, sighting.generation, files)
        self.connection.executemany(
            "DELETE FROM folders WHERE source = ? AND path = ?",
            [(source, path) for path, listing in listings.items() if not listing],
        )
        self.connection.executemany(
            "REPLACE INTO folders VALUES (?, ?, ?)",
            [(source, path, listing) for path, listing in listings.items() if listing],
        )

    def history_head(self, source: str) -> str | None:
        head: str | None = self.value("SELECT head FROM histories WHERE source = ?", source)
        return head

    def history(self, source: str) -> bytes | None:
        commits: bytes | None = self.value("SELECT commits FROM histories WHERE source = ?", source)
        return commits

    def note_history(self, source: str, head: str, commits: bytes) -> None:
        self.run("REPLACE INTO histories VALUES (?, ?, ?)", source, head, commits)

    def document(self, key: str) -> tuple[int, int, str | None] | None:
        rows = self.run("SELECT id, length, skipped FROM documents WHERE key = ?", key)
        return rows[0] if rows else None

    def document_key(self, id: int) -> str:
        return str(self.value("SELECT key FROM documents WHERE id = ?", id))

    def add_document(self, key: str, document: IndexedDocument) -> None:
        skipped, length, text, streams, outline, tokens = document
        self.run("INSERT INTO documents VALUES (NULL, ?, ?, ?)", key, length, skipped)
        id = self.connection.last_insert_rowid()
        if not skipped:
            self.run("INSERT INTO contents VALUES (?, ?, ?, ?)", id, outline, streams, text)
            self.run("INSERT INTO tokens (rowid, words) VALUES (?, ?)", id, tokens)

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
            "SELECT id, merkle_root, files, created_at FROM heads"
            " JOIN generations ON id = generation WHERE source = ?",
            source,
        )
        return Head(*rows[0]) if rows else None

    def likeliest_source(self, source: str) -> str | None:
        """This source if it has a generation, and otherwise the one that published last."""
        sql = "SELECT source FROM heads ORDER BY source = ? DESC, rowid DESC LIMIT 1"
        found: str | None = self.value(sql, source)
        return found

    def generations(self) -> list[Head]:
        sql = "SELECT id, merkle_root, files, created_at FROM generations ORDER BY turn DESC"
        return [Head(*row) for row in self.run(sql)]

    def manifest(self, generation: str) -> IndexManifest:
        ((paths, documents),) = self.run(
            "SELECT paths, documents FROM manifests JOIN layouts ON layouts.id = layout"
            " WHERE manifests.id = ?",
            generation,
        )
        return IndexManifest(paths.decode().split("\0") if paths else [], *json.loads(documents))

    def layout(self, generation: str) -> tuple[int, list[str]]:
        """Its id, and the role of each file."""
        ((id, roles),) = self.run(
            "SELECT id, roles FROM layouts WHERE id = (SELECT layout FROM manifests WHERE id = ?)",
            generation,
        )
        return id, roles.split()

    def files(self, layout: int, key: str) -> list[int]:
        stored = self.value("SELECT files FROM places WHERE layout = ? AND key = ?", layout, key)
        return json.loads(stored) if stored else []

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
        row = self._layout_of(manifest.paths), json.dumps(manifest[1:]), json.dumps(skipped)
        self.run("INSERT OR IGNORE INTO manifests VALUES (?, ?, ?, ?)", head.generation, *row)
        self.run("REPLACE INTO heads VALUES (?, ?)", source, head.generation)

    def _layout_of(self, paths: list[str]) -> int:
        joined = "\0".join(paths).encode()
        digest = sha256(joined).digest()
        if known := self.value("SELECT id FROM layouts WHERE digest = ?", digest):
            return int(known)
        from agentsam.knowledge.layout import lay_out  # it loads the table of ecosystems

        roles, places = lay_out(paths)
        self.run("INSERT INTO layouts VALUES (NULL, ?, ?, ?)", digest, " ".join(roles), joined)
        id = self.connection.last_insert_rowid()
        rows = [(id, key, str(places[key])) for key in sorted(places)]
        self.connection.executemany("INSERT INTO places VALUES (?, ?, ?)", rows)
        return id

    def in_use(self) -> set[str]:
        """The generation of each working folder that still exists."""
        heads = self.run("SELECT source, generation FROM heads")
        return {id for name, id in heads if not (name.startswith(TREES) or _is_gone(name))}

    def prune_when_crowded(self) -> None:
        stored = [id for id, *_ in self.generations()]
        old = set(stored[KEPT_GENERATIONS:]) - self.in_use()
        if len(old) >= KEPT_GENERATIONS:  # sweep seldom: it reads every manifest
            self.remove(old)

    def remove(self, generations: Set[str]) -> None:
        """With all that no other generation needs, in the transaction of the only builder."""
        for table, column in (("heads", "generation"), ("generations", "id"), ("manifests", "id")):
            self.delete(table, column, generations)
        for table in ("heads", "sightings", "histories"):
            sources = [name for (name,) in self.run(f"SELECT source FROM {table}")]
            self.delete(table, "source", filter(_is_gone, sources))
        self.run(
            "DELETE FROM sightings WHERE generation NOT IN (SELECT id FROM generations);"
            " DELETE FROM folders WHERE source NOT IN (SELECT source FROM sightings)"
        )
        idle = self.run("SELECT id FROM layouts EXCEPT SELECT layout FROM manifests")
        for table, column in (("layouts", "id"), ("places", "layout")):
            self.delete(table, column, [id for (id,) in idle])
        unused = {id for (id,) in self.run("SELECT id FROM contents")}
        for (documents,) in self.run("SELECT documents FROM manifests"):
            unused.difference_update(json.loads(documents)[0])
        for table in ("documents", "contents", "tokens"):
            self.delete(table, "rowid", sorted(unused))
        self.run("DELETE FROM documents WHERE skipped IS NOT NULL")
        for file in self.path.parent.glob("index-*"):
            if file.stem != self.path.stem:  # in the format of another release
                file.unlink(missing_ok=True)

    def drop_dead_postings(self) -> None:
        self.run("INSERT INTO tokens (tokens) VALUES ('optimize')")


def _is_gone(source: str) -> bool:
    return not (source.startswith(TREES) or os.path.isdir(source))
