"""The words and files of the commits that lead to a working folder's HEAD."""

import marshal
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from agentsam.knowledge.database import MARSHAL_VERSION, IndexDatabase
from agentsam.knowledge.terms import stream
from agentsam.system.git import try_git

COMMITS = 2000
_MOST_FILES = 30  # a wider commit is a sweep, and says nothing about any one file
_MESSAGE_BYTES = 400
_NO_FETCH = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}  # a partial clone may lack trees
_Commit = tuple[str, str, list[str]]


class CommitLog(NamedTuple):
    """Parallel lists, newest first. Merges are left out, and a sweep has no words or files."""

    ids: list[str]
    subjects: list[str]
    messages: list[str]
    """The subject and the start of the body. Both are streams of terms."""
    files: list[list[int]]
    """Positions in `paths`."""
    paths: list[str]
    churn: list[float]
    """For each path, the sum of its `share` of all commits."""


def share(files: list[int]) -> float:
    """How much a commit says about each of its files."""
    return float(len(files) ** -0.5)


def load(database: IndexDatabase, folder: str) -> CommitLog:
    stored = database.history(folder)
    return CommitLog(*marshal.loads(stored)) if stored else CommitLog([], [], [], [], [], [])


def update(database: IndexDatabase, folder: str, root: Path) -> None:
    """Only commits that are new are read. Where git has none to give, the history is empty."""
    head = _git(root, "rev-parse", "--verify", "--quiet", "HEAD").decode().strip()
    if head == (database.history_head(folder) or ""):
        return
    ids = _git(root, "rev-list", "--no-merges", f"-n{COMMITS}", head, "--").decode().split()
    old = load(database, folder)
    commits = {
        id: (subject, message, [old.paths[at] for at in files])
        for id, subject, message, files in zip(*old[:4], strict=True)
    }
    commits |= _read(root, [id for id in ids if id not in commits])
    new = CommitLog([id for id in ids if id in commits], [], [], [], [], [])
    positions: dict[str, int] = {}
    churn: dict[int, float] = defaultdict(float)
    for subject, message, paths in map(commits.__getitem__, new.ids):
        files = [positions.setdefault(path, len(positions)) for path in paths]
        new.subjects.append(subject)
        new.messages.append(message)
        new.files.append(files)
        for file in files:
            churn[file] += share(files)
    new = new._replace(paths=list(positions), churn=list(churn.values()))
    database.note_history(folder, head, marshal.dumps(tuple(new), MARSHAL_VERSION))


def _read(root: Path, ids: list[str]) -> dict[str, _Commit]:
    """A commit with no parent here, as at the edge of a shallow clone, is left out."""
    options = "--stdin", "-r", "-z", "--name-only", "--no-renames", "--relative", "--encoding=UTF-8"
    lines = "".join(f"{id}\n" for id in ids).encode()
    output = _git(root, "diff-tree", *options, "--format=%x00%H %B", stdin=lines)
    commits: dict[str, _Commit] = {}
    for record in (b"\0" + output).split(b"\0\0")[1:]:
        header, _, listed = record.partition(b"\0\n")
        id, _, message = header.partition(b" ")
        paths = os.fsdecode(listed.rstrip(b"\0")).split("\0")
        commits[id.decode()] = "", "", []
        if listed and len(paths) <= _MOST_FILES:
            message = message[:_MESSAGE_BYTES]
            commits[id.decode()] = stream(message.partition(b"\n")[0]), stream(message), paths
    return commits


def _git(root: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = try_git(*arguments, cwd=root, stdin=stdin, env=_NO_FETCH)
    return b"" if done.returncode else done.stdout
