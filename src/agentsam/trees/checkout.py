"""A tree's files in a temporary folder. Its index is kept outside, where no command can edit it."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import join_paths, split_paths
from agentsam.system.project import Project
from agentsam.trees.history import History
from agentsam.trees.objects import EMPTY_TREE, FILE, LINK, Objects, write_blobs
from agentsam.trees.paths import files_among, folders_of, is_within, open_up, remove
from agentsam.trees.screening import Screen
from agentsam.trees.snapshots import Start
from agentsam.trees.survey import is_build_cache, is_cache, is_dependencies
from agentsam.trees.temporary import claim_folder, release_folder

T = TypeVar("T")
_MOST_LEFT_BEHIND = 50


class Checkout:
    def __init__(
        self,
        project: Project,
        keep: str,
        start: Start,
        secrets: Mapping[str, str] = {},
        depth: int = 1,
        hidden: Sequence[Path] = (),
    ) -> None:
        """No snapshot holds the values of `secrets`.

        `depth` folders above the checkout are its own, for what lies beside the repository.
        Its git history holds no stray copy of what is `hidden`.
        """
        self._start = start
        self.secrets = dict(secrets)
        self._hidden = hidden
        self.objects = Objects(project, keep)
        self._screen = Screen(self.objects, start.tree, secrets)
        entries = self.objects.entries(start.tree)
        self._start_paths = set(entries)
        self.start_links = [path for path, entry in entries.items() if entry.mode == LINK]
        self._redirected: dict[str, Path] = {}
        # Outside the repository, because git, pytest and node all search parent folders.
        self.folder, self._lock = claim_folder()
        # A plain name, because it is written into scripts whose first line cannot be quoted.
        name = re.sub(r"[^\w.@+-]", "_", project.root.name)
        self.path = self.folder.joinpath(*["checkout"] * depth, name)
        self.path.mkdir(parents=True)
        self.tree = EMPTY_TREE
        """The tree that was last restored or taken."""
        self._is_indexed = False
        """Whether the index is known to hold exactly that tree."""
        self.foreign = set(start.ignored)
        """Paths that belong to the environment, whatever the ignore rules come to say."""
        self._excludes = self.folder / "excludes"
        self._excludes.write_text(start.excludes, "utf-8")
        self.made_ns = self._excludes.stat().st_mtime_ns
        """By the file system's clock. No file of the tree is older."""
        self._rules = (f"--exclude-from={self._excludes}", "--exclude-per-directory=.gitignore")
        self._env = {"GIT_WORK_TREE": str(self.path), "GIT_INDEX_FILE": f"{self.folder}/index"}
        self.committed: str | None = None
        """The tree that its own repository holds, unless that is out of date."""
        self._root = project.root
        self._installed: set[str] = set()

    def snapshot(self) -> str:
        return self._insisting(self._snapshot)

    def _snapshot(self) -> str:
        indexed = set(split_paths(self._git("ls-files", "-z")))
        is_indexed, self._is_indexed = self._is_indexed, False
        new = self._untracked(indexed)
        if is_indexed and not (new or self._is_touched(indexed)):
            self._is_indexed = True
            return self.tree
        present = files_among(self.path, sorted(indexed | self._start_paths | new))
        if gone := indexed.difference(present):
            self._git("update-index", "--force-remove", "-z", "--stdin", stdin=join_paths(gone))
        as_written = [path for path in present if not self._is_redirected(path)]
        self.tree = self._screen.add_files(as_written, self._env)
        self._is_indexed = not self._screen.unindexed
        return self.tree

    def _is_touched(self, indexed: set[str]) -> bool:
        """A file of the start counts when it comes back, even if it is ignored by now."""
        is_back = files_among(self.path, sorted(self._start_paths - indexed))
        return bool(is_back or self._git("diff-files", "-z", "--name-only"))

    def redirect(self, path: str, target: Path) -> None:
        """Have a link of the tree lead elsewhere. Snapshots go on holding what it said before."""
        (self.path / path).unlink()
        (self.path / path).symlink_to(target)
        self._redirected[path] = target

    def _is_redirected(self, path: str) -> bool:
        target = self._redirected.get(path)
        return (
            bool(target)
            and (self.path / path).is_symlink()
            and (self.path / path).readlink() == target
        )

    def restore(self, tree: str) -> None:
        if self.move_to(tree):
            self.committed = None

    def move_to(self, tree: str) -> bool:
        """Like an edit, it leaves the checkout's own repository alone. False if nothing changed."""
        has_changed = False
        is_new = self.tree == EMPTY_TREE and not any(self.path.glob("*"))
        # Taking a snapshot first puts stray files in the index, so that git removes them.
        while is_new or self.snapshot() != tree:
            before = self.tree
            while self._screen.unindexed:
                remove(self.path / self._screen.unindexed.pop())
            self._is_indexed = False
            self._insisting(lambda: self._git("read-tree", "--reset", "-u", tree))
            self.tree, self._is_indexed, has_changed = tree, True, True
            if is_new:
                break
            old, new = self.objects.entries(before), self.objects.entries(tree)
            if old.keys() - new.keys():
                self._drop_maven_output(new)
            # Other ignore rules may bring more strays to light.
            rules = (path for path in old.keys() | new.keys() if path.endswith(".gitignore"))
            if all(old.get(path) == new.get(path) for path in rules):
                break
        return has_changed

    def adopt_environment(self, tree: str) -> None:
        """What `setup` added is environment. What it changed is undone: the tree is under test."""
        self.adopt_untracked()
        self.move_to(tree)

    def adopt_untracked(self) -> None:
        """From now on, the files that are new count as environment."""
        self._installed.update(path.rstrip("/") for path in self._ignored())
        rules = ("--others", "--directory", "--no-empty-directory", *self._rules)
        self.foreign.update(p.rstrip("/") for p in split_paths(self._git("ls-files", "-z", *rules)))

    def left_behind(self) -> list[str]:
        """Ignored files that the user's repository lacks. Dependencies count as one folder."""

        def created(path: str) -> Iterator[str]:
            place, is_new = self.path / path, not os.path.lexists(self._root / path)
            if is_cache(path) or path in self._installed or place.name == ".git":
                return
            if place.is_symlink() or not place.is_dir():
                yield from [path] if is_new else ()
            elif is_dependencies(place) or is_build_cache(place):
                yield from [f"{path}/"] if is_new else ()
            elif os.access(place, os.R_OK | os.X_OK):
                for name in sorted(os.listdir(place)):
                    yield from created(f"{path}/{name}")

        self.snapshot()  # git does not look for ignored files in a folder that it does not know
        found = (file for path in self._ignored() for file in created(path))
        return list(islice(found, _MOST_LEFT_BEHIND))

    @cached_property
    def history(self) -> History:
        return History(self.objects, self._start, self._root, self.folder, self.path, self._hidden)

    def make_repository(self, objects_at: Path | None = None) -> None:
        self.history.show(self.tree, objects_at)
        self.committed = self.tree

    def discard(self) -> None:
        release_folder(self.folder, self._lock)

    def _drop_maven_output(self, paths: Iterable[str]) -> None:
        """Maven would go on using its copy of a resource that is no longer in the tree."""
        modules = (path for path in paths if posixpath.basename(path) == "pom.xml")
        if outputs := {pom.removesuffix("pom.xml") + "target" for pom in modules}:
            for path in outputs.intersection(self._ignored()):
                remove(self.path / path)

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self.objects.git(*arguments, stdin=stdin, env=self._env)

    def _insisting(self, work: Callable[[], T]) -> T:
        """A command may have removed the folder, or taken away our permissions in it."""
        try:
            return work()
        except (AgentsamError, PermissionError):
            self.path.mkdir(parents=True, exist_ok=True)
            open_up(self.path)
            return work()

    def _ignored(self) -> list[str]:
        listing = self._git("ls-files", "-z", "--others", "--ignored", "--directory", *self._rules)
        paths = {path.rstrip("/") for path in split_paths(listing)}
        return sorted(path for path in paths if paths.isdisjoint(folders_of(path)))

    def _untracked(self, indexed: set[str]) -> set[str]:
        while True:
            listed = split_paths(self._git("ls-files", "-z", "--others", *self._rules))
            found = {p for p in listed if not is_cache(p) and not is_within(p, self.foreign)}
            # Git looks into a nested repository only if the index has a file there.
            markers = {f"{path}.agentsam-marker" for path in found if path.endswith("/")} - indexed
            if not markers:
                return found
            [blob] = write_blobs(self.objects.git, [b""])
            lines = join_paths(f"{FILE} {blob}\t{marker}" for marker in markers)
            self._git("update-index", "-z", "--index-info", stdin=lines)
            indexed |= markers
