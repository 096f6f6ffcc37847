"""The private bare repository. No setting, attribute or hook of the user's applies in it."""

import contextlib
import io
import os
import re
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import git, join_paths, split_paths, try_git
from agentsam.system.locks import locked
from agentsam.system.project import APPLYING, Project
from agentsam.trees.paths import folders_of, remove

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
VERBATIM = "* -text -eol -filter -ident -working-tree-encoding\n"
NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
OUR_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "agentsam"), ("EMAIL", "agentsam@localhost"))
}
# A tree must reach the disk before the step that names it does.
_CONFIG = f"""[core]
bare = true
compression = 1
excludesFile = {os.devnull}
attributesFile = {os.devnull}
precomposeUnicode = true
fsync = objects
fsyncMethod = batch
[gc]
auto = 0
"""

_MOST_LOOSE = 50  # each loose object takes a block of the disk, and shares nothing with the others
_MOST_WASTED_BYTES = 1024 * 1024
_TREES_REMEMBERED = 4
_TREE_ID = re.compile(r"[0-9a-f]{40}")

Git = Callable[..., bytes]


class Entry(NamedTuple):
    mode: str
    id: str


class Sized(NamedTuple):
    mode: str
    id: str
    size: int


def list_tree(run: Git, tree: str) -> dict[str, Entry]:
    entries = {}
    for line in split_paths(run("ls-tree", "-r", "-z", "--full-tree", tree)):
        facts, _, path = line.partition("\t")
        mode, _, object_id = facts.split()
        entries[path] = Entry(mode, object_id)
    return entries


def write_blobs(run: Git, contents: Sequence[bytes]) -> list[str]:
    if not contents:
        return []
    with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        names = b"\n".join(map(os.fsencode, files))
        stored = run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
    return stored.decode().split()


def edit_tree(run: Git, tree: str, edits: Mapping[str, Entry | None]) -> str:
    """`tree` with these entries set, or removed where they are None."""
    if not edits:
        return tree
    absent = Entry("0", "0" * len(tree))
    lines = sorted("{} {}\t".format(*(entry or absent)) + path for path, entry in edits.items())
    with temporary_index() as env:
        run("read-tree", tree, env=env)
        run("update-index", "-z", "--index-info", stdin=join_paths(lines), env=env)
        return run("write-tree", env=env).decode().strip()


@contextlib.contextmanager
def temporary_index() -> Iterator[dict[str, str]]:
    """Nothing shares an index, so no lock is contended or left behind."""
    with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
        yield {"GIT_INDEX_FILE": f"{folder}/index"}


def lay_out(folder: Path, config: str) -> None:
    """An empty repository, in the same format whichever git is installed."""
    for name in ("objects/pack", "refs", "info"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    (folder / "config").write_text(config)
    (folder / "info/attributes").write_text(VERBATIM)


@lru_cache(_TREES_REMEMBERED)
def _remembered_entries(objects: "Objects", tree: str) -> dict[str, Entry]:
    """A tree never changes, and one task asks about the same few many times."""
    return list_tree(objects.git, tree)


class Objects:
    def __init__(self, project: Project, keep: str) -> None:
        self._project = project
        name = re.sub(r"[^a-z0-9_-]", lambda found: f"%{ord(found[0]):x}%", keep)
        self.refs = project.snapshots / "refs/keep" / (name or "%")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Objects) and other.refs == self.refs

    def __hash__(self) -> int:
        return hash(self.refs)

    def git(
        self, *arguments: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        cwd, settings = self._place(env)
        return git(*arguments, cwd=cwd, stdin=stdin, env=settings)

    def try_git(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        cwd, settings = self._place(env)
        return try_git(*arguments, cwd=cwd, stdin=stdin, env=settings)

    @property
    def folder(self) -> Path:
        return self._ensure() / "objects"

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Objects that no kept tree names yet are safe from `collect` only in here."""
        return locked(self._ensure() / "collecting.lock", shared=True)

    def entries(self, tree: str) -> dict[str, Entry]:
        if not _TREE_ID.fullmatch(tree):
            return list_tree(self.git, tree)
        return dict(_remembered_entries(self, tree))

    def sized_entries(self, tree: str) -> dict[str, Sized]:
        entries = {}
        for line in split_paths(self.git("ls-tree", "-r", "-z", "--long", tree)):
            facts, _, path = line.partition("\t")
            mode, _, object_id, size = facts.split()
            entries[path] = Sized(mode, object_id, 0 if mode == SUBMODULE else int(size))
        return entries

    def contents(self, ids: Iterable[str]) -> list[bytes]:
        names = "".join(f"{object_id}\n" for object_id in ids)
        stream = io.BytesIO(self.git("cat-file", "--batch", "--buffer", stdin=names.encode()))
        return [stream.read(int(header.split()[2]) + 1)[:-1] for header in stream]

    def sizes(self, ids: Iterable[str]) -> list[int]:
        names = "".join(f"{object_id}\n" for object_id in ids)
        listing = self.git("cat-file", "--batch-check=%(objectsize)", stdin=names.encode())
        return [int(size) for size in listing.splitlines()]

    def edit(self, tree: str, edits: Mapping[str, Entry | None]) -> str:
        with self.writing():
            return self.keep(edit_tree(self.git, tree, edits))

    def add_files(self, paths: Iterable[str], env: Mapping[str, str]) -> str:
        """Store files of the working tree in `env`, and return the tree of its index."""
        with self.writing():
            adding = ("update-index", "--add", "--replace", "-z", "--stdin")
            self.git(*adding, stdin=join_paths(paths), env=env)
            return self.keep(self.git("write-tree", env=env).decode().strip())

    def store_files(self, root: Path, paths: Iterable[str]) -> str:
        with temporary_index() as env:
            return self.add_files(paths, env | {"GIT_WORK_TREE": str(root)})

    def borrow(self, repository: Path, commit: str, paths: Collection[str]) -> None:
        """Copies these files of a commit as the user's repository has them packed."""
        shared = Project(repository).git_folder
        is_same_hash = len(commit) == len(EMPTY_TREE)
        if not (shared and is_same_hash and len(paths) > _MOST_LOOSE):
            return
        quoted = str(shared / "objects").replace("\\", "\\\\").replace('"', '\\"')
        both = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}
        wanted = {"", *paths, *(folder for path in paths for folder in folders_of(path))}
        walk = ("rev-list", "--objects", "--missing=allow-any", f"{commit}^{{tree}}")
        listing = self.try_git(*walk, env=both).stdout.split(b"\n")[:-1]
        named = {line[:40]: line for line in listing if os.fsdecode(line[41:]) in wanted}
        facts = self.git("cat-file", "--batch-check", stdin=b"\n".join(named)).splitlines()
        lacking = [named[line[:40]] + b"\n" for line in facts if line.endswith(b" missing")]
        if len(lacking) > _MOST_LOOSE:
            pack = ("pack-objects", "-q", "--compression=6", "--delta-base-offset")
            self.git(*pack, "objects/pack/pack", stdin=b"".join(lacking), env=both)

    def compact(self) -> None:
        if len(self._loose()) > 4 * _MOST_LOOSE:
            with self.writing(), locked(self._ensure() / "packing.lock"):
                self.git("repack", "-dqn")

    def collect(self) -> None:
        """Frees the space of whatever no kept tree names."""
        with locked(self._ensure() / "collecting.lock"):
            self.git("prune", "--expire=now")
            if packs := list(self._ensure().glob("objects/pack/*.pack")):
                needed = self.git("rev-list", "--objects", "--all", "--no-object-names")
                sizes = self.git("cat-file", "--batch-check=%(objectsize:disk)", stdin=needed)
                stored = sum(file.stat().st_size for file in (*packs, *self._loose()))
                if not needed:
                    for file in self._ensure().glob("objects/pack/*"):
                        file.unlink()
                elif stored - sum(map(int, sizes.split())) > _MOST_WASTED_BYTES:
                    self.git("repack", "-adqn", "--no-write-bitmap-index")

    def keep(self, tree: str) -> str:
        # Renamed into place: git's own way takes a lock, which a killed process would leave.
        if not (self.refs / tree).exists():
            draft = self._ensure() / f"ref-{uuid.uuid4().hex}"
            self.refs.mkdir(parents=True, exist_ok=True)
            draft.write_text(f"{tree}\n")
            draft.replace(self.refs / tree)
        return tree

    def kept(self) -> list[str]:
        return sorted(ref.name for ref in self.refs.glob("*"))

    def kept_together(self, *trees: str) -> bool:
        """Whether one run keeps them all. An apply is no run, and keeps private edits."""
        keeps = (keep for keep in self.refs.parent.glob("*") if not keep.name.startswith(APPLYING))
        return any({ref.name for ref in keep.glob("*")} >= set(trees) for keep in keeps)

    def present(self, trees: Iterable[str]) -> list[str]:
        names = "".join(f"{tree}\n" for tree in trees).encode()
        facts = self.git("cat-file", "--batch-check", stdin=names).decode().splitlines()
        return [self.keep(line.split()[0]) for line in facts if line.split()[1] == "tree"]

    def pack(self, trees: Iterable[str], known: Iterable[str]) -> bytes:
        """What a repository that has the `known` trees lacks of these."""
        lines = "".join(f"{name}\n" for name in (*trees, *(f"^{tree}" for tree in known)))
        return self.git("pack-objects", "-q", "--revs", "--stdout", stdin=lines.encode())

    def unpack(self, pack: bytes, trees: Sequence[str]) -> None:
        with self.writing():
            self.git("unpack-objects", "-q", stdin=pack)
            if self.present(trees) != list(trees):
                raise AgentsamError("git_failed", "A snapshot arrived without its tree.")

    def release(self) -> None:
        remove(self.refs)
        _remembered_entries.cache_clear()

    def _loose(self) -> list[Path]:
        return list(self._ensure().glob("objects/??/*"))

    def _place(self, env: Mapping[str, str] | None) -> tuple[Path, dict[str, str]]:
        folder = self._ensure()
        settings = {**NO_SETTINGS, "GIT_DIR": str(folder), **(env or {})}
        return Path(settings.get("GIT_WORK_TREE", folder)), settings

    def _ensure(self) -> Path:
        folder = self._project.snapshots
        if not folder.exists():
            draft = self._project.ensure_state() / f"draft-{uuid.uuid4().hex}"
            lay_out(draft, _CONFIG)
            try:
                draft.rename(folder)
            except OSError:  # another process was first
                remove(draft)
        return folder
