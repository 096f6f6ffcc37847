"""A task's snapshots as git packs in the blob store, and the way home for its branch.

The engine has new trees shipped before it records anything that could name them. A task from
a git URL pushes its branch there. A task from a checkout ships its starting commit too, and its
branch comes back as one more pack.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from agentsam.contracts.errors import AgentsamError
from agentsam.runtimes.replication import clones
from agentsam.store import blobs, replicas
from agentsam.store.database import Database, Tx
from agentsam.system.git import git
from agentsam.system.project import Project
from agentsam.trees.delivery import Published, free_name, name_among, publish_branch
from agentsam.trees.objects import Objects
from agentsam.trees.refs import create_ref
from agentsam.trees.snapshots import Start, prune_snapshots

MAX_PACK_BYTES = 256 * 1024 * 1024
_HEAD = "head"
_BRANCH = "branch "
_RECENT_TREES = 8
# One thread makes the same pack of the same objects, so tasks on one commit share a blob.
_PACK = ("pack-objects", "-q", "--threads=1", "--no-reuse-object", "--stdout")


@dataclass(frozen=True)
class Origin:
    url: str | None
    folder: str
    head: str | None


def pack_start(project: Project, keep: str, start: Start, url: str | None) -> Callable[[Tx], None]:
    """Packs what other hosts need. The transition that stores it goes with the run's start."""
    packs = {start.tree: _pack(Objects(project, keep).git, start.tree)}
    if start.head and not url:
        packs[_HEAD] = _pack(partial(git, cwd=project.root), start.head)
    origin = Origin(url, str(project.root), start.head)

    def store(tx: Tx) -> None:
        replicas.declare(tx, keep, asdict(origin))
        for name, content in packs.items():
            replicas.add(tx, keep, name, content)

    return store


def _pack(run: Callable[..., bytes], top: str) -> bytes:
    return _within_limit(run(*_PACK, stdin=run("rev-list", "--objects", "--no-walk", top)))


def _within_limit(pack: bytes) -> bytes:
    if len(pack) > MAX_PACK_BYTES:
        raise AgentsamError(
            "payload_too_large",
            f"A snapshot passes through the store in at most {MAX_PACK_BYTES:,} bytes, and this"
            f" one packs to {len(pack):,}; have git ignore the large files.",
        )
    return pack


class Replica:
    def __init__(self, database: Database, home: Project, keep: str, origin: Origin) -> None:
        self._database = database
        self._home = home
        self._keep = keep
        self.origin = origin
        self._packs = database.read(replicas.packs, keep)
        self._objects: Objects | None = None
        self._shipping = threading.Lock()

    @staticmethod
    def find(database: Database, home: Project, keep: str) -> "Replica | None":
        """None for a task that is not replicated."""
        origin = database.read(replicas.origin, keep)
        return Replica(database, home, keep, Origin(**origin)) if origin else None

    def replicate(self) -> Project:
        """The project to work in, with every tree so far. New trees are shipped from it."""
        project = self._home if self._is_at_home() else self._clone()
        self._objects = self.bring_trees(project)
        return project

    def ship(self) -> None:
        """Store the trees that have been made here, and that the store lacks."""
        objects = self._objects
        if objects is None or set(objects.kept()) <= self._packs.keys():
            return
        with self._shipping:
            self._packs = self._database.read(replicas.packs, self._keep)  # a sibling ships too
            kept = set(objects.kept())
            for tree in sorted(kept - self._packs.keys()):
                shipped = [known for known in self._trees() if known in kept]
                pack = objects.pack([tree], {shipped[0], *shipped[-_RECENT_TREES:]})
                self._database.write(replicas.add, self._keep, tree, _within_limit(pack))
                self._packs = self._database.read(replicas.packs, self._keep)

    def bring_trees(self, project: Project) -> Objects:
        objects = Objects(project, self._keep)
        mark = _marks(project) / objects.refs.name
        with contextlib.suppress(FileNotFoundError):
            os.utime(mark)  # its time tells `release_pruned` that it is in use
        if mark.exists() and set(self._trees()) <= set(objects.kept()):
            return objects
        with clones.exclusive(project.state):
            if not mark.exists():
                _release_pruned(self._database, project)
                mark.write_text(self._keep)
            for tree in self._trees():
                # Only a ref shows that a tree is whole; its object may be left by a killed unpack.
                with objects.writing():
                    if not any(objects.refs.parent.glob(f"*/{tree}")):
                        objects.git("unpack-objects", "-q", stdin=self._content(tree))
                    objects.keep(tree)
        return objects

    def publish(
        self, project: Project, start: Start, tree: str, branch: str, message: str
    ) -> Published:
        """An attempt that was lost with its host may have published already."""
        if url := self.origin.url:
            with clones.opened(project):
                heads = clones.remote(project, "ls-remote", url, "refs/heads/*").splitlines()
                name = name_among({line.partition("refs/heads/")[2] for line in heads}, branch)
                clones.fetch_branch(project, url, name)
                made = publish_branch(project, start, tree, name, message)
                clones.remote(project, "push", url, f"{made.commit}:refs/heads/{made.branch}")
            return made
        self._bring_branches(project)
        made = publish_branch(project, start, tree, branch, message)
        revisions = f"{made.commit}\n" + (f"^{start.head}\n" if start.head else "")
        pack = git(*_PACK, "--revs", cwd=project.root, stdin=revisions.encode())
        name = f"{_BRANCH}{made.commit} {made.branch}"
        self._database.write(replicas.add, self._keep, name, _within_limit(pack))
        self._delivered(project, made.commit).touch()
        return made

    def bring_branch_home(self) -> None:
        if any(name.startswith(_BRANCH) for name in self._packs) and self._is_at_home():
            self._bring_branches(self._home)

    def as_published(self, branch: str | None) -> Project:
        """The project in which the branch can be examined. No branch is made in the user's."""
        tips = [name.split(" ")[1] for name in self._packs if name.startswith(_BRANCH)]
        is_here = self._is_at_home() and all(self._delivered(self._home, t).exists() for t in tips)
        project = self._home if is_here else self._clone()
        self.bring_trees(project)
        if self.origin.url and branch:
            with clones.opened(project):
                clones.fetch_branch(project, self.origin.url, branch)
        self._bring_branches(project)
        return project

    def _is_at_home(self) -> bool:
        """Any checkout that has the starting commit will do."""
        if self.origin.url:
            return False
        if self.origin.head is None:
            return str(self._home.root) == self.origin.folder
        return clones.has_commit(self._home, self.origin.head)

    def _clone(self) -> Project:
        url, head = self.origin.url, self.origin.head
        clone = clones.clone_of(self._home, url or self.origin.folder)
        with clones.opened(clone):
            # Marked apart from the commit, which a killed fetch may leave without its files.
            mark = clone.root / f".git/agentsam-{head}"
            if head and not mark.exists():
                if not url:
                    git("unpack-objects", "-q", cwd=clone.root, stdin=self._content(_HEAD))
                    with open(clone.root / ".git/shallow", "a") as shallow:
                        shallow.write(f"{head}\n")
                elif not clones.has_commit(clone, head):
                    clones.fetch_commit(clone, url, head)
                clones.check_out(clone, head)
                mark.touch()
        return clone

    def _bring_branches(self, project: Project) -> None:
        """Once each, so that a branch which the user deletes stays deleted."""
        for name in self._packs:
            if name.startswith(_BRANCH):
                _, tip, branch = name.split(" ")
                if not (mark := self._delivered(project, tip)).exists():
                    git("unpack-objects", "-q", cwd=project.root, stdin=self._content(name))
                    # It fails where the branch exists, which is then left as it is.
                    with contextlib.suppress(AgentsamError):
                        create_ref(project, f"refs/heads/{free_name(project.root, branch)}", tip)
                    mark.touch()

    def _delivered(self, project: Project, tip: str) -> Path:
        folder = project.ensure_state() / "delivered"
        folder.mkdir(exist_ok=True)
        return folder / tip

    def _trees(self) -> list[str]:
        return [name for name in [*self._packs] if name != _HEAD and not name.startswith(_BRANCH)]

    def _content(self, name: str) -> bytes:
        return self._database.read(blobs.get, self._packs[name])


def _marks(project: Project) -> Path:
    """Holds a file for each replica that has been here."""
    folder = project.ensure_state() / "cargoes"
    folder.mkdir(exist_ok=True)
    return folder


def release_pruned(database: Database, project: Project, unused_since: float) -> None:
    """Lets go of this host's traces of the replicas that are no longer in the store.

    Recent ones stay, since they may belong to another store that is used in this project.
    """
    with clones.exclusive(project.state):
        _release_pruned(database, project, unused_since)
        if database.spans_hosts:  # no other store delivers branches
            tips = {name.split(" ")[1] for name in database.read(replicas.pack_names, _BRANCH)}
            for mark in project.state.glob("delivered/*"):
                if mark.name not in tips and mark.stat().st_mtime < unused_since:
                    mark.unlink()


def _release_pruned(database: Database, project: Project, unused_since: float = math.inf) -> None:
    """Only one host is told when a run is pruned. The others find out here."""
    unused = (mark for mark in _marks(project).iterdir() if mark.stat().st_mtime < unused_since)
    marks = {mark.read_text(): mark for mark in unused}
    pruned = database.read(replicas.missing, list(marks))
    for keep in pruned:
        Objects(project, keep).release()
        marks[keep].unlink()
    if pruned:
        prune_snapshots(project)
