"""What is indexed: a working folder, or a git tree that a run sees."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from agentsam.contracts.errors import invalid
from agentsam.system.git import UNWATCHED, git, git_meanwhile, split_paths, try_git
from agentsam.system.project import Project

TREES = "tree:"
_IGNORED_WITHOUT_GIT = ("node_modules", "dist", ".DS_Store")
_READ_AT_ONCE_BYTES = 8 * 1024 * 1024

Signature = tuple[Any, ...]
"""A file's mode and size, and then whatever changes when its content does."""
Expected = Callable[[], Iterable[str]]
"""Gives the paths that a scan is likely to find, which it can look at while git lists them."""
_signature = attrgetter("st_mode", "st_size", "st_ino", "st_mtime_ns", "st_ctime_ns")


class Listing(NamedTuple):
    signatures: dict[str, Signature]
    left_out: dict[str, str]
    """Paths that must not or cannot be looked at, and why."""


class Source(Protocol):
    name: str
    cache_name: str
    """Sources that share it are compared with the one that was indexed last."""

    def scan(self, expected: Expected = tuple) -> Listing: ...

    def is_settled(self, signature: Signature) -> bool:
        """Whether a change after the last scan would give another signature."""

    def read(self, files: dict[str, Signature]) -> Iterator[tuple[str, bytes | str]]:
        """Each path's content, or the reason why it cannot be had."""


class Folder:
    """Git says which files there are, but not which changed: it compares whole seconds."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.name = self.cache_name = os.fsencode(project.root).decode(errors="backslashreplace")
        self._scanned_at = 0

    def scan(self, expected: Expected = tuple) -> Listing:
        state = self._project.ensure_state()
        os.utime(state)
        self._scanned_at = state.stat().st_ctime_ns
        arguments, env = self._listing_command()
        with git_meanwhile(*arguments, cwd=self._project.root, env=env) as output:
            signatures, left_out = listing = Listing({}, {})
            self._look_at(expected(), listing)
            lines = split_paths(output())
        listed = {line[2:] for line in lines}
        self._look_at(listed.difference(signatures), listing)
        for path in [line[2:] for line in lines if line[0] in UNWATCHED]:
            if signatures.pop(path, None):
                left_out[path] = "may hold private edits"
        for path in [path for path in signatures if path not in listed]:
            del signatures[path]
        return Listing(signatures, {path: why for path, why in left_out.items() if path in listed})

    def _look_at(self, paths: Iterable[str], listing: Listing) -> None:
        signatures, lstat = listing.signatures, os.lstat
        top = os.open(self._project.root, os.O_RDONLY)
        try:
            for path in paths:
                try:
                    signatures[path] = _signature(lstat(path, dir_fd=top))
                except (FileNotFoundError, NotADirectoryError):
                    pass
                except OSError:
                    listing.left_out[path] = "unreadable"
        finally:
            os.close(top)

    def _listing_command(self) -> tuple[list[str], dict[str, str]]:
        root = self._project.root
        others = ["ls-files", "-z", "-v", "--others", "--exclude-standard"]
        if (root / ".git").exists() or try_git("check-ignore", ".", cwd=root).returncode == 1:
            return [*others, "--cached"], {}
        # Git's own reading of the ignore files, through a repository that tracks nothing.
        empty = self._project.state / "empty.git"
        if not (empty / "objects").exists():
            git("init", "--quiet", "--bare", "--template=", empty, cwd=root)
        ignored = (f"--exclude={name}" for name in _IGNORED_WITHOUT_GIT)
        return [*others, *ignored], {"GIT_DIR": str(empty), "GIT_WORK_TREE": "."}

    def is_settled(self, signature: Signature) -> bool:
        # A file stamped in this tick of the file system's clock can change and keep its stamp.
        return bool(signature[-1] < self._scanned_at)

    def read(self, files: dict[str, Signature]) -> Iterator[tuple[str, bytes | str]]:
        prefix = f"{self._project.root}/"

        @cache
        def is_linked(folder: str) -> bool:
            return bool(folder) and (
                os.path.islink(prefix + folder) or is_linked(folder.rpartition("/")[0])
            )

        for path, (mode, *_) in files.items():
            try:
                if is_linked(path.rpartition("/")[0]):
                    yield path, "behind a link"
                elif stat.S_ISLNK(mode):
                    yield path, os.readlink(os.fsencode(prefix + path))
                else:
                    # Since the scan it may have become a link or a pipe.
                    handle = os.open(prefix + path, os.O_NOFOLLOW | os.O_NONBLOCK)
                    with open(handle, "rb", buffering=0) as file:
                        content = file.read() or b""
                    yield path, content
            except OSError:
                yield path, "unreadable"


class Tree:
    cache_name = TREES

    def __init__(self, project: Project, tree: str) -> None:
        from agentsam.trees.objects import Objects  # a search of the working folder needs none

        if not re.fullmatch("[0-9a-f]{40,64}", tree):
            raise invalid(f"{tree!r} is not the id of a git tree.")
        self._objects = Objects(project, "")
        self._tree = tree
        self.name = TREES + tree

    def scan(self, expected: Expected = tuple) -> Listing:
        from agentsam.trees.objects import SUBMODULE

        entries = self._objects.sized_entries(self._tree)
        signatures = {
            path: (stat.S_IFDIR if mode == SUBMODULE else int(mode, 8), size, blob)
            for path, (mode, blob, size) in entries.items()
        }
        return Listing(dict(signatures), {})

    def is_settled(self, signature: Signature) -> bool:
        return True

    def read(self, files: dict[str, Signature]) -> Iterator[tuple[str, bytes | str]]:
        group: dict[str, str] = {}
        held = 0
        for number, (path, (_, size, blob)) in enumerate(files.items(), 1):
            group[path] = blob
            held += size
            if held > _READ_AT_ONCE_BYTES or number == len(files):
                yield from zip(group, self._objects.contents(group.values()), strict=True)
                group, held = {}, 0
