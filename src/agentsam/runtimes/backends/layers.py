"""Overlays: the user's folder can be read and written, and the writes stay with the workspace."""

import hashlib
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from agentsam.trees.paths import remove

Mount = tuple[str | Path, ...]
"""Options of bubblewrap. The last is the place in the sandbox."""


class Layers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._user: object = None

    def can_cover(self, source: Path) -> bool:
        """That needs bubblewrap 0.11, Linux 5.11 and file systems that can be overlaid."""
        return source.is_dir() and _can_cover(source, self._folder.parents[1])

    def writes(self, source: Path) -> Path:
        name = hashlib.sha256(os.fsencode(source)).hexdigest()[:16]
        layer = self._folder / "layers" / name
        for part in ("writes", "work"):
            (layer / part).mkdir(parents=True, exist_ok=True)
        return layer / "writes"

    def mount(self, source: Path, place: Path, call: object) -> Mount:
        """An overlay has one writer, so a call that runs beside another keeps nothing."""
        self._user = self._user or call
        writes, below = self.writes(source), ("--overlay-src", source)
        if self._user is call:
            return *below, "--overlay", writes, writes.with_name("work"), place
        return *below, "--overlay-src", writes, "--tmp-overlay", place

    def release(self, call: object) -> None:
        if self._user is call:
            self._user = None


@cache
def _can_cover(source: Path, temporary: Path) -> bool:
    layer = Path(tempfile.mkdtemp(prefix="agentsam-", dir=temporary))
    try:
        parts = [tempfile.mkdtemp(dir=layer) for _ in ("writes", "work")]
        overlay = ["--overlay-src", str(source), "--overlay", *parts, str(source)]
        probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", *overlay, "true"]
        return not subprocess.run(probe, capture_output=True).returncode
    finally:
        remove(layer)
