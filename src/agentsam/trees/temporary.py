"""The folders of workspaces. They share one parent, so that a sandbox can hide them all."""

import contextlib
import fcntl
import os
import stat
import tempfile
from pathlib import Path

from agentsam.contracts.errors import AgentsamError
from agentsam.trees.paths import remove

PARENT_PREFIX = "agentsam-workspaces-"


def claim_folder() -> tuple[Path, int]:
    """A new folder, locked for as long as we live. Unlocked ones are what killed workers left."""
    parent = Path(tempfile.gettempdir()).resolve() / f"{PARENT_PREFIX}{os.getuid()}"
    while True:
        # Another process may sweep the new folder, or remove the parent as its last user.
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            _make_private(parent)
            _sweep(parent)
            folder = Path(tempfile.mkdtemp(prefix="w", dir=parent))
            lock = _lock(folder)
            if folder.exists():
                return folder, lock
            os.close(lock)


def release_folder(folder: Path, lock: int) -> None:
    remove(folder)
    os.close(lock)
    with contextlib.suppress(OSError):
        folder.parent.rmdir()


def _make_private(parent: Path) -> None:
    with contextlib.suppress(FileExistsError):
        parent.mkdir(mode=0o700, parents=True)
    status = parent.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        message = f"{parent} is not a folder of yours; remove it, or set TMPDIR to another place."
        raise AgentsamError("runtime_unavailable", message)


def _sweep(parent: Path) -> None:
    for folder in list(parent.iterdir()):
        with contextlib.suppress(OSError):
            lock = _lock(folder)
            remove(folder)
            os.close(lock)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
