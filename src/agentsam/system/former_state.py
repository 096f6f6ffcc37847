"""Moves the files that 0.1.0 kept in a worktree's `.agentsam/` to the folder that all share.

Nothing is deleted before its copy is whole, so a process may be killed anywhere and the next one
carries on. What users put there stays. The runs are moved by store/sqlite/importing.py.
"""

import contextlib
import os
import shutil
from pathlib import Path

import apsw

from agentsam.system.locks import locked

# No file in these changes once it is written, so two such folders can be joined.
_JOINED = ("snapshots.git", "cargoes", "delivered")


def move_files(old: Path, new: Path) -> None:
    with locked(new / "moving.lock"):
        for name in _JOINED:
            _join(old / name, new / name)
        _move_knowledge(old / "knowledge", new / "knowledge")
        _link_background_commands(old / "background", new / "background")


def _join(old: Path, new: Path) -> None:
    """A link takes the old folder's place, for a process that still writes there."""
    leaving = old.with_name(f"{old.name}.moving")
    if old.is_dir() and not old.is_symlink():
        _add_files(old, new)
        _drain(leaving, new)
        old.rename(leaving)
    if leaving.exists():
        with contextlib.suppress(OSError):
            old.symlink_to(os.path.relpath(new, old.parent))
        _drain(leaving, new)


def _drain(leaving: Path, new: Path) -> None:
    if leaving.exists():
        _add_files(leaving, new)
        shutil.rmtree(leaving)


def _add_files(old: Path, new: Path) -> None:
    """In the order of their names, which puts git's objects before the refs that name them."""
    new.mkdir(exist_ok=True)
    for source in sorted(old.iterdir()):
        target = new / source.name
        if source.is_dir():
            _add_files(source, target)
        elif not target.exists():
            with contextlib.suppress(FileNotFoundError):  # a temporary file of a live process
                _copy(source, target)


def _copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system
        draft = target.with_name(f".{target.name}.draft")
        draft.unlink(missing_ok=True)
        with open(source, "rb") as original, open(draft, "wb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())
        draft.replace(target)


def _move_knowledge(old: Path, new: Path) -> None:
    if not old.is_dir() or old.is_symlink():
        return
    try:
        old.rename(new)
    except OSError:  # there is one already, or it is on another file system
        new.mkdir(exist_ok=True)
        if (old / "memory.db").exists():  # the rest can be built again
            _add_memories(old / "memory.db", new / "memory.db")
            (old / "memory.db").unlink()
        shutil.rmtree(old)
    with contextlib.suppress(OSError):
        old.symlink_to(os.path.relpath(new, old.parent))


def _add_memories(old: Path, new: Path) -> None:
    with contextlib.closing(apsw.Connection(str(new))) as notes:
        notes.set_busy_timeout(60_000)
        if not notes.pragma("user_version"):
            with (
                contextlib.closing(apsw.Connection(str(old))) as source,
                notes.backup("main", source, "main") as backup,
            ):
                backup.step()
        else:
            notes.execute("ATTACH ? AS old", (str(old),))
            notes.execute("INSERT OR IGNORE INTO main.memories SELECT * FROM old.memories")


def _link_background_commands(old: Path, new: Path) -> None:
    """They stay where their supervisors, and the cleanups that runs have stored, look for them."""
    for folder in old.glob("*"):
        new.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError):
            (new / folder.name).symlink_to(folder)
