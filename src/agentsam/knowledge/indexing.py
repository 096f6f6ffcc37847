"""Brings a source's generation up to date. Only content that was never seen is analysed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, islice
from typing import Any

from agentsam.knowledge.database import Head, IndexDatabase
from agentsam.knowledge.documents import PROFILE, Batch, IndexedDocument, analyse
from agentsam.knowledge.languages import GRAMMARS
from agentsam.knowledge.sources import Source
from agentsam.knowledge.survey import SourceSurvey
from agentsam.system.clock import SystemClock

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


def update(
    database: IndexDatabase, source: Source, progress: Progress | None = None
) -> IndexReport:
    with database.exclusive():
        survey, head = SourceSurvey(database, source), database.head(source.name)
        if head and head.generation == survey.last.generation and not survey.moved:
            skipped = database.skipped(head.generation) | survey.left_out
            return IndexReport(head.generation, head.merkle_root, head.files, skipped)

        files, chunks = _store_new_content(database, survey, progress)
        (root, listings), (manifest, skipped) = survey.folders, survey.manifest()
        generation = "gen_" + sha256(f"{root} {PROFILE}".encode()).hexdigest()[:24]
        new = Head(generation, root, len(manifest.paths), SystemClock().now_ms())
        with database.transaction():
            database.note_sighting(source.cache_name, survey.sighting(generation), listings)
            database.publish(source.name, head, new, manifest, skipped)
            database.prune_when_crowded()
        published = not head or head.generation != generation
        skipped |= survey.left_out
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
                    database.add_document(key, document)
                    if document.text:
                        files += 1
                        chunks += document.streams.count("\n") + 1
                if progress:
                    progress("files", survey.done, len(survey.unread))
    return files, chunks


def _analysed(batches: Iterator[Batch]) -> Iterator[list[tuple[str, IndexedDocument]]]:
    first = next(batches, [])
    may_go_on = sum(len(content) for _, content, _ in first) >= _BATCH_BYTES
    parsed = sum(len(content) for _, content, language in first if language in GRAMMARS)
    if may_go_on or parsed > _PARSED_HERE_BYTES:
        from agentsam.knowledge.parsers import analyse_batches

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
