"""Users' notes and what accepted runs wrote back. Unlike the index, it cannot be rebuilt."""

import json
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from agentsam.contracts.errors import invalid
from agentsam.knowledge.question import SearchQuestion
from agentsam.knowledge.sqlite import Sqlite
from agentsam.knowledge.terms import stream
from agentsam.system.clock import SystemClock
from agentsam.system.redaction import redact

MAX_NOTE_BYTES = 4000
_RECALLED = 2
_SCHEMA = """
CREATE TABLE IF NOT EXISTS memories (
    id TEXT UNIQUE NOT NULL, text TEXT NOT NULL, paths TEXT NOT NULL, created_at INTEGER NOT NULL,
    terms TEXT NOT NULL
);
"""


class Memory(NamedTuple):
    id: str
    """A note's id, or that of the run which wrote it."""
    text: str
    paths: list[str]
    created_at: int

    @property
    def is_note(self) -> bool:
        return self.id.startswith("note_")

    def to_wire(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": "note" if self.is_note else "run",
            "text": self.text,
            "paths": self.paths,
            "createdAt": self.created_at,
        }


class Memories(Sqlite):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "memory.db", _SCHEMA, synchronous="FULL")

    def add_note(self, text: str, paths: Sequence[str] = ()) -> str:
        text = text.strip().encode(errors="replace").decode()
        if not text or len(text.encode()) > MAX_NOTE_BYTES:
            raise invalid(f"A note needs text, of at most {MAX_NOTE_BYTES:,} bytes.")
        id = "note_" + sha256(json.dumps([text, list(paths)]).encode()).hexdigest()[:10]
        self.add(id, text, paths, about=text)
        return id

    def add(self, id: str, text: str, paths: Sequence[str], about: str) -> None:
        """Adding an id again changes nothing. It is found by the words of `about`."""
        words, now = stream(redact(about).encode(errors="replace")), SystemClock().now_ms()
        row = id, redact(text), json.dumps(list(paths)), now, words
        self.run("INSERT OR IGNORE INTO memories VALUES (?, ?, ?, ?, ?)", *row)

    def remove(self, id: str) -> None:
        if not self.run("DELETE FROM memories WHERE id = ? RETURNING id", id):
            raise invalid(f"There is no note {id!r}.")

    def forget_runs_before(self, time: int) -> int:
        sql = "DELETE FROM memories WHERE id NOT GLOB 'note_*' AND created_at <= ? RETURNING id"
        return len(self.run(sql, time))

    def all(self) -> list[Memory]:
        rows = self.run("SELECT id, text, paths, created_at FROM memories ORDER BY rowid DESC")
        return [Memory(id, text, json.loads(paths), at) for id, text, paths, at in rows]

    def recall(self, question: SearchQuestion, paths: Sequence[str]) -> list[Memory]:
        """Those that share several words with the question, and notes about one of the paths."""
        rows = self.run(
            "SELECT id, text, paths, created_at FROM (SELECT *, rowid AS turn,"
            "  (SELECT count(*) FROM json_each(?1)"
            "    WHERE instr(terms, ' ' || value || ' ')) AS words,"
            "  id GLOB 'note_*' AND EXISTS (SELECT 1 FROM json_each(paths)"
            "    WHERE value IN (SELECT value FROM json_each(?2))) AS about FROM memories)"
            " WHERE about OR words >= ?3 ORDER BY about DESC, words DESC, turn DESC LIMIT ?4",
            json.dumps(question.terms),
            json.dumps(list(paths)),
            min(4, len(question.terms) // 3 + 2, max(1, len(question.terms) - 1)),
            _RECALLED,
        )
        return [Memory(id, text, json.loads(paths), at) for id, text, paths, at in rows]
