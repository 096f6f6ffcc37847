"""A change as a reviewer reads it: first the list of its files, then the text of a few."""

from collections.abc import Sequence

from agentsam.contracts.errors import invalid
from agentsam.control.api import Wire
from agentsam.control.changes import require_one_run
from agentsam.ecosystems.table import is_test, language_of
from agentsam.system.git import split_paths
from agentsam.system.project import Project
from agentsam.system.redaction import is_secret_file
from agentsam.trees.objects import SUBMODULE, Entry, Objects

MAX_TEXT_BYTES = 5 * 1024 * 1024
_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}


def files(project: Project, base: str, tree: str, tests: Sequence[str] = ()) -> list[Wire]:
    """Those that differ, and then those of `tests` that do not."""
    require_one_run(project, base, tree)
    objects = Objects(project, "")
    found = _changed(objects, base, tree, "--find-renames", "--numstat")
    if wanted := set(tests) - {file["path"] for file in found}:
        for path, entry in _tests(objects, tree).items():
            if path in wanted:
                side = _side(entry.mode, entry.id)
                found.append(_file(path, path, "unchanged", side, side))
    return found


def texts(project: Project, base: str, tree: str, blobs: Sequence[str]) -> dict[str, str | None]:
    """Only of changed files and of tests, since the rest of a tree is no part of a review."""
    require_one_run(project, base, tree)
    objects = Objects(project, "")
    sides = (file[side] for file in _changed(objects, base, tree) for side in ("before", "after"))
    modes = {side["blob"]: side["mode"] for side in sides if side}
    if unknown := set(blobs) - set(modes):
        unknown -= {entry.id for entry in _tests(objects, tree).values()}
    if unknown:
        raise invalid(f"{min(unknown)!r:.80} is neither a file of this change nor a test.")
    # A submodule's id is that of a commit in another repository.
    stored = [blob for blob in blobs if modes.get(blob) != SUBMODULE]
    sizes = dict(zip(stored, objects.sizes(stored), strict=True))
    small = [blob for blob, size in sizes.items() if size <= MAX_TEXT_BYTES]
    found: dict[str, str | None] = dict.fromkeys(stored)
    found |= zip(small, map(_text, objects.contents(small)), strict=True)
    return {blob: found.get(blob, f"Subproject commit {blob}\n") for blob in blobs}


def _changed(objects: Objects, base: str, tree: str, *options: str) -> list[Wire]:
    """Git writes a `:modes ids status` record for each file, and then the counts in that order."""
    fields = iter(split_paths(objects.git("diff-tree", "-r", "-z", "--raw", *options, base, tree)))
    found: list[Wire] = []
    counted = 0
    for field in fields:
        if field.startswith(":"):
            old_mode, mode, old_blob, blob, letters = field[1:].split()
            old_path = next(fields)
            status = _STATUSES.get(letters[0], "modified")
            path = next(fields) if status == "renamed" else old_path
            sides = _side(old_mode, old_blob), _side(mode, blob)
            found.append(_file(path, old_path, status, *sides))
            continue
        added, removed, path = field.split("\t", 2)
        if not path:  # the two names of a renamed file follow
            next(fields)
            next(fields)
        if added.isdigit():
            found[counted] |= {"added": int(added), "removed": int(removed)}
        counted += 1
    return found


def _file(path: str, old_path: str, status: str, before: Wire | None, after: Wire | None) -> Wire:
    names = {"path": path, "oldPath": old_path, "status": status}
    return names | {"before": before, "after": after, "added": 0, "removed": 0}


def _side(mode: str, blob: str) -> Wire | None:
    return {"mode": mode, "blob": blob} if int(mode) else None


def _tests(objects: Objects, tree: str) -> dict[str, Entry]:
    """Their code alone. A folder of tests also holds data, keys and settings."""
    return {
        path: entry
        for path, entry in objects.entries(tree).items()
        if is_test(path) and language_of(path) and not is_secret_file(path)
        if entry.mode != SUBMODULE
    }


def _text(content: bytes) -> str | None:
    """None for what is binary by git's rule."""
    return None if b"\0" in content[:8000] else content.decode(errors="surrogateescape")
