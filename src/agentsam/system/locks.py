"""Locks among this host's threads and processes. One whose holder dies is free again."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(file: Path, *, shared: bool = False) -> Iterator[None]:
    with open(file, "a") as opened:
        fcntl.flock(opened, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
