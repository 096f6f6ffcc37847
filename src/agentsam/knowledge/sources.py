"""What is indexed: a working folder, or a git tree that a run sees."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Protocol

from agentsam.contracts.errors import invalid
from agentsam.knowledge.merkle import MAX_DEPTH
from agentsam.system.git import git, split_paths, try_git
from agentsam.system.project import STATE_FOLDER, Project
from agentsam.trees.objects import LINK, SUBMODULE, Objects
from agentsam.trees.survey import UNWATCHED

MAX_HASHED_BYTES = 64 * 1024 * 1024
TREES = "tree:"
_IGNORED_WITHOUT_GIT = ("node_modules", "dist", ".DS_Store")
_READ_AT_ONCE_BYTES = 8 * 1024 * 1024
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class SourceEntry(NamedTuple):
    path: str
    kind: str
    """Either "file" or "symlink"."""
    size: int
    signature: str
    """The same signature means the same content. Empty when that cannot be known."""


@dataclass
class Listing:
    entries: list[SourceEntry] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Paths that are not even hashed, and why."""

    def add(self, path: str, kind: str, size: int, signature: str) -> None:
        if not path.isascii() and _NOT_UTF8.search(path):
            self.left_out[os.fsencode(path).decode(errors="replace")] = "name is not UTF-8"
        elif size > MAX_HASHED_BYTES:
            self.left_out[path] = "too large"
        elif len(path) > MAX_DEPTH and path.count("/") > MAX_DEPTH:
            self.left_out[path] = "nested too deeply"
        elif not path.startswith(f"{STATE_FOLDER}/"):
            self.entries.append(SourceEntry(path, kind, size, signature))


class Source(Protocol):
    name: str
    cache_name: str
    """Sources that share it share what is known about signatures."""

    def scan(self) -> Listing: ...

    def read(self, entries: list[SourceEntry]) -> Iterator[tuple[SourceEntry, bytes | str]]:
        """Each entry's content, or the reason why it cannot be had."""


class Folder:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.name = self.cache_name = os.fsencode(project.root).decode(errors="backslashreplace")

    def scan(self) -> Listing:
        # A file stamped in this tick of the file system's clock can change and keep its stamp.
        state = self._project.ensure_state()
        os.utime(state)
        now = state.stat().st_ctime_ns
        listing = Listing()
        prefix = f"{self._project.root}/"
        tags = {line[2:]: line[0] for line in split_paths(self._list())}
        for path in sorted(tags):
            try:
                found = os.lstat(prefix + path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                listing.left_out[path] = "unreadable"
                continue
            mode, size, changed = found.st_mode, found.st_size, found.st_ctime_ns
            if tags[path] in UNWATCHED:
                listing.left_out[path] = "may hold private edits"
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                signature = f"{found.st_ino} {size} {found.st_mtime_ns} {changed}"
                kind = "file" if stat.S_ISREG(mode) else "symlink"
                listing.add(path, kind, size, signature if changed < now else "")
            else:
                reason = "another repository" if stat.S_ISDIR(mode) else "special file"
                listing.left_out[path.rstrip("/")] = reason
        return listing

    def _list(self) -> bytes:
        root = self._project.root
        others = ("ls-files", "-z", "-v", "--others", "--exclude-standard")
        if (root / ".git").exists() or try_git("check-ignore", ".", cwd=root).returncode == 1:
            return git(*others, "--cached", cwd=root)
        # Git's own reading of the ignore files, through a repository that tracks nothing.
        empty = self._project.state / "empty.git"
        if not (empty / "objects").exists():
            git("init", "--quiet", "--bare", "--template=", empty, cwd=root)
        ignored = (f"--exclude={name}" for name in _IGNORED_WITHOUT_GIT)
        return git(*others, *ignored, cwd=root, env={"GIT_DIR": str(empty), "GIT_WORK_TREE": "."})

    def read(self, entries: list[SourceEntry]) -> Iterator[tuple[SourceEntry, bytes | str]]:
        prefix = f"{self._project.root}/"

        @cache
        def is_linked(folder: str) -> bool:
            return bool(folder) and (
                os.path.islink(prefix + folder) or is_linked(folder.rpartition("/")[0])
            )

        for entry in entries:
            try:
                if is_linked(entry.path.rpartition("/")[0]):
                    yield entry, "behind a link"
                elif entry.kind == "symlink":
                    yield entry, os.readlink(os.fsencode(prefix + entry.path))
                else:
                    # Since the scan it may have become a link or a pipe.
                    handle = os.open(prefix + entry.path, os.O_NOFOLLOW | os.O_NONBLOCK)
                    with open(handle, "rb", buffering=0) as file:
                        content = file.read() or b""
                    yield entry, content
            except OSError:
                yield entry, "unreadable"


class Tree:
    cache_name = TREES

    def __init__(self, project: Project, tree: str) -> None:
        if not re.fullmatch("[0-9a-f]{40,64}", tree):
            raise invalid(f"{tree!r} is not the id of a git tree.")
        self._objects = Objects(project, "")
        self._tree = tree
        self.name = TREES + tree

    def scan(self) -> Listing:
        listing = Listing()
        for path, (mode, blob, size) in self._objects.sized_entries(self._tree).items():
            if mode == SUBMODULE:
                listing.left_out[path] = "another repository"
            else:
                kind = "symlink" if mode == LINK else "file"
                listing.add(path, kind, size, f"{blob} {kind}")
        listing.entries.sort()
        return listing

    def read(self, entries: list[SourceEntry]) -> Iterator[tuple[SourceEntry, bytes | str]]:
        group: list[SourceEntry] = []
        size = 0
        for entry in entries:
            group.append(entry)
            size += entry.size
            if size > _READ_AT_ONCE_BYTES or entry is entries[-1]:
                blobs = (member.signature.split()[0] for member in group)
                yield from zip(group, self._objects.contents(blobs), strict=True)
                group, size = [], 0
