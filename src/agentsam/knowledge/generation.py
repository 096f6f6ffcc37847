"""A published generation, opened for reading. Every statistic comes from its own files alone."""

import json
from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import Any, NamedTuple

from agentsam.knowledge.database import Head, IndexDatabase
from agentsam.knowledge.names import MODULE

_CACHED_OUTLINES = 512


class Outline(NamedTuple):
    chunks: list[tuple[int, int, str]]
    """First line, first byte and symbol."""
    symbols: list[tuple[str, str, int, int]]
    """Name, kind, first line and the line after the last."""
    imports: list[str]
    size: int

    def chunk_at(self, line: int) -> int:
        return max(0, bisect_right(self.chunks, line, key=lambda chunk: chunk[0]) - 1)

    def end_byte(self, chunk: int) -> int:
        return self.chunks[chunk + 1][1] if chunk + 1 < len(self.chunks) else self.size

    def body(self, chunk: int) -> range:
        """The further chunks of the class or function that this one belongs to by name."""
        first, _, symbol = self.chunks[chunk]
        named = [(abs(at - first), end) for name, _, at, end in self.symbols if name == symbol]
        _, end = min((one for one in named if one[1] > first), default=(0, first + 1))
        return range(chunk + 1, self.chunk_at(end - 1) + 1)


class Generation:
    """Files are known by their position in `paths`."""

    def __init__(self, database: IndexDatabase, head: Head) -> None:
        self._database = database
        self.id, self.merkle_root = head.generation, head.merkle_root
        self.paths, self.documents, self.lengths = database.manifest(self.id)
        self._layout, self.roles = database.layout(self.id)
        self._file_of = dict(zip(self.documents, range(len(self.paths)), strict=True))
        shadowed = set(range(len(self.paths))).difference(self._file_of.values())
        self._copies = [(f, self._file_of[self.documents[f]]) for f in shadowed if self.lengths[f]]
        self._outlines: dict[int, Outline] = {}
        # What `structure` has worked out so far.
        self.importable: dict[tuple[str, str], list[tuple[int, str]]] = {}
        self.resolved_imports: dict[int, list[int]] = {}

    def file_at(self, path: str) -> int | None:
        file = bisect_left(self.paths, path)
        return file if self.paths[file : file + 1] == [path] else None

    def files(self, key: str) -> list[int]:
        """Those under one of the keys that `names` describes."""
        return self._database.files(self._layout, key.encode(errors="replace").decode())

    @cached_property
    def relative_lengths(self) -> list[float]:
        mean = sum(self.lengths) / max(1, len(self.lengths)) or 1
        return [length / mean for length in self.lengths]

    @cached_property
    def size_priors(self) -> list[float]:
        """More happens in a larger file, so it is a little more likely to be wanted."""
        return [((length + 50) / 1000) ** 0.05 for length in self.lengths]

    def modules(self, name: str) -> list[int]:
        """The source files that go by this name."""
        return [f for f in self.files(MODULE + name.lower()) if self.roles[f] == "source"]

    def frequencies(self, term: str) -> dict[int, int]:
        counts: dict[Any, int] = {}
        for count, documents in self._database.postings(term):
            counts |= dict.fromkeys(map(self._file_of.get, documents), count)
        counts.pop(None, None)  # the documents of other generations
        if counts:
            counts |= {copy: counts[file] for copy, file in self._copies if file in counts}
        return counts

    def outline(self, file: int) -> Outline:
        if file not in self._outlines:
            if len(self._outlines) > _CACHED_OUTLINES:
                self._outlines.clear()
            self._outlines[file] = Outline(*json.loads(self._column("outline", file)))
        return self._outlines[file]

    def streams(self, file: int) -> str:
        return str(self._column("streams", file))

    def chunk_texts(self, file: int) -> list[str]:
        text, outline = self._column("text", file), self.outline(file)
        return [
            text[start : outline.end_byte(at)].decode(errors="replace").rstrip()
            for at, (_, start, _) in enumerate(outline.chunks)
        ]

    def text(self, file: int, chunks: range) -> str:
        outline = self.outline(file)
        start, end = outline.chunks[chunks.start][1], outline.end_byte(chunks.stop - 1)
        return str(self._column("text", file)[start:end].decode(errors="replace").rstrip())

    def _column(self, name: str, file: int) -> Any:
        sql = f"SELECT {name} FROM contents WHERE id = ?"
        return self._database.value(sql, self.documents[file])
