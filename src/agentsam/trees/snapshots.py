"""Trees: the states of a repository that a run has seen, with their bytes as they were on disk."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from agentsam.contracts.errors import invalid
from agentsam.system.git import split_paths
from agentsam.system.project import Project
from agentsam.trees import merging, refs
from agentsam.trees.commits import write_commit, write_entries
from agentsam.trees.merging import Merge
from agentsam.trees.objects import FILE, LINK, SUBMODULE, Entry, Objects, write_blobs
from agentsam.trees.paths import checked, files_among, folders_of, is_within
from agentsam.trees.survey import Survey, survey

Status = Literal["added", "modified", "deleted"]
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted"}


@dataclass(frozen=True)
class Start:
    tree: str
    head: str | None
    ignored: list[str]
    """What commands need beside the tree: environments and generated files."""
    dirty: list[str] = field(default_factory=list)
    """The paths that differ from `head`."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The commit at each submodule's path. The tree holds the files of those that are here."""
    excludes: str = ""
    """The user's ignore rules from outside the tree."""
    private: list[str] = field(default_factory=list)
    """Files whose content on disk was left out: likely secrets, and edits that git overlooks."""


@dataclass(frozen=True)
class Change:
    path: str
    status: Status


@dataclass(frozen=True)
class MatchedLine:
    path: str
    line: int
    text: str


class Snapshots:
    """Every tree made here is kept until `release` is called with the same `keep`."""

    def __init__(self, project: Project, keep: str) -> None:
        self._project = project
        self._objects = Objects(project, keep)

    def capture(self, expose: Sequence[str] = ()) -> Start:
        """The working tree. Commands may see what `expose` names, although it looks secret."""
        root = self._project.root
        found = survey(root, expose)
        tree = self._store(root, found.files, found.head, found.submodules)
        tree, edited = self._with_unwatched(tree, found)
        self._pin(found.head)
        return Start(
            tree=tree,
            head=found.head,
            ignored=found.ignored,
            dirty=found.dirty,
            submodules=found.submodules,
            excludes=found.excludes,
            private=sorted([*found.private, *edited]),
        )

    def capture_commit(self, revision: str, expose: Sequence[str] = ()) -> Start:
        """A commit as a checkout would have it on disk, with the working tree's environment."""
        found = survey(self._project.root, expose)
        commit, tree, submodules = self._commit(revision)
        files = set(self.paths(tree))
        folders = {folder for path in files for folder in folders_of(path)}
        ignored = [p for p in found.ignored if p not in folders and not is_within(p, files)]
        self._pin(commit)
        return Start(tree, commit, ignored, submodules=submodules, excludes=found.excludes)

    def tree_of(self, revision: str) -> str:
        """The tree that `capture_commit` would start from."""
        return self._commit(revision)[1]

    def on_disk(self, also: Iterable[str]) -> str:
        """The working tree with its private edits, and with these paths though they be ignored."""
        root = self._project.root
        found = survey(root, ())
        files = files_among(root, sorted({*found.files, *found.unwatched, *also}))
        return self._store(root, files, found.head, found.submodules)

    def paths(self, tree: str) -> list[str]:
        return list(self._objects.entries(tree))

    def paths_under(self, tree: str, folder: str) -> list[str]:
        """For showing: a name that is not UTF-8 loses its odd bytes."""
        listing = self._objects.git("ls-tree", "-r", "-z", "--name-only", tree, "--", folder or ".")
        return listing.decode(errors="replace").split("\0")[:-1]

    def search(self, tree: str, pattern: str, folder: str) -> list[MatchedLine]:
        """The lines of text files that match an extended regular expression, for showing."""
        done = self._objects.try_git("grep", "-nIzE", "-e", pattern, tree, "--", folder or ".")
        if done.returncode > 1:
            raise invalid(done.stderr.decode(errors="replace").strip())
        lines = done.stdout.decode(errors="replace").split("\n")
        fields = (line.removeprefix(f"{tree}:").split("\0", 2) for line in lines)
        return [
            MatchedLine(found[0], int(found[1]), found[2]) for found in fields if len(found) == 3
        ]

    def read(self, tree: str, path: str) -> bytes | None:
        listing = self._objects.git(
            "ls-tree", "-z", tree, "--", checked(path), env={"GIT_LITERAL_PATHSPECS": "1"}
        ).split()
        if not listing or listing[1] != b"blob":
            return None
        return self._objects.git("cat-file", "blob", listing[2].decode())

    def read_many(self, tree: str, paths: Iterable[str]) -> dict[str, bytes]:
        """Paths that are not files of the tree are left out."""
        wanted = dict.fromkeys(map(checked, paths))
        # By id: given names, git would read a folder's listing again for each file in it.
        entries = self._objects.entries(tree) if wanted else {}
        found = [path for path in wanted if path in entries and entries[path].mode != SUBMODULE]
        contents = self._objects.contents(entries[path].id for path in found)
        return dict(zip(found, contents, strict=True))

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
        with self._objects.writing():
            blobs = write_blobs(self._objects.git, list(written.values()))
            for path, blob in zip(written, blobs, strict=True):
                edits[path] = Entry(modes.get(path, FILE), blob)
            return self._objects.edit(tree, edits)

    def merge(self, base: str, ours: str, theirs: str, settings: Mapping[str, str] = {}) -> Merge:
        """As git merges, under the attributes of the working tree and these settings of git's."""
        env = {"GIT_WORK_TREE": str(self._project.root), "GIT_CONFIG_COUNT": str(len(settings))}
        for number, (name, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        return merging.merge(self._objects, base, ours, theirs, env)

    def release(self) -> None:
        self._objects.release()
        refs.unpin(self._project, self._objects.refs.name)

    def _pin(self, commit: str | None) -> None:
        if commit:
            refs.pin(self._project, self._objects.refs.name, commit)

    def _commit(self, revision: str) -> tuple[str, str, dict[str, str]]:
        root = self._project.root
        if not (commit := refs.resolve(root, f"{revision}^{{commit}}")):
            raise invalid(f"{revision!r} is not a commit of the repository {root}.")
        with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
            files, submodules = write_commit(root, commit, Path(folder))
            return commit, self._store(Path(folder), files, commit, submodules), submodules

    def _store(
        self, folder: Path, files: list[str], head: str | None, submodules: dict[str, str]
    ) -> str:
        """Most files are as `head` has them, and cost no more here than they do there."""
        commits = {f"{path}/": commit for path, commit in submodules.items()}
        if head:
            commits[""] = head
        with self._objects.writing():
            for prefix, commit in commits.items():
                inside = [path.removeprefix(prefix) for path in files if path.startswith(prefix)]
                self._objects.borrow(self._project.root / prefix, commit, inside)
            tree = self._objects.store_files(folder, files)
        self._objects.compact()
        return tree

    def _with_unwatched(self, tree: str, found: Survey) -> tuple[str, list[str]]:
        """Adds them as the index has them. Also returns those that are different on disk."""
        if not found.unwatched:
            return tree, []
        root, left = self._project.root, dict(found.unwatched)
        with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
            innermost_first = sorted((f"{path}/" for path in found.submodules), reverse=True)
            for prefix in (*innermost_first, ""):
                own = [path for path in left if path.startswith(prefix)]
                if entries := {path.removeprefix(prefix): left.pop(path) for path in own}:
                    write_entries(root / prefix, entries, Path(folder, prefix))
            indexed = self._objects.store_files(Path(folder), found.unwatched)
            edited = [p for p in found.unwatched if _bytes(root / p) != _bytes(Path(folder, p))]
        return self.overlay(tree, indexed, found.unwatched), edited


def _bytes(file: Path) -> bytes | None:
    if file.is_symlink():
        return bytes(file.readlink())
    return file.read_bytes() if file.is_file() else None


def prune_snapshots(project: Project) -> None:
    """Free the space of released trees."""
    if project.snapshots.exists():
        Objects(project, "").collect()
