"""The files of one tree, each read once."""

from collections.abc import Iterable
from functools import cached_property

from agentsam.trees.snapshots import Snapshots


class TreeFiles:
    def __init__(self, snapshots: Snapshots, tree: str) -> None:
        self._snapshots = snapshots
        self.tree = tree
        self._read: dict[str, bytes] = {}

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self._snapshots.paths(self.tree))

    def load(self, paths: Iterable[str]) -> None:
        """Reading many at once costs one call of git."""
        if wanted := self.paths.intersection(paths).difference(self._read):
            self._read |= self._snapshots.read_many(self.tree, sorted(wanted))

    def content(self, path: str) -> bytes:
        """Empty if there is no such file."""
        self.load([path])
        return self._read.get(path, b"")

    def text(self, path: str) -> str:
        return self.content(path).decode("utf-8-sig", "replace")
