"""Brings a source's generation up to date. Only content that was never seen is analysed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, islice
from typing import Any

from agentsam.knowledge import merkle
from agentsam.knowledge.database import Head, IndexDatabase, IndexManifest
from agentsam.knowledge.documents import MAX_FILE_BYTES, PROFILE, IndexedDocument, analyse
from agentsam.knowledge.languages import language_of
from agentsam.knowledge.parsers import Batch, analyse_batches
from agentsam.knowledge.sources import Listing, Source, SourceEntry
from agentsam.system.clock import SystemClock
from agentsam.system.redaction import is_secret_file

Progress = Callable[[str, int, int], None]
"""Told the unit ("files" read, or "chunks" embedded), how many are done, and the total."""
_BATCH_BYTES = 256 * 1024
_BATCHES_PER_COMMIT = 16
_PARSED_HERE_BYTES = 48 * 1024  # too little for even a hostile file to hold a parser for long


@dataclass(frozen=True)
class IndexReport:
    generation_id: str
    merkle_root: str
    files: int
    skipped: dict[str, str]
    """Paths that are not indexed, and why."""
    published: bool = False
    files_parsed: int = 0
    chunks_parsed: int = 0
    semantic: dict[str, Any] | None = None
    """How embedding went, where that lane is configured."""

    def to_wire(self) -> dict[str, Any]:
        return {
            "generationId": self.generation_id,
            "merkleRoot": self.merkle_root,
            "files": self.files,
            "published": self.published,
            "filesParsed": self.files_parsed,
            "chunksParsed": self.chunks_parsed,
        }


class SourceSurvey:
    """A source as it is now, compared with what is stored."""

    def __init__(self, database: IndexDatabase, source: Source, listing: Listing) -> None:
        self._source = source
        self.listing = listing
        self.fingerprints = database.fingerprints(source.cache_name)
        self.documents = database.documents()
        self.digests: dict[str, str] = {}
        self.keys: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self.unread = [
            entry
            for entry in listing.entries
            if not (digest := self.fingerprints.get(entry.signature)) or self._is_new(entry, digest)
        ]
        self.done = 0

    def _is_new(self, entry: SourceEntry, digest: str) -> bool:
        path = entry.path
        self.digests[path] = digest
        if entry.kind == "symlink":
            self.skipped[path] = "symbolic link"
        elif entry.size > MAX_FILE_BYTES:
            self.skipped[path] = "too large"
        elif is_secret_file(path):
            self.skipped[path] = "likely a secret"
        else:
            key = self.keys[path] = f"{digest[7:39]} {language_of(path)}"
            return key not in self.documents
        return False

    def new_content(self) -> Iterator[tuple[str, bytes, str]]:
        """Hashes what is unread. What is hashed is what is analysed, even if the file moves on."""
        seen = set()
        for entry, content in self._source.read(self.unread):
            self.done += 1
            self.keys.pop(entry.path, None)
            if isinstance(content, str):
                self.listing.left_out[entry.path] = content
                self.digests.pop(entry.path, None)
                continue
            digest = merkle.digest(entry.kind, content)
            is_new = self._is_new(entry._replace(size=len(content)), digest)
            if is_new and (key := self.keys[entry.path]) not in seen:
                seen.add(key)
                yield key, content, language_of(entry.path)

    def hashed(self) -> list[SourceEntry]:
        return [entry for entry in self.listing.entries if entry.path in self.digests]

    def merkle_root(self) -> str:
        return merkle.root((e.path, e.kind, self.digests[e.path]) for e in self.hashed())

    def manifest(self) -> IndexManifest:
        """Content that is not stored yet has the document 0."""
        manifest = IndexManifest([], [], [])
        for path, key in sorted(self.keys.items()):
            document, length, skipped = self.documents.get(key, (0, 0, None))
            if skipped:
                self.skipped[path] = skipped
            else:
                manifest.paths.append(path)
                manifest.documents.append(document)
                manifest.lengths.append(length)
        return manifest


def stamp_of(listing: Listing) -> str | None:
    if not all(entry.signature for entry in listing.entries):
        return None
    lines = "\0".join([entry.path + entry.signature for entry in listing.entries])
    return sha256(lines.encode()).hexdigest()


def update(
    database: IndexDatabase, source: Source, progress: Progress | None = None
) -> IndexReport:
    with database.exclusive():
        listing = source.scan()
        head, stamp = database.head(source.name), stamp_of(listing)
        if head and stamp and head.stamp == stamp:
            skipped = database.skipped(head.generation) | listing.left_out
            return IndexReport(head.generation, head.merkle_root, head.files, skipped)

        survey = SourceSurvey(database, source, listing)
        files, chunks = _store_new_content(database, survey, progress)
        root, manifest, hashed = survey.merkle_root(), survey.manifest(), survey.hashed()
        generation = "gen_" + sha256(f"{root} {PROFILE}".encode()).hexdigest()[:24]
        complete = len(hashed) == len(listing.entries)
        new = Head(
            generation,
            root,
            len(manifest.paths),
            stamp if complete else None,
            SystemClock().now_ms(),
        )
        fingerprints = {e.signature: survey.digests[e.path] for e in hashed if e.signature}
        with database.transaction():
            database.replace_fingerprints(source.cache_name, survey.fingerprints, fingerprints)
            database.publish(source.name, head, new, manifest, survey.skipped)
            database.prune()
        published = not head or head.generation != generation
        skipped = survey.skipped | listing.left_out
        return IndexReport(generation, root, new.files, skipped, published, files, chunks)


def _store_new_content(
    database: IndexDatabase, survey: SourceSurvey, progress: Progress | None
) -> tuple[int, int]:
    """Commits as it goes, so an interrupted build resumes where it stopped."""
    files = chunks = 0
    results = _analysed(_batches(survey.new_content()))
    for first in results:
        with database.transaction():
            for batch in chain([first], islice(results, _BATCHES_PER_COMMIT)):
                for key, document in batch:
                    id = database.add_document(key, document)
                    survey.documents[key] = id, document.length, document.skipped
                    if document.text:
                        files += 1
                        chunks += document.streams.count("\n") + 1
                if progress:
                    progress("files", survey.done, len(survey.unread))
    return files, chunks


def _analysed(batches: Iterator[Batch]) -> Iterator[list[tuple[str, IndexedDocument]]]:
    first = next(batches, [])
    if sum(len(content) for _, content, _ in first) > _PARSED_HERE_BYTES:
        yield from analyse_batches(chain([first], batches))
    elif first:
        yield [(key, analyse(content, language)) for key, content, language in first]


def _batches(files: Iterator[tuple[str, bytes, str]]) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    for file in files:
        batch.append(file)
        size += len(file[1])
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
