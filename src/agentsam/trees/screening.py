"""Keeps secrets and oversized files of a workspace out of its snapshots.

What must not be stored is replaced by a stand-in that says why. So no diff, branch or other host
ever has it, and whoever holds the tree can tell that it is not what the agent left.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from agentsam.system.git import join_paths, split_paths
from agentsam.trees.objects import EXECUTABLE, FILE, Objects, Sized, write_blobs

T = TypeVar("T")
MAX_RESULT_BYTES = 100 * 1024 * 1024
"""Of all the files that a run adds or changes, together."""
MAX_NEW_FILES = 20_000
_SHORTEST_SECRET = 8
_STAND_IN = re.compile(rb"\[withheld by agentsam: ([^\]\n{]{1,200})\]")


class Screen:
    def __init__(self, objects: Objects, start_tree: str, secrets: Mapping[str, str]) -> None:
        self._objects = objects
        self._start_tree = start_tree
        self._secrets = {
            os.fsencode(value): name
            for name, value in sorted(secrets.items(), key=lambda secret: -len(secret[1]))
            if len(value) >= _SHORTEST_SECRET
        }
        self._is_public: dict[bytes, bool] = {}
        self.unindexed: set[str] = set()
        """The files that the last snapshot passed over, for being too many."""

    def add_files(self, paths: Iterable[str], env: Mapping[str, str]) -> str:
        """Like `Objects.add_files`."""
        top, present = Path(env["GIT_WORK_TREE"]), list(paths)
        indexed = split_paths(self._objects.git("ls-files", "-z", "--stage", env=env))
        blobs = {line.partition("\t")[2]: line.split(" ")[1] for line in indexed}
        # By their times and sizes alone: to compare contents, git would read a file of any size.
        edited = split_paths(self._objects.git("diff-files", "-z", "--name-only", env=env))
        unseen = {*edited, *(path for path in present if path not in blobs)}.intersection(present)
        self.unindexed = set()
        if not unseen:
            return self._objects.add_files(present, env)
        replaced, dropped = self._too_many(present, unseen)
        unseen -= dropped
        self.unindexed = dropped.difference(replaced)
        stored = {path: blobs[path] for path in present if path in blobs and path not in unseen}
        replaced |= self._too_large(top, unseen, stored)
        for path in unseen.difference(replaced) if self._secrets else ():
            if (content := self._without_secrets(top / path)) is not None:
                replaced[path] = content
        with self._objects.writing():
            ids = write_blobs(self._objects.git, list(replaced.values()))
            lines = [
                f"{_mode(top / path)} {blob}\t{path}"
                for path, blob in zip(replaced, ids, strict=True)
            ]
            if lines:
                adding = ("update-index", "-z", "--index-info")
                self._objects.git(*adding, stdin=join_paths(lines), env=env)
            kept = [path for path in present if path not in replaced and path not in dropped]
            return self._objects.add_files(kept, env)

    @cached_property
    def _at_start(self) -> dict[str, Sized]:
        return self._objects.sized_entries(self._start_tree)

    def _too_many(self, present: list[str], unseen: set[str]) -> tuple[dict[str, bytes], set[str]]:
        """One stand-in for them all, and the others."""
        if len(present) - len(self._at_start) <= MAX_NEW_FILES:
            return {}, set()
        if not (new := sorted(unseen.difference(self._at_start))):
            return {}, set()
        [(folder, _)] = Counter(path.partition("/")[0] for path in new).most_common(1)
        first = next(path for path in new if path.partition("/")[0] == folder)
        what = f"one of {len(new):,} new files, where a result may add {MAX_NEW_FILES:,}"
        return {first: _stand_in(what) + b"\n"}, set(new)

    def _too_large(self, top: Path, unseen: set[str], stored: dict[str, str]) -> dict[str, bytes]:
        """The largest go first. A file that was only moved or copied costs nothing."""
        known = {entry.id for entry in self._at_start.values()}
        sizes = {path: (top / path).lstat().st_size for path in unseen}
        earlier = [path for path, blob in stored.items() if blob not in known]
        total = sum(sizes.values()) + sum((top / path).lstat().st_size for path in earlier)
        if total > MAX_RESULT_BYTES:
            known_sizes = {entry.size for entry in self._at_start.values()}
            alike = [path for path in sizes if sizes[path] in known_sizes and "\n" not in path]
            files = [path for path in alike if not (top / path).is_symlink()]
            names = b"\n".join(os.fsencode(top / path) for path in files)
            ids = self._objects.git("hash-object", "--no-filters", "--stdin-paths", stdin=names)
            for path, blob in zip(files, ids.decode().split(), strict=True):
                if blob in known:
                    total -= sizes.pop(path)
        replaced = {}
        for path in sorted(sizes, key=lambda path: (-sizes[path], path)):
            if total <= MAX_RESULT_BYTES:
                break
            total -= sizes[path]
            what = f"{sizes[path]:,} bytes, where a result may have {MAX_RESULT_BYTES:,} in all"
            replaced[path] = _stand_in(what) + b"\n"
        return replaced

    def _without_secrets(self, file: Path) -> bytes | None:
        """None if it holds none."""
        if file.lstat().st_size > MAX_RESULT_BYTES:  # it was there at the start
            return None
        content = original = bytes(file.readlink()) if file.is_symlink() else file.read_bytes()
        for value, name in self._secrets.items():
            if value in content and not self._was_public(value):
                content = content.replace(value, _stand_in(f"the secret {name}"))
        return None if content is original else content

    def _was_public(self, value: bytes) -> bool:
        """A password such as "postgres" may be all over the repository already."""
        if value not in self._is_public:
            # Each line of it, since git searches by lines.
            self._is_public[value] = all(
                self._objects.try_git(
                    "grep", "-qaF", "-f", "-", self._start_tree, stdin=line
                ).returncode
                == 0
                for line in value.splitlines()
                if line
            )
        return self._is_public[value]


def stand_ins(objects: Objects, start_tree: str, tree: str) -> list[tuple[str, str]]:
    """Each file that has a stand-in which the start lacks, and what that stands for."""
    found = newly_found(objects, start_tree, tree, _STAND_IN.findall)
    return [(path, what.decode(errors="replace")) for path, what in found]


def newly_found(
    objects: Objects, old: str, new: str, find: Callable[[bytes], list[T]]
) -> Iterator[tuple[str, T]]:
    """What `find` sees in a changed file more often than it did before."""
    listing = ("diff-tree", "-r", "-z", "--find-renames=100%", "--diff-filter=AMT", old, new)
    fields = split_paths(objects.git(*listing))
    ids = {path: facts.split()[2:4] for facts, path in zip(fields[::2], fields[1::2], strict=True)}
    contents = objects.contents(after for _, after in ids.values())
    for (path, (before, _)), content in zip(ids.items(), contents, strict=True):
        if found := Counter(find(content)):
            if before.strip("0"):
                found -= Counter(find(*objects.contents([before])))
            yield from ((path, item) for item in found)


def _stand_in(what: str) -> bytes:
    return f"[withheld by agentsam: {what}]".encode()


def _mode(file: Path) -> str:
    return EXECUTABLE if not file.is_symlink() and file.stat().st_mode & 0o100 else FILE
