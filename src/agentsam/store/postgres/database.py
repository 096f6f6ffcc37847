"""Committing on PostgreSQL: many transitions at once, and each exactly once through an outage.

There are no savepoints, since more than 64 in a transaction slow down the whole server. When a
transition fails after it has written, the transaction is undone and the others run again.
"""

import contextlib
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.errors import DeadlockDetected, ProgramLimitExceeded, UniqueViolation

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Policies
from agentsam.contracts.values import milliseconds
from agentsam.store.database import Database, Listener, Topic, Tx
from agentsam.store.postgres.address import Address, is_outage
from agentsam.store.postgres.channel import Channel, channel_name
from agentsam.store.postgres.schema import migrate
from agentsam.store.postgres.session import PipelinedSession
from agentsam.store.postgres.transaction import Contended, PostgresTx
from agentsam.system.clock import Clock

T = TypeVar("T")
Transitions = Sequence[Callable[[Tx], Any]]
OUTAGE_SECONDS = 60.0
MAX_SESSIONS = 8
_TRIES_AFTER_A_RACE = 8
_log = logging.getLogger("agentsam.store")


class _Shorten(Exception):
    """Undo the transaction, and try again with only its first `count` transitions."""

    def __init__(self, count: int) -> None:
        self.count = count


class PostgresDatabase(Database):
    """Without an injected clock, time is the server's."""

    spans_hosts = True

    def __init__(self, url: str, clock: Clock | None, policies: Policies) -> None:
        self.policies = policies
        self._address = Address(url)
        self._clock = clock
        self._idle: list[PipelinedSession] = []
        self._places = threading.Semaphore(MAX_SESSIONS)
        self._channels: dict[Topic, Channel] = {}
        self._listening = threading.Lock()
        with self._explained():
            migrate(self._address)

    def write_each(self, transitions: Transitions) -> list[Any]:
        outcomes: list[Any] = []
        most = len(transitions)
        with self._explained():
            while rest := transitions[len(outcomes) : len(outcomes) + most]:
                try:
                    outcomes += self._commit_some(rest)
                except psycopg.Error:
                    # Statements are answered late, so only one at a time shows whose fault it was.
                    if len(rest) == 1:
                        outcomes.append(self._commit_alone(rest[0]))
                    most = 1
        return outcomes

    def _commit_alone(self, transition: Callable[[Tx], Any]) -> Any:
        """The loser of a deadlock, or of a race to insert, sees the winner's rows next time."""
        for tries in range(_TRIES_AFTER_A_RACE):
            try:
                return self._commit_some([transition])[0]
            except psycopg.Error as error:
                last = error
            if not isinstance(last, DeadlockDetected | UniqueViolation):
                break
            time.sleep(random.uniform(0, 0.001 * 2**tries))
        if isinstance(last, ProgramLimitExceeded):
            return AgentsamError("limit_exceeded", f"PostgreSQL refuses a name or key: {last}.")
        if self._address.explain(last):
            raise last
        return last

    def _commit_some(self, transitions: Transitions) -> list[Any]:
        """The outcomes of the first few, and at least of one."""
        while True:
            try:
                if outcomes := self._through_outages(self._transact, transitions):
                    return outcomes
            except _Shorten as shorten:
                transitions = transitions[: shorten.count]

    def _transact(self, session: PipelinedSession, transitions: Transitions) -> list[Any]:
        """Nothing, if the connection was lost at the commit and the commit with it."""
        session.send("BEGIN")
        tx = PostgresTx(session, self._clock, self.policies)
        outcomes: list[Any] = []
        for transition in transitions:
            writes = tx.writes
            try:
                outcome = transition(tx)
                tx.check_locks()
            except psycopg.Error:
                raise
            except Exception as refusal:
                if tx.writes > writes:
                    _roll_back(session)
                    if outcomes:
                        raise _Shorten(len(outcomes)) from None
                    return [refusal]
                if isinstance(refusal, Contended):
                    break
                outcome = refusal
            outcomes.append(outcome)
            tx.may_wait = False
        if not tx.writes:
            _roll_back(session)
        elif self._commit(session, tx):
            for observer in self.observers:
                observer(tx)
        else:
            return []
        return outcomes

    def _commit(self, session: PipelinedSession, tx: PostgresTx) -> bool:
        tx.send_events()
        session.commits += 1
        # Once a session has been declared closed this fails, so a late commit cannot happen.
        session.send(
            "INSERT INTO sessions VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET seen_at = now(),"
            " commits = CASE WHEN NOT sessions.closed THEN excluded.commits END",
            (session.id, session.commits),
        )
        try:
            session.send("COMMIT")
            # Inside the transaction, NOTIFY would make all commits take turns at the disk.
            for topic in tx.topics:
                session.send(f"NOTIFY {channel_name(topic)}")
            session.receive()
        except psycopg.Error as error:
            if not is_outage(error):
                raise
            session.close()
            return self._retrying(self._commits_of, session.id) == session.commits
        return True

    def _commits_of(self, lost_id: str) -> int:
        """It waits for a commit that is under way, and rules out any other."""
        with contextlib.closing(self._connect()) as session:
            session.send(
                "INSERT INTO sessions VALUES (?, 0, true)"
                " ON CONFLICT (id) DO UPDATE SET closed = true RETURNING commits",
                (lost_id,),
            )
            return int(session.receive()[-1][0][0])

    def read(self, query: Callable[..., T], *arguments: Any) -> T:
        with self._explained():
            return self._through_outages(lambda session: self._read(session, query, arguments))

    def _read(
        self, session: PipelinedSession, query: Callable[..., T], arguments: Sequence[Any]
    ) -> T:
        session.send("BEGIN ISOLATION LEVEL REPEATABLE READ")
        session.send("SET LOCAL idle_in_transaction_session_timeout = '10min'")  # it has no locks
        try:
            answer = query(PostgresTx(session, self._clock, self.policies), *arguments)
        except psycopg.Error:
            raise
        except Exception:
            _roll_back(session)
            raise
        _roll_back(session)
        return answer

    def ping(self) -> None:
        with self._explained():
            try:
                self._in_session(self._read, (lambda tx: None, ()))
            except psycopg.OperationalError:  # that connection may be older than a restart
                self._address.connect().close()

    def listen(self, topic: Topic) -> Listener:
        with self._listening:
            if topic not in self._channels:
                self._channels[topic] = Channel(self._address, topic)
            return self._channels[topic].listen()

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()
        while self._idle:
            self._idle.pop().close()

    def _through_outages(self, work: Callable[..., T], *arguments: Any) -> T:
        return self._retrying(lambda: self._in_session(work, arguments))

    def _retrying(self, work: Callable[..., T], *arguments: Any) -> T:
        give_up = None
        while True:
            try:
                return work(*arguments)
            except psycopg.Error as error:
                if not is_outage(error):
                    raise
                if give_up is None:
                    give_up = time.monotonic() + OUTAGE_SECONDS
                    _log.warning("Lost the connection to %s; trying again.", self._address.name)
                elif time.monotonic() > give_up:
                    raise self._address.unavailable(error) from None
                else:
                    time.sleep(random.uniform(0.05, 0.2))

    def _in_session(self, work: Callable[..., T], arguments: Sequence[Any]) -> T:
        with self._places:
            try:
                session = self._idle.pop()
            except IndexError:
                session = self._connect()
            try:
                return work(session, *arguments)
            finally:
                if session.is_reusable:
                    self._idle.append(session)
                else:
                    session.close()

    def _connect(self) -> PipelinedSession:
        session = PipelinedSession(self._address)
        try:
            self._tidy(session)
        except BaseException:
            session.close()
            raise
        return session

    def _tidy(self, session: PipelinedSession) -> None:
        session.send(
            "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions"
            " WHERE seen_at < now() - interval '1 day' FOR UPDATE SKIP LOCKED)"
        )
        if self._clock is None:
            # No worker could renew a lease while the server was down, so each gets time to.
            session.send(
                "WITH up AS (SELECT extract(epoch FROM pg_postmaster_start_time()) * 1000 AS since)"
                " UPDATE runs SET lease_expires_at = since + ? FROM up WHERE id IN (SELECT id"
                " FROM runs WHERE lease_expires_at < (SELECT CAST(since AS bigint) FROM up) + ?"
                " AND updated_at < (SELECT since FROM up) FOR NO KEY UPDATE SKIP LOCKED)",
                [milliseconds(self.policies.timeouts.lease_timeout)] * 2,
            )
        session.receive()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if explained := self._address.explain(error):
                raise explained from None
            raise


def _roll_back(session: PipelinedSession) -> None:
    session.send("ROLLBACK")
    session.receive()
