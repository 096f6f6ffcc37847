"""A run's change as JSON: each file before and after, which is what a three-way merge needs."""

import os
from base64 import b64decode, b64encode
from collections.abc import Callable

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.control.api import Wire
from agentsam.system.project import Project
from agentsam.trees.applying import Merged, apply
from agentsam.trees.objects import EMPTY_TREE, Entry, Objects, write_blobs
from agentsam.trees.paths import checked
from agentsam.trees.refs import resolve
from agentsam.trees.snapshots import Snapshots, Start

_SIDES = ("before", "after")


def require_one_run(project: Project, base: str, tree: str) -> None:
    """The change from any other tree, such as the empty one, would show every file."""
    if not Objects(project, "").kept_together(base, tree):
        raise AgentsamError("tree_not_found", f"No run here keeps both {base} and {tree}.")


def compare(project: Project, base: str, tree: str) -> Wire:
    """The change between two trees of one run."""
    require_one_run(project, base, tree)
    snapshots = Snapshots(project, "")
    return {
        "startTree": base,
        "tree": tree,
        "changes": [vars(change) for change in snapshots.changes(base, tree)],
        "patch": snapshots.diff(base, tree).decode(errors="surrogateescape"),
    }


def export_files(project: Project, old: str, new: str) -> list[Wire]:
    objects = Objects(project, "")
    changes = Snapshots(project, "").changes(old, new)
    files: list[Wire] = [vars(change) | dict.fromkeys(_SIDES) for change in changes]
    for side, tree in zip(_SIDES, (old, new), strict=True):
        entries = objects.entries(tree)
        present = [(file, entries[file["path"]]) for file in files if file["path"] in entries]
        contents = objects.contents(entry.id for _, entry in present)
        for (file, entry), content in zip(present, contents, strict=True):
            file[side] = {"mode": entry.mode, "base64": b64encode(content).decode()}
    return files


def apply_files(
    project: Project, files: list[Wire], check: Callable[[Merged], None] | None = None
) -> list[Wire]:
    if not (project.root / ".git").exists():
        raise invalid(f"{project.root} is not in a git repository; apply from a clone.")
    keep = f"fetched-{os.urandom(8).hex()}"
    objects, snapshots = Objects(project, keep), Snapshots(project, keep)

    def tree_of(side: str, rest: str) -> str:
        present = [file for file in files if file[side]]
        edits: dict[str, Entry | None] = dict.fromkeys(checked(file["path"]) for file in files)
        with objects.writing():
            blobs = write_blobs(objects.git, [b64decode(file[side]["base64"]) for file in present])
            for file, blob in zip(present, blobs, strict=True):
                edits[file["path"]] = Entry(file[side]["mode"], blob)
            return objects.edit(rest, edits)

    try:
        # Among the changed files alone, git would take unrelated ones for renamed.
        rest = snapshots.tree_of("HEAD") if resolve(project.root, "HEAD") else EMPTY_TREE
        old, new = (tree_of(side, rest) for side in _SIDES)
        return [vars(change) for change in apply(project, Start(old, None, []), new, check)]
    finally:
        snapshots.release()
