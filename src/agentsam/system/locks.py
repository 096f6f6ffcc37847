"""Locks among this host's threads and processes. One whose holder dies is free again."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(file: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Without `wait`, raises BlockingIOError if another has it."""
    with open(file, "a") as opened:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(opened, mode if wait else mode | fcntl.LOCK_NB)
        yield
