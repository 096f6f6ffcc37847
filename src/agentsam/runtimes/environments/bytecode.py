"""Python checks its bytecode by a source's size and whole seconds, so it can hide a quick change.

Of what commands have compiled, a restore therefore keeps only the bytecode that lies beside a
settled source. That is one which nothing has written since they began, or whose mtime is true and
too old to be given again. A change time, unlike an mtime, cannot be set.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from agentsam.trees.checkout import Checkout
from agentsam.trees.paths import remove_empty_folders

_WITHOUT_PYTHON = {".git", "node_modules"}
_TAG = re.compile(r"(cpython-|pypy|graalpy)\d")
_SECOND_NS = 10**9


def file_clock(checkout: Checkout) -> int:
    """The present, as the workspace's file system would stamp it."""
    os.utime(checkout.folder)
    return checkout.folder.stat().st_ctime_ns


def drop_doubtful(checkout: Checkout, since_ns: int) -> None:
    """Also from the workspace's home and overlays, where a command may have generated code."""
    tracked = checkout.objects.entries(checkout.tree)
    if not any(path.endswith(".py") for path in tracked):
        return
    now_ns = file_clock(checkout)

    def is_settled(source: os.stat_result) -> bool:
        is_old = source.st_ctime_ns < now_ns - 2 * _SECOND_NS
        is_true = abs(source.st_ctime_ns - source.st_mtime_ns) < _SECOND_NS
        is_untouched = source.st_ctime_ns < since_ns
        return stat.S_ISREG(source.st_mode) and (is_untouched or (is_old and is_true))

    for file in _compiled_since(checkout.folder, since_ns):
        path = os.path.relpath(file, checkout.path)
        source = _source_of(file)
        if not (path in tracked or (source and is_settled(source))):
            _remove(checkout.path, path)


def _compiled_since(top: Path, since_ns: int) -> Iterator[Path]:
    """A file with no tag of an interpreter in its name is a module of its own."""
    for parent, folders, names in os.walk(top):
        folders[:] = set(folders) - _WITHOUT_PYTHON
        for name in (name for name in names if name.endswith(".pyc") and _TAG.search(name)):
            with contextlib.suppress(OSError):
                if os.lstat(f"{parent}/{name}").st_ctime_ns >= since_ns:
                    yield Path(parent, name)


def _source_of(file: Path) -> os.stat_result | None:
    source = file.parent.parent / f"{_TAG.split(file.name)[0]}py"
    return source.lstat() if file.parent.name == "__pycache__" and os.path.lexists(source) else None


def _remove(top: Path, path: str) -> None:
    with contextlib.suppress(OSError):
        (top / path).unlink()
    if not path.startswith("../"):  # an empty folder would be imported as a namespace package
        remove_empty_folders(top, path)
