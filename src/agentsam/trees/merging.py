"""Three-way merges of snapshots, by git's own machinery."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import split_paths
from agentsam.trees.objects import OUR_IDENTITY, Objects
from agentsam.trees.paths import is_within

_SET_ASIDE = re.compile(r"~[0-9a-f]{40}$")  # where git puts a file that is in a folder's way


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
        sides = (commit(tree, "-p", fork) for tree in (ours, theirs))
        done = objects.try_git("merge-tree", "--write-tree", "-z", "--no-messages", *sides, env=env)
        if done.returncode not in (0, 1) or not done.stdout:
            reason = done.stderr.decode(errors="replace").strip()
            raise AgentsamError("git_failed", f"A merge, which needs git 2.38, failed: {reason}")
        marked, *stages = split_paths(done.stdout)
        objects.keep(marked)
    if done.returncode == 0:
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
