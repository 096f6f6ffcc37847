"""The SQLite dialect: one file, in WAL mode, synced at every commit."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import apsw

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Policies
from agentsam.store.database import Database, Listener, Row, Topic, Tx, migrations_after
from agentsam.store.sqlite.wakeups import ProcessWakeups
from agentsam.system.clock import Clock

T = TypeVar("T")
BUSY_SECONDS = 60
_LONG_LIST = re.compile(r"(\w+) IN \(\s*('\w+'(?:,\s*'\w+'){2,})\)")
_APPLICATION_ID = 0x6173616D  # "asam"
_FAILURES: dict[type[apsw.Error], tuple[str, str]] = {
    apsw.FullError: ("store_full", "has no room left on its disk; free some space and try again"),
    apsw.ReadOnlyError: ("store_read_only", "is read-only; make it and its folder writable"),
    apsw.CantOpenError: ("store_unavailable", "cannot be opened; check its folder and permissions"),
    apsw.BusyError: ("store_busy", f"was locked by another process for {BUSY_SECONDS} seconds"),
    apsw.NotADBError: ("store_corrupt", "is not a SQLite database"),
    apsw.CorruptError: ("store_corrupt", "is damaged; restore it from a backup"),
    apsw.IOError: ("store_unavailable", "cannot be read or written; its disk may be full"),
}
_STORE_FAILURES = tuple(_FAILURES)


class _BeginAgain(Exception):
    """A transition failed after it had written. All are undone, and the others applied again."""


class _SqliteTx(Tx):
    def __init__(self, connection: apsw.Connection, now: int, policies: Policies) -> None:
        super().__init__(policies)
        self._execute = connection.cursor().execute
        self.now = now

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        return self._execute(sql, parameters).fetchall()

    def run(self, sql: str, *parameters: Any) -> None:
        self._execute(sql, parameters)

    def lock(self, name: str) -> None:
        """There is only ever one writer."""

    def lock_tree(self, run_id: str) -> None:
        """There is only ever one writer."""


class SqliteDatabase(Database):
    def __init__(self, path: Path, clock: Clock, policies: Policies) -> None:
        self.path = path
        self.worktree: str | None = None
        self.policies = policies
        self.clock = clock
        self._wakeups = ProcessWakeups(path.with_name(f"{path.name}-listeners"))
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()
        with self._explained():
            self._writer = self._connect()
            self._migrate()
            self._reader = self._connect()

    def write_each(self, transitions: Sequence[Callable[[Tx], Any]]) -> list[Any]:
        refused: dict[int, Exception] = {}
        with self._write_lock, self._explained():
            while True:
                with contextlib.suppress(_BeginAgain), _transaction(self._writer, "IMMEDIATE"):
                    tx = _SqliteTx(self._writer, self.clock.now_ms(), self.policies)
                    tx.worktree = self.worktree
                    outcomes = self._apply(tx, transitions, refused)
                    break
        self._wakeups.wake(tx.topics)
        for observer in self.observers:
            observer(tx)
        return outcomes

    def _apply(
        self, tx: Tx, transitions: Sequence[Callable[[Tx], Any]], refused: dict[int, Exception]
    ) -> list[Any]:
        """A savepoint copies each page that it guards. Beginning again is rare, and so cheaper."""
        outcomes: list[Any] = []
        for place, transition in enumerate(transitions):
            changes = self._writer.total_changes()
            try:
                outcomes.append(refused[place] if place in refused else transition(tx))
            except _STORE_FAILURES:
                raise
            except Exception as refusal:
                if self._writer.total_changes() > changes:
                    refused[place] = refusal
                    raise _BeginAgain from None
                outcomes.append(refusal)
        return outcomes

    def read(self, query: Callable[..., T], *arguments: Any) -> T:
        with self._read_lock, self._explained(), _transaction(self._reader, "DEFERRED"):
            return query(_SqliteTx(self._reader, self.clock.now_ms(), self.policies), *arguments)

    def listen(self, topic: Topic) -> Listener:
        return self._wakeups.listen(topic)

    def shrink(self) -> None:
        """It rewrites the file and blocks writers meanwhile, so it must be worth it and idle."""
        with self._write_lock, self._explained():
            store = self._writer
            is_idle = not store.execute("SELECT count(*) FROM runs WHERE lease_expires_at > 0").get
            if is_idle and 4 * store.pragma("freelist_count") >= store.pragma("page_count"):
                store.execute("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
                store.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()
            self._wakeups.close()

    def _connect(self) -> apsw.Connection:
        # A worker has more statements than the default cache holds.
        connection = apsw.Connection(str(self.path), statementcachesize=512)
        connection.set_busy_handler(_wait_for_lock)
        connection.pragma("synchronous", "FULL")
        connection.pragma("temp_store", "MEMORY")  # sorts and IN lists then open no file
        # Or a statement with `LIMIT ?` is compiled again each time that it is bound.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        return connection

    def _migrate(self) -> None:
        if not self._missing_migrations():
            return
        self._enter_wal_mode()
        with _transaction(self._writer, "IMMEDIATE"):
            # Asked again under the lock, because another process may have been first.
            for script in self._missing_migrations():
                self._writer.execute(_LONG_LIST.sub(_as_comparisons, script)).fetchall()
                self._writer.pragma("user_version", self._writer.pragma("user_version") + 1)
            self._writer.pragma("application_id", _APPLICATION_ID)

    def _missing_migrations(self) -> list[str]:
        version, application, tables = self._writer.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_user_version, pragma_application_id"
        ).get
        if tables and application != _APPLICATION_ID:
            raise AgentsamError("store_foreign", f"{self.path} is another program's database.")
        return migrations_after(version)

    def _enter_wal_mode(self) -> None:
        # SQLite does not call the busy handler when two processes switch at once.
        attempts = 0
        while True:
            try:
                self._writer.pragma("journal_mode", "WAL")
                return
            except apsw.BusyError:
                if not _wait_for_lock(attempts := attempts + 1):
                    raise

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _STORE_FAILURES as error:
            code, problem = _FAILURES[type(error)]
            raise AgentsamError(code, f"The store {self.path} {problem}.") from error


@contextlib.contextmanager
def _transaction(connection: apsw.Connection, mode: str) -> Iterator[None]:
    connection.execute(f"BEGIN {mode}")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def _as_comparisons(found: re.Match[str]) -> str:
    """For a list in a table's check, SQLite would build an index at each write."""
    return f"({' OR '.join(f'{found[1]} = {word.strip()}' for word in found[2].split(','))})"


def _wait_for_lock(attempts: int) -> bool:
    """SQLite's own handler backs off to 100 ms, which starves a writer beside a busy one."""
    time.sleep(0.0002 if attempts < 500 else 0.002)
    return attempts < BUSY_SECONDS / 0.002
