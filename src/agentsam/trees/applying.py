"""Merging a result into the user's working tree, all or nothing.

One process at a time does so. Before the first file moves it notes the trees before and after. An
error or a signal moves the files back. After a kill the note remains, and the next command merges
the same change again, which leaves alone the files that had already moved.
"""

import contextlib
import json
import os
import shutil
import signal
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import join_paths, split_paths, try_git
from agentsam.system.locks import locked
from agentsam.system.project import Project
from agentsam.trees.objects import Objects, temporary_index
from agentsam.trees.paths import files_among, folders_of, remove, remove_empty_folders
from agentsam.trees.screening import stand_ins
from agentsam.trees.snapshots import Change, Snapshots, Start

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@dataclass(frozen=True)
class Merged:
    keep: str
    """Its trees are kept under this name until the apply ends."""
    ours: str
    """The working tree as it is."""
    tree: str
    """The working tree as it will be."""
    changes: list[Change]
    conflicts: list[str]
    base: str
    theirs: str
    """The change that is applied, before and after."""


def apply(
    project: Project, start: Start, tree: str, check: Callable[[Merged], None] | None = None
) -> list[Change]:
    """Returns what changed. `check` sees the merge before it is written, and may raise."""
    if left_out := stand_ins(Objects(project, ""), start.tree, tree):
        path, what = left_out[0]
        raise AgentsamError("conflict", f"Nothing was applied, since {path} held {what}.")
    with _alone(project):
        _finish(project)
        merged = _merge(project, start.tree, tree)
        if merged.conflicts:
            raise _conflict("your changes conflict with the run's in", merged.conflicts)
        if check:
            check(merged)
        _write(project, merged)
        return merged.changes


def finish_interrupted(project: Project) -> str | None:
    """What to tell the user, if an apply to this working tree had been killed."""
    # One that is under way is left to itself.
    with contextlib.suppress(BlockingIOError), _alone(project, wait=False):
        return _finish(project)
    return None


@contextlib.contextmanager
def _alone(project: Project, *, wait: bool = True) -> Iterator[None]:
    with locked(project.ensure_state() / f"{_keep(project)}.lock", wait=wait):
        project.apply_note.touch()  # so that the next command tidies up after a kill
        try:
            yield
        finally:
            _tidy(project)


def _keep(project: Project) -> str:
    return project.apply_note.stem


def _aside(project: Project) -> Path:
    """In the working tree, since a file can be moved only within its file system."""
    return project.own_files / "applying"


def _tidy(project: Project) -> None:
    remove(_aside(project))
    with contextlib.suppress(OSError):
        if os.listdir(project.own_files) == [".gitignore"]:
            (project.own_files / ".gitignore").unlink()
        project.own_files.rmdir()
    if project.apply_note.exists() and not project.apply_note.read_bytes():
        Snapshots(project, _keep(project)).release()
        project.apply_note.unlink()


def _note(project: Project, text: str) -> None:
    draft = project.apply_note.with_suffix(".draft")
    with open(draft, "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(project.apply_note)


def _finish(project: Project) -> str | None:
    if not (note := project.apply_note.read_text()):
        return None
    before, after = json.loads(note)
    merged = _merge(project, before, after)
    _write(project, merged)
    for change in Snapshots(project, merged.keep).changes(before, after):
        remove_empty_folders(project.root, change.path)
    _note(project, "")
    told = "An earlier `run apply` was killed partway, and has now been finished"
    if merged.conflicts:
        return f"{told}, except where you have made changes since: {', '.join(merged.conflicts)}."
    return f"{told}."


def _merge(project: Project, base: str, theirs: str) -> Merged:
    snapshots = Snapshots(project, _keep(project))
    ours = snapshots.on_disk(change.path for change in snapshots.changes(base, theirs))
    listing = try_git("config", "-z", "--get-regexp", r"^merge\.", cwd=project.root).stdout
    pairs = (line.partition("\n") for line in split_paths(listing))
    merge = snapshots.merge(base, ours, theirs, {name: value or "true" for name, _, value in pairs})
    changes = snapshots.changes(ours, merge.tree)
    obstructed = set(_obstructed(project.root, changes))
    free = [change for change in changes if change.path not in obstructed]
    conflicts = sorted({*merge.conflicts, *obstructed})
    return Merged(_keep(project), ours, merge.tree, free, conflicts, base, theirs)


def _conflict(reason: str, paths: list[str]) -> AgentsamError:
    message = f"Nothing was applied: {reason} {', '.join(paths)}."
    return AgentsamError("conflict", message, details={"paths": paths})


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


def _write(project: Project, merged: Merged) -> None:
    """New files are made aside and then moved in."""
    if not merged.changes:
        return
    root, aside, objects = project.root, _aside(project), Objects(project, merged.keep)
    with _signals_held(before_they_act=lambda: _tidy(project)) as signals:
        remove(aside)
        (aside / "new").mkdir(parents=True)
        (aside / ".gitignore").write_text("*\n")
        written = [change.path for change in merged.changes if change.status != "deleted"]
        with temporary_index() as env:
            env["GIT_WORK_TREE"] = str(aside / "new")
            objects.git("read-tree", merged.tree, env=env)
            objects.git("checkout-index", "-z", "--stdin", stdin=join_paths(written), env=env)
        if edited := _edited_meanwhile(project, merged):
            raise _conflict("while it was being merged, you changed", edited)
        earlier = project.apply_note.read_text()
        _note(project, earlier or json.dumps([merged.ours, merged.tree]))
        try:
            _move_in(root, aside, merged.changes, signals)
        except AgentsamError:
            _note(project, earlier)
            raise
        for change in merged.changes:
            remove_empty_folders(root, change.path)
        _note(project, "")


def _edited_meanwhile(project: Project, merged: Merged) -> list[str]:
    objects, paths = Objects(project, merged.keep), [change.path for change in merged.changes]
    now = objects.entries(objects.store_files(project.root, files_among(project.root, paths)))
    then = objects.entries(merged.ours)
    return [path for path in paths if now.get(path) != then.get(path)]


def _move_in(root: Path, aside: Path, changes: list[Change], signals: list[int]) -> None:
    with contextlib.ExitStack() as undo:
        for number, change in enumerate(sorted(changes, key=lambda c: c.status != "deleted")):
            try:
                _move(root, change, aside / "new" / change.path, aside / str(number), undo)
            except OSError as error:
                told = f"Nothing was applied: {change.path} cannot be written ({error.strerror})."
                raise AgentsamError("execution_failed", told) from None
            if signals:
                told = f"Nothing was applied: {signal.Signals(signals[0]).name} stopped it."
                raise AgentsamError("execution_failed", told)
        undo.pop_all()


def _move(root: Path, change: Change, new: Path, old: Path, undo: contextlib.ExitStack) -> None:
    target = root / change.path
    if change.status == "deleted":
        target.rename(old)
        undo.callback(old.replace, target)
        return
    if change.status == "modified":
        _keep_permissions(target, new)
        try:
            os.link(target, old, follow_symlinks=False)
        except OSError:  # not every file system has hard links
            shutil.copy2(target, old, follow_symlinks=False)
        undo.callback(old.replace, target)
    else:
        if target.is_dir():  # its files were deleted first
            target.rename(old)
            undo.callback(old.replace, target)
        undo.callback(remove_empty_folders, root, change.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        undo.callback(remove, target)
    new.replace(target)


@contextlib.contextmanager
def _signals_held(before_they_act: Callable[[], None]) -> Iterator[list[int]]:
    """Gives those that have arrived, and raises the first of them again at the end."""
    arrived: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOPPING:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                handlers[number] = signal.signal(number, lambda got, _: arrived.append(got))
    try:
        yield arrived
    finally:
        if arrived:
            before_they_act()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def _keep_permissions(old: Path, new: Path) -> None:
    """Git knows only the executable bit; a private file must stay private."""
    if not old.is_symlink() and not new.is_symlink():
        mode = stat.S_IMODE(old.stat().st_mode)
        if (mode ^ new.stat().st_mode) & stat.S_IXUSR:
            mode = mode & ~0o111 if mode & stat.S_IXUSR else mode | (mode & 0o444) >> 2
        new.chmod(mode)
