"""One generation's chunks and their vectors: which are missing, and which are nearest."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from agentsam.contracts.usage import Usage
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.documents import PROFILE
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.semantic import providers
from agentsam.knowledge.semantic.backends import open_backend
from agentsam.knowledge.semantic.cache import VectorCache, key_of, split_keys
from agentsam.system.redaction import redact

_MAX_CHARACTERS = 4000
_UPLOAD_BATCH = 500
_NEAREST = 30
Places = dict[bytes, list[tuple[int, int]]]
"""The file and chunk of each occurrence of a text, by its key."""


class Batch(NamedTuple):
    """It is named by paths, so that a stored plan holds no text and suits any host."""

    first: str
    last: str
    chunks: int
    size: int


def sendable(text: str, variables: Iterable[str] = ()) -> str:
    cut = redact(text[: 2 * _MAX_CHARACTERS], variables)[:_MAX_CHARACTERS]
    return cut.encode(errors="replace").decode()


class SemanticLane:
    """Use it inside `Checkout.reading`."""

    def __init__(self, checkout: IndexedFolder, generation: Generation) -> None:
        assert checkout.settings.semantic
        self.settings = checkout.settings.semantic
        self.cache = VectorCache(checkout.folder, self.settings)
        self._backend = open_backend(checkout.settings, self.cache, checkout.repository_id)
        self._database = checkout.database
        self._generation = generation

    @cached_property
    def places(self) -> Places:
        self.cache.note_used({self.cache.space, *self._documents.values()})
        return self._places(self._documents)

    @cached_property
    def _documents(self) -> dict[int, str]:
        return self._documents_of(range(len(self._generation.paths)))

    def _documents_of(self, files: range) -> dict[int, str]:
        """The cache's name for the content of each file that is embedded."""
        generation = self._generation
        return {
            file: f"{self._database.document_key(generation.documents[file])} {PROFILE}"
            for file in files
            if generation.roles[file] != "generated" and generation.lengths[file]
        }

    def claim(self) -> set[str]:
        """Tells the cache the keys of every document. Returns their names, and the space's."""
        self._places(self._documents)
        return {self.cache.space, *self._documents.values()}

    def _places(self, documents: dict[int, str]) -> Places:
        generation = self._generation
        places: Places = defaultdict(list)
        new: dict[str, bytes] = {}
        for file, document in documents.items():
            keys = self.cache.chunk_keys(document)
            if keys is None:
                texts = generation.chunk_texts(file)
                keys = new[document] = b"".join(map(key_of, texts))
            for chunk, key in enumerate(split_keys(keys)):
                places[key].append((file, chunk))
        if new:
            self.cache.put_chunk_keys(new)
        places.pop(key_of(""), None)
        return dict(places)

    def missing(self) -> list[bytes]:
        held = self.cache.keys()
        return [key for key in self.places if key not in held]

    def status(self) -> dict[str, Any]:
        missing = len(self.missing())
        return {
            "provider": self.settings.provider,
            "model": self.settings.model,
            "dimensions": self.settings.dimensions,
            "backend": self.settings.backend,
            "chunks": len(self.places),
            "embedded": len(self.places) - missing,
            "setback": self.cache.setback(),
        }

    def plan(self) -> list[Batch]:
        wanted = [self.places[key][0] for key in self.missing()]
        generation, batches = self._generation, []
        for start in range(0, len(wanted), self.settings.batch_size):
            group = wanted[start : start + self.settings.batch_size]
            size = sum(len(self._text(*place).encode()[:_MAX_CHARACTERS]) for place in group)
            first, last = generation.paths[group[0][0]], generation.paths[group[-1][0]]
            batches.append(Batch(first, last, len(group), size))
        return batches

    def _text(self, file: int, chunk: int) -> str:
        return self._generation.text(file, range(chunk, chunk + 1)).strip()

    def embed_batch(self, batch: Batch) -> tuple[int, Usage]:
        """How many chunks were embedded: none, if another run has been here first."""
        paths = self._generation.paths
        files = range(bisect_left(paths, batch.first), bisect_right(paths, batch.last))
        places = self._places(self._documents_of(files))
        with self.cache.exclusive():
            keys = [key for key in places if not self.cache.get(key)][: batch.chunks]
            texts = {key: self._text(*places[key][0]) for key in keys}
            return len(keys), self._embed(texts) if keys else Usage()

    def knows(self, question: str) -> bool:
        return bool(self.cache.get(key_of(question)))

    def embed_question(self, question: str) -> Usage:
        key = key_of(question)
        name = f"question {key.hex()}"  # kept, and pruned, as a document of one chunk
        self.cache.put_chunk_keys({name: key})
        self.cache.note_used({name, self.cache.space})
        return self._embed({key: question})

    def _embed(self, texts: Mapping[bytes, str]) -> Usage:
        sent = [sendable(text, [self.settings.api_key_env]) for text in texts.values()]
        vectors, usage = providers.embed(self.settings, sent)
        self.cache.put(dict(zip(texts, vectors, strict=True)))
        return usage

    def unsent(self) -> list[bytes]:
        """Vectors of this generation that the cache has, and the backend lacks."""
        return sorted((self.places.keys() & self.cache.keys()) - self._backend.held())

    def upload(self) -> int:
        keys = self.unsent()
        for start in range(0, len(keys), _UPLOAD_BATCH):
            self._backend.add({k: self.cache.get(k) for k in keys[start : start + _UPLOAD_BATCH]})
        return len(keys)

    def nearest(self, question: str) -> list[tuple[int, int]]:
        """Files and chunks, best first. The question must have been embedded."""
        found = self._backend.nearest(
            self.cache.get(key_of(question)), self.places.keys(), _NEAREST
        )
        return [place for key, score in found if score > 0 for place in self.places[key][:3]]
