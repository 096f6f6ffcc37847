"""A transaction at READ COMMITTED, and the locks that keep transitions apart.

A tree's lock is the row lock of its root. Only the first transition of a transaction waits for a
lock. A later one would wait while holding the locks of those before it, which is how two workers
deadlock, so it raises `Contended` and goes first in the next transaction.
"""

from functools import cached_property
from itertools import chain
from typing import Any
from zlib import crc32

from agentsam.contracts.policies import Policies
from agentsam.store.database import Row, Tx, placeholders
from agentsam.store.postgres.session import PipelinedSession
from agentsam.system.clock import Clock

LOCK_SPACE = 0x6173616D  # "asam": the first key of all our advisory locks
_NAMED_LOCKS = 2048  # names share this many, so that no transaction fills the server's lock table
_EVENTS_AT_ONCE = 32
_NOW = "SELECT CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS bigint)"
_ROOT = "SELECT 1 FROM runs WHERE id = (SELECT root_id FROM runs WHERE id = ?) FOR NO KEY UPDATE"


class Contended(Exception):
    pass


class PostgresTx(Tx):
    def __init__(self, session: PipelinedSession, clock: Clock | None, policies: Policies) -> None:
        super().__init__(policies)
        self.may_wait = True
        self.writes = 0
        """How many statements so far may have changed something."""
        self._session = session
        self._held: set[str | int] = set()
        self._tried: list[int] = []
        """The places of the answers that will say whether a lock was free."""
        self._events: list[Row] = []
        self._clock = clock
        self._server_time = 0
        self._now_place = None if clock else session.send(_NOW)

    @cached_property
    def now(self) -> int:  # type: ignore[override]
        if self._now_place is not None:
            self._receive()
        return self._clock.now_ms() if self._clock else self._server_time

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        if not sql.startswith("SELECT"):
            self._before_write()
        self._send(sql, parameters)
        return self._receive()[-1]

    def run(self, sql: str, *parameters: Any) -> None:
        """Only queued. It is sent with the next statement whose answer is needed."""
        self._before_write()
        self._send(sql, parameters)

    def add_event(self, *row: Any) -> None:
        """Held back until the journal is read or committed, so that many share a statement."""
        self._before_write()
        self._events.append(row)

    def send_events(self) -> None:
        while self._events:
            # A power of two, so that a few prepared statements serve.
            count = min(_EVENTS_AT_ONCE, 1 << len(self._events).bit_length() - 1)
            rows, self._events = self._events[:count], self._events[count:]
            values = ", ".join([f"({placeholders(rows[0])})"] * count)
            self._session.send(f"INSERT INTO events VALUES {values}", [*chain(*rows)])

    def lock(self, name: str) -> None:
        key = crc32(name.encode()) % _NAMED_LOCKS
        if self.may_wait:
            self._take(key, f"SELECT 1 FROM pg_advisory_xact_lock({LOCK_SPACE}, ?)")
        else:
            self._take(key, f"SELECT 1 WHERE pg_try_advisory_xact_lock({LOCK_SPACE}, ?)")

    def lock_tree(self, run_id: str) -> None:
        self._take(run_id, _ROOT if self.may_wait else f"{_ROOT} SKIP LOCKED")

    def try_lock_tree(self, run_id: str) -> bool:
        if run_id not in self._held and not self.rows(f"{_ROOT} SKIP LOCKED", run_id):
            self.skipped = True
            return False
        self._held.add(run_id)
        return True

    def unlocked_runs(self, columns: str, rest: str, *parameters: Any) -> list[Row]:
        self.check_locks()
        count = f"SELECT count(*) FROM (SELECT FROM runs {rest}) AS found"
        counted = self._session.send(count, parameters)
        # The root comes first, so that no row is locked without its tree. Locking the run too
        # makes the server read it again if it changed after the statement began.
        self._session.send(
            f"SELECT {columns} FROM (SELECT id AS top FROM runs) AS root"
            f" JOIN (SELECT * FROM runs) AS runs ON top = root_id {rest}"
            " FOR NO KEY UPDATE OF root, runs SKIP LOCKED",
            parameters,
        )
        answers = self._receive()
        self.skipped |= len(answers[-1]) < answers[counted][0][0]
        return answers[-1]

    def skipping_locked(self, query: str) -> str:
        return f"{query} FOR NO KEY UPDATE SKIP LOCKED"

    def check_locks(self) -> None:
        if self._tried:
            self._receive()

    def _send(self, sql: str, parameters: Row) -> None:
        if "events" in sql:
            self.send_events()
        self._session.send(sql, parameters)

    def _take(self, key: str | int, sql: str) -> None:
        if key not in self._held:
            self._held.add(key)
            place = self._session.send(sql, (key,))
            if not self.may_wait:
                self._tried.append(place)

    def _before_write(self) -> None:
        self.check_locks()
        self.writes += 1

    def _receive(self) -> list[list[Row]]:
        answers = self._session.receive()
        if self._now_place is not None:
            self._server_time, self._now_place = answers[self._now_place][0][0], None
        tried, self._tried = self._tried, []
        if not all(answers[place] for place in tried):
            raise Contended
        return answers
