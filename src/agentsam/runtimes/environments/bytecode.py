"""Python checks its bytecode by a source's size and whole seconds, so it can hide a quick change.

Of what commands have compiled, a restore therefore keeps only the bytecode that lies beside a
source which nothing has written since they began. A change time, unlike an mtime, cannot be set.
"""

import contextlib
import os
import stat
from pathlib import Path

from agentsam.trees.checkout import Checkout
from agentsam.trees.paths import remove_empty_folders

_WITHOUT_PYTHON = {".git", "node_modules"}


def file_clock(checkout: Checkout) -> int:
    """The present, as the workspace's file system would stamp it."""
    os.utime(checkout.folder)
    return checkout.folder.stat().st_ctime_ns


def drop_doubtful(checkout: Checkout, since_ns: int) -> None:
    """Also from the workspace's home and overlays, where a command may have generated code."""
    tracked = checkout.objects.entries(checkout.tree)
    if not any(path.endswith(".py") for path in tracked):
        return
    for parent, folders, names in os.walk(checkout.folder):
        folders[:] = set(folders) - _WITHOUT_PYTHON
        for name in (name for name in names if name.endswith(".pyc")):
            if _is_doubtful(parent, name, since_ns):
                path = os.path.relpath(f"{parent}/{name}", checkout.path)
                if path not in tracked:
                    _remove(checkout.path, path)


def _is_doubtful(folder: str, name: str, since_ns: int) -> bool:
    try:
        if os.lstat(f"{folder}/{name}").st_ctime_ns < since_ns:
            return False
        source = os.lstat(f"{os.path.dirname(folder)}/{name.partition('.')[0]}.py")
    except OSError:
        return True
    is_settled = stat.S_ISREG(source.st_mode) and source.st_ctime_ns < since_ns
    return not (is_settled and folder.endswith("/__pycache__"))


def _remove(top: Path, path: str) -> None:
    with contextlib.suppress(OSError):
        (top / path).unlink()
    if not path.startswith("../"):  # an empty folder would be imported as a namespace package
        remove_empty_folders(top, path)
