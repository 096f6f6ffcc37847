"""The public face of the index."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.indexing import IndexReport, Progress
from agentsam.knowledge.packet import Packet
from agentsam.knowledge.retrieval import Retrieval
from agentsam.system.project import Project

_BYTES_PER_EXCERPT = 2000


class Repository:
    """The files under `path` that git would list, whether or not it is a git repository."""

    def __init__(self, path: Path | str = ".") -> None:
        root = Path(path).resolve()
        if not root.is_dir():
            raise invalid(f"{path} is not a folder.")
        self._checkout = IndexedFolder(Project(root))
        self._lock = threading.RLock()
        self._facts: dict[str, int] = {}

    def index(self, progress: Progress | None = None, *, embed: bool = True) -> IndexReport:
        """Bring the index up to date, and its vectors too where that lane is configured."""
        with self._lock:
            semantic = self._checkout.settings.semantic
            report = self._checkout.update(progress)
            self._facts = {
                "cacheHits": max(0, report.files - report.files_parsed),
                "filesParsed": report.files_parsed,
                "chunksParsed": report.chunks_parsed,
            }
            if not (semantic and embed):
                return report
            from agentsam.knowledge.semantic.foreground import embed_folder

            return replace(report, semantic=embed_folder(self._checkout, progress))

    def retrieve(
        self,
        question: str,
        limit: int = 10,
        *,
        paths: Sequence[str] = (),
        max_bytes: int | None = None,
    ) -> Packet:
        """Evidence from the files as `index` last saw them. `paths` are known to be of interest."""
        size = limit * _BYTES_PER_EXCERPT if max_bytes is None else max_bytes
        with self._lock:
            with self._checkout.reading() as generation:
                if generation:
                    retrieval = Retrieval(self._checkout, generation, question, paths)
                    return retrieval.packet(limit, size, self._facts)
            self.index(embed=False)
            return self.retrieve(question, limit, paths=paths, max_bytes=max_bytes)
