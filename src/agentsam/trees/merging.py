"""Three-way merges of snapshots, by git's own machinery."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import split_paths
from agentsam.trees.objects import OUR_IDENTITY, Objects, lay_out
from agentsam.trees.paths import is_within

# Where git puts a file that is in a folder's way.
_SET_ASIDE = re.compile(r"~([0-9a-f]{40}|HEAD)$")
_UNKNOWN_OPTION = 129


@dataclass(frozen=True)
class Merge:
    tree: str
    """Holds our side of each conflict."""
    conflicts: list[str]
    marked: str
    """As `git merge` would leave the files, with conflict markers."""


def merge(objects: Objects, base: str, ours: str, theirs: str, env: Mapping[str, str]) -> Merge:
    """`env` names the working tree whose attributes apply, and any settings."""
    if base in (ours, theirs) or ours == theirs:
        tree = objects.keep(theirs if base == ours else ours)
        return Merge(tree, [], tree)

    def commit(tree: str, *parent: str) -> str:
        return objects.git("commit-tree", *parent, tree, env=OUR_IDENTITY).decode().strip()

    with objects.writing():
        fork = commit(base)
        sides = [commit(tree, "-p", fork) for tree in (ours, theirs)]
        done = objects.try_git("merge-tree", "--write-tree", "-z", "--no-messages", *sides, env=env)
        if done.returncode == _UNKNOWN_OPTION:
            marked, stages, is_clean = _merge_on_disk(objects, sides, env)
        elif done.returncode in (0, 1) and done.stdout:
            (marked, *stages), is_clean = split_paths(done.stdout), done.returncode == 0
        else:
            raise _failed(done.stderr)
        objects.keep(marked)
    if is_clean:
        return Merge(marked, [], marked)
    mine, other, merged = map(objects.entries, (ours, theirs, marked))
    named = {line.partition("\t")[2] for line in stages}
    # Git names no file where it cannot tell which new folder an added one belongs in.
    places = {_SET_ASIDE.sub("", path) for path in named} or other.keys() - mine.keys()
    conflicts = places | {path for path in merged if is_within(path, places)} - named
    # A file that they renamed is in conflict under its old name too.
    our_blobs = {line.split()[1] for line in stages if line.split()[2] == "2"}
    conflicts |= {path for path in mine.keys() - merged.keys() if mine[path].id in our_blobs}
    cleared = objects.edit(marked, dict.fromkeys(conflicts | named))
    tree = objects.edit(cleared, {path: mine[path] for path in conflicts & mine.keys()})
    return Merge(tree, sorted(conflicts), marked)


def _merge_on_disk(
    objects: Objects, sides: list[str], env: Mapping[str, str]
) -> tuple[str, list[str], bool]:
    """Before 2.38, as on Ubuntu 22.04, git merges only in a working tree."""
    ours, theirs = sides
    with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
        own, work = Path(folder, "git"), Path(folder, "work")
        lay_out(own, "")
        work.mkdir()
        (own / "HEAD").write_text(f"{ours}\n")
        places = {"GIT_DIR": own, "GIT_WORK_TREE": work, "GIT_OBJECT_DIRECTORY": objects.folder}
        env = {**env, **OUR_IDENTITY, **{name: str(place) for name, place in places.items()}}
        objects.git("read-tree", "--reset", "-u", ours, env=env)
        merging = ("merge", "--no-commit", "--no-ff", "--no-verify-signatures", "--no-autostash")
        done = objects.try_git(*merging, theirs, env=env)
        if done.returncode not in (0, 1) or not (own / "MERGE_HEAD").exists():
            raise _failed(done.stderr)
        stages = split_paths(objects.git("ls-files", "-z", "--unmerged", env=env))
        objects.git("add", "--all", "--force", env=env)
        return objects.git("write-tree", env=env).decode().strip(), stages, done.returncode == 0


def _failed(said: bytes) -> AgentsamError:
    return AgentsamError("git_failed", f"A merge failed: {said.decode(errors='replace').strip()}")
