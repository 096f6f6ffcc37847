"""A merge in which one side wins where the two conflict, and only there."""

import tempfile
from pathlib import Path

from agentsam.system.git import try_git
from agentsam.trees.objects import NO_SETTINGS
from agentsam.trees.snapshots import Snapshots

_NAMES = ("winner", "base", "loser")


def merge_for(snapshots: Snapshots, base: str, winner: str, loser: str) -> str:
    """The loser keeps its other files, and its other hunks in the files that conflict."""
    merge = snapshots.merge(base, winner, loser)
    sides = [snapshots.read_many(tree, merge.conflicts) for tree in (winner, base, loser)]
    files = {}
    for path in sides[0].keys() & sides[1].keys() & sides[2].keys():
        with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
            for name, side in zip(_NAMES, sides, strict=True):
                Path(folder, name).write_bytes(side[path])
            done = try_git("merge-file", "-p", "--ours", *_NAMES, cwd=Path(folder), env=NO_SETTINGS)
        # It fails on a binary file, which stays the winner's. So does a link, which is one line.
        if done.returncode == 0 and done.stdout != sides[0][path]:
            files[path] = done.stdout
    return snapshots.with_files(merge.tree, files)
