"""One connection in pipeline mode: statements are queued, and sent together when one is needed.

A transition is a dozen small statements. Through psycopg's cursors each costs a round trip and
more client time than the server spends on it, so this uses psycopg's wrapper of libpq directly.
"""

import itertools
import re
import select
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import IntLoader

from agentsam.store.database import Row
from agentsam.store.postgres.address import Address

STALLED_MS = 5000
"""How long a frozen process keeps its locks before the server ends its transaction."""
_SETTINGS = """
SET search_path = agentsam;
SET idle_in_transaction_session_timeout = {stalled};
SET tcp_user_timeout = '30s';
SET client_min_messages = error;
SET default_transaction_isolation = 'read committed';
SET lock_timeout = 0;
SET jit = off;
-- Queues fill and empty faster than statistics follow, so each statement keeps to its index.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
"""
_QUEUED_AT_MOST = 500
_PREPARED_AT_MOST = 300
_PLACEHOLDER = re.compile(r"'[^']*'|(\?)")
_BINARY = 1


class PipelinedSession:
    """After any error it can only be closed, which also undoes its transaction."""

    def __init__(self, address: Address) -> None:
        self.id = uuid4().hex
        self.commits = 0
        self._connection = address.connect()
        self._connection.adapters.register_loader("numeric", IntLoader)  # what sum() returns
        self._connection.execute(_SETTINGS.format(stalled=STALLED_MS).encode())
        self._pq = self._connection.pgconn
        self._pq.enter_pipeline_mode()
        self._decoder = Transformer(self._connection)
        self._prepared: dict[str, bytes] = {}
        self._answers: list[list[Row]] = []
        self._sent = 0
        self._poll = select.poll()
        self._poll.register(self._pq.socket, select.POLLIN)

    @property
    def is_reusable(self) -> bool:
        """No error, no answer outstanding, no transaction, and not too many plans in memory."""
        is_idle = not self._sent and self._pq.transaction_status == TransactionStatus.IDLE
        return is_idle and len(self._prepared) < _PREPARED_AT_MOST

    def send(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Returns the place that the statement's answer will have."""
        name = self._prepared.get(sql) or self._prepare(sql)
        values = [_encode(value) for value in parameters]
        formats = [_BINARY if type(value) is bytes else 0 for value in parameters]
        self._sent += 1
        self._pq.send_query_prepared(name, values, formats)
        if self._sent - len(self._answers) >= _QUEUED_AT_MOST:
            self._collect()
        return self._sent - 1

    def receive(self) -> list[list[Row]]:
        """Wait for all that was sent, and return the rows of each statement."""
        self._collect()
        answers, self._answers, self._sent = self._answers, [], 0
        return answers

    def close(self) -> None:
        self._connection.close()

    def _prepare(self, sql: str) -> bytes:
        numbers = itertools.count(1)
        numbered = _PLACEHOLDER.sub(
            lambda found: f"${next(numbers)}" if found[1] else found[0], sql
        )
        name = self._prepared[sql] = b"s%d" % len(self._prepared)
        self._sent += 1
        self._pq.send_prepare(name, numbered.encode())
        return name

    def _collect(self) -> None:
        pq = self._pq
        pq.pipeline_sync()
        while pq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        while True:
            while pq.is_busy():
                self._wait(select.POLLIN)
            result = pq.get_result()
            if result is None:
                if self._connection.closed:
                    raise psycopg.OperationalError("the server closed the connection")
            elif (status := result.status) == ExecStatus.PIPELINE_SYNC:
                return
            elif status == ExecStatus.FATAL_ERROR:
                raise _error(result)
            else:
                self._answers.append(self._decode(result) if result.ntuples else [])

    def _wait(self, events: int) -> None:
        self._poll.modify(self._pq.socket, events)
        self._poll.poll()
        self._pq.consume_input()

    def _decode(self, result: PGresult) -> list[Row]:
        self._decoder.set_pgresult(result)
        return self._decoder.load_rows(0, result.ntuples, tuple)


def _encode(value: Any) -> bytes | None:
    if isinstance(value, str):
        # libpq would cut the text short at a NUL, and so find some other row.
        return value.replace("\0", "\ufffd").encode()
    if value is None or type(value) is bytes:
        return value
    return b"%d" % value if isinstance(value, int) else repr(value).encode()


def _error(result: PGresult) -> psycopg.Error:
    state = result.error_field(DiagnosticField.SQLSTATE)
    message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    try:
        kind = psycopg.errors.lookup((state or b"").decode())
    except KeyError:
        kind = psycopg.OperationalError
    return kind(message.decode(errors="replace"))
