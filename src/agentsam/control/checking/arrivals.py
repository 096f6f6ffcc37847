"""What git brought into a working tree: a pull, or another branch. It is nobody's work there."""

import re
from dataclasses import dataclass
from pathlib import Path

from agentsam.system.git import try_git
from agentsam.trees.refs import resolve
from agentsam.trees.snapshots import Snapshots

# The subjects in git's log of HEAD, which are never translated.
_WITHIN_A_REBASE = re.compile(r"(rebase|pull)\b.*? \((?!finish\))\w+\): ")
_ARRIVAL = re.compile(r"(checkout|pull|rebase)\b")
_MERGE = re.compile(r"merge (\S+):")


@dataclass(frozen=True)
class Move:
    """Of HEAD."""

    before: str
    after: str
    is_arrival: bool


class HeadLog:
    def __init__(self, root: Path) -> None:
        done = try_git("log", "-g", "-z", "--format=%H %gs", "HEAD", "--", cwd=root)
        self._root = root
        self._entries = done.stdout.decode(errors="replace").split("\0")[:-1][::-1]

    def __len__(self) -> int:
        return len(self._entries)

    def moves_after(self, count: int) -> list[Move]:
        """A rebase is one move, since it takes the local commits away and puts them back."""
        moves, before = [], None
        for number, entry in enumerate(self._entries):
            after, _, subject = entry.partition(" ")
            if _WITHIN_A_REBASE.match(subject):
                continue
            if before and 0 < count <= number:
                moves.append(Move(before, after, self._is_arrival(subject)))
            before = after
        return moves

    def _is_arrival(self, subject: str) -> bool:
        """A local branch that is merged may be the agent's own."""
        if merged := _MERGE.match(subject):
            return resolve(self._root, f"refs/remotes/{merged[1]}") is not None
        return bool(_ARRIVAL.match(subject))


def with_arrivals(snapshots: Snapshots, tree: str, moves: list[Move]) -> str:
    """`tree`, as it would be if only the arrivals had happened to it."""
    at_commit: dict[str, str] = {}
    for move in moves:
        at_commit[move.before] = tree
        if move.after in at_commit:  # leaving one's own commits and coming back brings nothing
            tree = at_commit[move.after]
        elif move.is_arrival:
            before, after = snapshots.tree_of(move.before), snapshots.tree_of(move.after)
            tree = snapshots.merge(before, tree, after).tree
    return tree
