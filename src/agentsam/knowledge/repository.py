"""The public face of the index."""

import threading
from collections.abc import Sequence
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.knowledge.checkout import Checkout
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
        self._checkout = Checkout(Project(root))
        self._lock = threading.RLock()
        self._reused = 0

    def index(self, progress: Progress | None = None) -> IndexReport:
        """Bring the index up to date. `progress` is told the files read, and how many there are."""
        with self._lock:
            report = self._checkout.update(progress)
            self._reused = report.files - report.files_parsed
            return report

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
                    facts = {"cacheHits": self._reused}
                    retrieval = Retrieval(self._checkout, generation, question, paths, facts)
                    return retrieval.packet(limit, size)
            self.index()
            return self.retrieve(question, limit, paths=paths, max_bytes=max_bytes)
