"""A SQLite file of the knowledge folder."""

import contextlib
import fcntl
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import apsw

_BUSY_MS = 60_000


class Sqlite:
    """A schema only adds what is missing, so it also brings an older file up to `version`."""

    def __init__(
        self, path: Path, schema: str, version: int = 1, synchronous: str = "NORMAL"
    ) -> None:
        self.path = path
        self.connection = apsw.Connection(str(path))
        self.connection.set_busy_timeout(_BUSY_MS)
        self.run(f"PRAGMA synchronous = {synchronous}; PRAGMA journal_size_limit = 4000000")
        if self.value("PRAGMA user_version") < version:
            with self.exclusive():  # turning WAL on does not wait for others
                self.run("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
                with self.transaction():
                    self.run(f"{schema} PRAGMA user_version = {version}")

    def run(self, sql: str, *values: Any) -> list[Any]:
        return self.connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        self.run(f"BEGIN {mode}")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self.connection.in_transaction:
                self.run("ROLLBACK")

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """One builder at a time: the next one finds the work done. Readers do not wait."""
        with open(self.path.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def delete(self, table: str, column: str, keys: Iterable[Any]) -> None:
        self.connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(k,) for k in keys])

    def shrink(self) -> None:
        """Give the space of what was deleted back to the file system."""
        if self.value("PRAGMA freelist_count"):
            self.run("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
