"""Trees: the states of a repository that a run has seen, with their bytes as they were on disk."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from agentsam.system.git import split_paths, try_git
from agentsam.system.project import Project
from agentsam.trees.objects import FILE, LINK, NO_SETTINGS, Entry, Objects, write_blobs
from agentsam.trees.paths import checked, folders_of
from agentsam.trees.survey import survey

Status = Literal["added", "modified", "deleted"]
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted"}


@dataclass(frozen=True)
class Start:
    tree: str
    head: str | None
    ignored: list[str]
    """What commands need beside the tree: environments, generated files and submodules."""
    dirty: list[str] = field(default_factory=list)
    """The paths that differ from `head`."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The commit at each submodule's path."""
    excludes: str = ""
    """The user's ignore rules from outside the tree."""


@dataclass(frozen=True)
class Change:
    path: str
    status: Status


@dataclass(frozen=True)
class Merge:
    tree: str
    """Holds our side of each conflict."""
    conflicts: list[str]


class Snapshots:
    """Every tree made here is kept until `release` is called with the same `keep`."""

    def __init__(self, project: Project, keep: str) -> None:
        self._project = project
        self._objects = Objects(project, keep)

    def capture(self, expose: Sequence[str] = ()) -> Start:
        """`expose` names ignored files that commands may see although they look like secrets."""
        found = survey(self._project.root, expose)
        tree = self._objects.store_files(self._project.root, found.files)
        return Start(tree, found.head, found.ignored, found.dirty, found.submodules, found.excludes)

    def paths(self, tree: str) -> list[str]:
        return list(self._objects.entries(tree))

    def read(self, tree: str, path: str) -> bytes | None:
        listing = self._objects.git(
            "ls-tree", "-z", tree, "--", checked(path), env={"GIT_LITERAL_PATHSPECS": "1"}
        ).split()
        if not listing or listing[1] != b"blob":
            return None
        return self._objects.git("cat-file", "blob", listing[2].decode())

    def changes(self, old: str, new: str) -> list[Change]:
        fields = split_paths(self._objects.git("diff-tree", "-r", "-z", "--name-status", old, new))
        return [
            Change(path, _STATUSES.get(letter, "modified"))
            for letter, path in zip(fields[::2], fields[1::2], strict=True)
        ]

    def diff(self, old: str, new: str) -> bytes:
        return self._objects.git("diff-tree", "-r", "-p", "--binary", old, new)

    def overlay(self, tree: str, source: str, paths: Iterable[str]) -> str:
        """`tree`, with these paths as they are in `source`."""
        entries = self._objects.entries(source)
        return self._objects.edit(tree, {path: entries.get(path) for path in paths})

    def with_files(self, tree: str, files: Mapping[str, bytes | None]) -> str:
        """None removes a file. One that was executable stays so."""
        edits: dict[str, Entry | None] = dict.fromkeys(map(checked, files))
        written = {path: content for path, content in files.items() if content is not None}
        modes = {p: e.mode for p, e in self._objects.entries(tree).items() if e.mode != LINK}
        blobs = write_blobs(self._objects.git, list(written.values()))
        for path, blob in zip(written, blobs, strict=True):
            edits[path] = Entry(modes.get(path, FILE), blob)
        return self._objects.edit(tree, edits)

    def merge(self, base: str, ours: str, theirs: str) -> Merge:
        """Path by path, so a file that one side renamed and the other edited is a conflict."""
        old, mine, other = map(self._objects.entries, (base, ours, theirs))
        edits: dict[str, Entry | None] = {}
        conflicts = set()
        for path in old.keys() | other.keys():
            was, left, right = old.get(path), mine.get(path), other.get(path)
            if right in (was, left):
                continue
            if left == was:
                edits[path] = right
            elif was and left and right and (merged := self._merge_file(was, left, right)):
                edits[path] = merged
            else:
                conflicts.add(path)
        # One side may have made a file where the other made a folder.
        files = {path for path, entry in {**mine, **edits}.items() if entry}
        for path in files:
            for folder in files.intersection(folders_of(path)):
                conflicts.update(edits.keys() & {path, folder})
        clean = {path: entry for path, entry in edits.items() if path not in conflicts}
        return Merge(self._objects.edit(ours, clean), sorted(conflicts))

    def release(self) -> None:
        self._objects.release()

    def _merge_file(self, base: Entry, ours: Entry, theirs: Entry) -> Entry | None:
        if LINK in (base.mode, ours.mode, theirs.mode):
            return None
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if len({base.id, ours.id, theirs.id}) < 3:
            return Entry(mode, theirs.id if ours.id == base.id else ours.id)
        names = ("ours", "base", "theirs")
        contents = self._objects.contents((ours.id, base.id, theirs.id))
        with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
            for name, content in zip(names, contents, strict=True):
                Path(folder, name).write_bytes(content)
            done = try_git("merge-file", "-p", *names, cwd=Path(folder), env=NO_SETTINGS)
        if done.returncode:
            return None
        return Entry(mode, *write_blobs(self._objects.git, [done.stdout]))


def prune_snapshots(project: Project) -> None:
    """Free the space of released trees. Recent objects stay: a run may be about to name them."""
    if project.snapshots.exists():
        Objects(project, "").git("prune", "--expire=1.hour.ago")
