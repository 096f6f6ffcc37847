"""How a source differs from its last generation. Only files whose signatures moved are read."""

import os
import re
import stat
from collections.abc import Iterator
from functools import cached_property, partial

from agentsam.knowledge import merkle
from agentsam.knowledge.database import IndexDatabase, IndexManifest, Sighting
from agentsam.knowledge.documents import MAX_FILE_BYTES
from agentsam.knowledge.languages import language_of
from agentsam.knowledge.sources import Signature, Source
from agentsam.system.project import STATE_FOLDER
from agentsam.system.redaction import is_secret_file

MAX_HASHED_BYTES = 64 * 1024 * 1024
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class SourceSurvey:
    def __init__(self, database: IndexDatabase, source: Source) -> None:
        self._database, self._source = database, source
        self._signatures, self._hidden = source.scan(lambda: self.last.signatures)
        signatures, last = self._signatures, self.last
        self.moved: set[str] = set()
        """Paths that are new or gone, or may have changed."""
        if signatures != last.signatures:
            before = last.signatures.get
            self.moved = {path for path, now in signatures.items() if before(path) != now}
            here = (path for path in self.moved if stat.S_ISLNK(signatures[path][0]))
            if links := tuple(f"{path}/" for path in here):  # perhaps in place of a folder
                self.moved.update(path for path in signatures if path.startswith(links))
            self.moved |= last.signatures.keys() - signatures.keys()
        self._left_out = {p: why for p, why in last.left_out.items() if p not in self.moved}
        self._leaves: dict[str, merkle.Node | None] = {
            path: None
            for path in self.moved
            if path in last.signatures and path not in last.left_out
        }
        self._keys: dict[str, str] = {}
        self._skipped: dict[str, str] = {}
        self.unread: dict[str, Signature] = {}
        self.done = 0
        for path in sorted(self.moved & signatures.keys()):
            if (reason := _why_not_hashed(path, signatures[path])) is None:
                self.unread[path] = signatures[path]
            else:
                self._left_out[path] = reason

    @cached_property
    def last(self) -> Sighting:
        return self._database.sighting(self._source.cache_name)

    def new_content(self) -> Iterator[tuple[str, bytes, str]]:
        """Hashes what is unread. What is hashed is what is analysed, even if the file moves on."""
        seen = set()
        for path, content in self._source.read(self.unread):
            self.done += 1
            if isinstance(content, str):
                self._left_out[path] = content
                continue
            kind = "symlink" if stat.S_ISLNK(self.unread[path][0]) else "file"
            digest = merkle.digest(kind, content)
            self._leaves[path] = kind, digest
            if kind == "symlink":
                self._skipped[path] = "symbolic link"
            elif len(content) > MAX_FILE_BYTES:
                self._skipped[path] = "too large"
            elif is_secret_file(path):
                self._skipped[path] = "likely a secret"
            else:
                language = language_of(path)
                key = self._keys[path] = f"{digest[7:39]} {language}"
                if key not in seen and not self._database.document(key):
                    seen.add(key)
                    yield key, content, language

    @property
    def left_out(self) -> dict[str, str]:
        """Paths that are not even hashed, and why."""
        return {
            os.fsencode(path).decode(errors="replace").rstrip("/"): reason
            for path, reason in (self._left_out | self._hidden).items()
            if reason
        }

    @cached_property
    def folders(self) -> tuple[str, dict[str, str | None]]:
        """The Merkle root, and the listings that have changed."""
        listing_of = partial(self._database.folder_listing, self._source.cache_name)
        return merkle.revise(listing_of, self._leaves)

    def manifest(self) -> tuple[IndexManifest, dict[str, str]]:
        """And the files that are skipped. Content that is not stored yet has the document 0."""
        files: dict[str, tuple[int, int]] = {}
        skipped: dict[str, str] = {}
        if last := self.last.generation:
            paths, documents, lengths = self._database.manifest(last)
            files = dict(zip(paths, zip(documents, lengths, strict=True), strict=True))
            skipped = self._database.skipped(last)
        for path in self.moved:
            files.pop(path, None)
            skipped.pop(path, None)
        for path, key in self._keys.items():
            document, length, reason = self._database.document(key) or (0, 0, None)
            if reason:
                skipped[path] = reason
            else:
                files[path] = document, length
        paths = sorted(files)
        rows = list(map(files.__getitem__, paths))
        manifest = IndexManifest(paths, [row[0] for row in rows], [row[1] for row in rows])
        return manifest, skipped | self._skipped

    def sighting(self, generation: str) -> Sighting:
        """A file that could not be read, or may change unseen, is read again the next time."""
        doubted: dict[str, Signature] = {
            path: ()
            for path, signature in self.unread.items()
            if path in self._left_out or not self._source.is_settled(signature)
        }
        return Sighting(generation, self._signatures | doubted, self._left_out)


def _why_not_hashed(path: str, signature: Signature) -> str | None:
    """Empty for our own state, which is not worth a mention."""
    mode, size, *_ = signature
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return "another repository" if stat.S_ISDIR(mode) else "special file"
    if not path.isascii() and _NOT_UTF8.search(path):
        return "name is not UTF-8"
    if size > MAX_HASHED_BYTES:
        return "too large"
    if path.count("/") > merkle.MAX_DEPTH:
        return "nested too deeply"
    return "" if path.startswith(f"{STATE_FOLDER}/") else None
