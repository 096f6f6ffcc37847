"""The two ways in which a result reaches the user: a branch, or the working tree."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import git, join_paths, split_paths, try_git
from agentsam.system.project import Project
from agentsam.trees.objects import (
    EXECUTABLE,
    FILE,
    LINK,
    OUR_IDENTITY,
    SUBMODULE,
    Entry,
    Objects,
    edit_tree,
    list_tree,
    temporary_index,
    write_blobs,
)
from agentsam.trees.paths import files_among, folders_of, remove, remove_empty_folders
from agentsam.trees.snapshots import Change, Snapshots, Start

_DIRTY_START = "Uncommitted changes at the start of the run"
_REWRITING = ("filter", "ident", "working-tree-encoding")


def publish_branch(project: Project, start: Start, tree: str, branch: str, message: str) -> str:
    """Returns the commit. A branch that already holds something else is never moved."""
    if existing := _resolve(project.root, f"refs/heads/{branch}"):
        if not branch_holds(project, branch, start, tree):
            raise AgentsamError("conflict", f"The branch {branch} exists and holds other work.")
        return existing
    tip = commit_tree(project, start, tree, message)
    git("update-ref", f"refs/heads/{branch}", tip, "", cwd=project.root)
    return tip


def commit_tree(project: Project, start: Start, tree: str, message: str) -> str:
    """A commit in the user's repository, on no branch. A dirty start is its parent."""
    root = project.root
    at_head, at_start, result = _as_git_stores(project, start, tree)
    is_known = not any(
        try_git("var", f"GIT_{role}_IDENT", cwd=root).returncode for role in ("AUTHOR", "COMMITTER")
    )

    def commit(content: str, parent: str | None, text: str) -> str:
        arguments = ("commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), content)
        body = f"{text.strip()}\n".replace("\0", "").encode(errors="replace")
        identity = None if is_known else OUR_IDENTITY
        return git(*arguments, cwd=root, stdin=body, env=identity).decode().strip()

    parent = start.head if at_start == at_head else commit(at_start, start.head, _DIRTY_START)
    return commit(result, parent, message)


def branch_holds(project: Project, branch: str, start: Start, tree: str) -> bool:
    held = _resolve(project.root, f"refs/heads/{branch}^{{tree}}")
    return held is not None and held == _as_git_stores(project, start, tree)[-1]


def apply(project: Project, start: Start, tree: str) -> list[Change]:
    """Merge into the working tree as it is now, and return what changed. All or nothing."""
    root, keep = project.root, f"apply-{os.urandom(8).hex()}"
    snapshots, objects = Snapshots(project, keep), Objects(project, keep)
    try:
        touched = [change.path for change in snapshots.changes(start.tree, tree)]
        on_disk = objects.store_files(root, files_among(root, touched))
        ours = snapshots.overlay(start.tree, on_disk, touched)
        merge = snapshots.merge(start.tree, ours, tree)
        changes = snapshots.changes(ours, merge.tree)
        if conflicts := sorted({*merge.conflicts, *_obstructed(root, changes)}):
            raise AgentsamError(
                "conflict",
                f"Nothing was applied: your changes conflict with the run's in"
                f" {', '.join(conflicts)}.",
                details={"paths": conflicts},
            )
        _write(project, objects, merge.tree, changes)
        return changes
    finally:
        snapshots.release()


def _resolve(root: Path, name: str) -> str | None:
    return try_git("rev-parse", "-q", "--verify", name, cwd=root).stdout.decode().strip() or None


def _as_git_stores(project: Project, start: Start, tree: str) -> tuple[str, str, str]:
    """The trees of HEAD, the start and the result, in the user's repository."""
    run = partial(git, cwd=project.root)
    found = run("rev-parse", f"{start.head}^{{tree}}") if start.head else run("mktree")
    at_head = found.decode().strip()
    edits = _added(project, at_head, start.tree, start.dirty)
    edits |= {path: Entry(SUBMODULE, commit) for path, commit in start.submodules.items()}
    at_start = edit_tree(run, at_head, edits)
    changed = [change.path for change in Snapshots(project, "").changes(start.tree, tree)]
    return at_head, at_start, edit_tree(run, at_start, _added(project, at_start, tree, changed))


def _added(project: Project, onto: str, tree: str, paths: list[str]) -> dict[str, Entry | None]:
    """What `git add` would store for these paths of a snapshot, on top of the tree `onto`.

    Filters run in the user's working tree under the user's attributes, so a run cannot choose
    what is executed here.
    """
    edits: dict[str, Entry | None] = dict.fromkeys(paths)
    objects, run = Objects(project, ""), partial(git, cwd=project.root)
    entries = {path: entry for path, entry in objects.entries(tree).items() if path in edits}
    if not entries:
        return edits
    before = list_tree(run, onto)
    contents = dict(zip(entries, objects.contents(e.id for e in entries.values()), strict=True))
    fields = split_paths(
        run("check-attr", "-z", "--stdin", "text", *_REWRITING, stdin=join_paths(entries))
    )
    attributes = dict(zip(zip(fields[::3], fields[1::3], strict=True), fields[2::3], strict=True))

    def is_converted(path: str) -> bool:
        if entries[path].mode == LINK:
            return False
        if any(attributes[path, name] not in ("unspecified", "unset") for name in _REWRITING):
            return True
        if b"\r\n" not in contents[path]:
            return False
        # Where git only guesses that a file is text, it keeps line endings that were committed.
        is_guessed = attributes[path, "text"] != "set" and path in before
        return not (is_guessed and b"\r\n" in run("cat-file", "blob", before[path].id))

    blobs = {
        path: run("hash-object", "-w", "--stdin", f"--path={path}", stdin=content).decode().strip()
        for path, content in contents.items()
        if is_converted(path)
    }
    plain = [path for path in entries if path not in blobs]
    blobs |= zip(plain, write_blobs(run, [contents[path] for path in plain]), strict=True)
    trusts_modes = run("config", "--type=bool", "--default=true", "core.fileMode") == b"true\n"
    for path, (mode, _) in entries.items():
        if not trusts_modes and mode != LINK:
            mode = EXECUTABLE if path in before and before[path].mode == EXECUTABLE else FILE
        edits[path] = Entry(mode, blobs[path])
    return edits


def _obstructed(root: Path, changes: list[Change]) -> Iterable[str]:
    """New files whose place is taken by something that the run never saw."""
    leaving = {root / change.path for change in changes if change.status == "deleted"}
    for path in (change.path for change in changes if change.status == "added"):
        above = [root / folder for folder in folders_of(path)]
        if leaving.intersection(above):
            continue
        nearby = (*above, root / path, *(root / path).rglob("*"))
        if any(
            place not in leaving and (place.is_symlink() or (place.exists() and not place.is_dir()))
            for place in nearby
        ):
            yield path


def _write(project: Project, objects: Objects, tree: str, changes: list[Change]) -> None:
    """New files are made aside and then moved in; a failure moves the old ones back."""
    root = project.root
    written = [change.path for change in changes if change.status != "deleted"]
    with (
        tempfile.TemporaryDirectory(dir=project.ensure_state()) as aside,
        contextlib.ExitStack() as undo,
    ):
        new = Path(aside, "new")
        new.mkdir()
        with temporary_index() as env:
            env["GIT_WORK_TREE"] = str(new)
            objects.git("read-tree", tree, env=env)
            objects.git("checkout-index", "-z", "--stdin", stdin=join_paths(written), env=env)
        try:
            for number, change in enumerate(sorted(changes, key=lambda c: c.status != "deleted")):
                target, old = root / change.path, Path(aside, str(number))
                if change.status == "deleted":
                    target.rename(old)
                    undo.callback(old.replace, target)
                    continue
                if change.status == "modified":
                    _keep_permissions(target, new / change.path)
                    os.link(target, old, follow_symlinks=False)
                    undo.callback(old.replace, target)
                else:
                    if target.is_dir():  # its files were deleted above
                        target.rename(old)
                        undo.callback(old.replace, target)
                    undo.callback(remove_empty_folders, root, change.path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    undo.callback(remove, target)
                (new / change.path).replace(target)
        except OSError as error:
            message = f"Nothing was applied: {change.path} cannot be written ({error.strerror})."
            raise AgentsamError("execution_failed", message) from None
        undo.pop_all()
    for change in changes:
        remove_empty_folders(root, change.path)


def _keep_permissions(old: Path, new: Path) -> None:
    """Git knows only the executable bit; a private file must stay private."""
    if not old.is_symlink() and not new.is_symlink():
        mode = stat.S_IMODE(old.stat().st_mode)
        if (mode ^ new.stat().st_mode) & stat.S_IXUSR:
            mode = mode & ~0o111 if mode & stat.S_IXUSR else mode | (mode & 0o444) >> 2
        new.chmod(mode)
