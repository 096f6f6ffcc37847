"""Databases that exist for one review."""

import contextlib
import os
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import apsw

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.system.extras import require_extra

STATEMENT_SECONDS = 60
_MAX_PAGES = 262_144  # a gigabyte
_SQLITE_COLUMNS = (
    "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c"
    " WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%'"
)
_POSTGRES_COLUMNS = (
    "SELECT table_name, column_name FROM information_schema.columns"
    " JOIN information_schema.tables USING (table_schema, table_name)"
    " WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('pg_catalog', 'information_schema')"
)


class Refused(Exception):
    """The database would not run a statement."""


@dataclass(frozen=True)
class Scratch:
    name: str
    run: Callable[[str], list[tuple[str, ...]]]
    _columns: str

    def schema(self) -> dict[str, set[str]]:
        tables: dict[str, set[str]] = {}
        for table, column in self.run(self._columns):
            tables.setdefault(table.lower(), set()).add(column.lower())
        return tables


@contextlib.contextmanager
def sqlite() -> Iterator[Scratch]:
    """In memory. It can attach no file, so a migration reaches nothing else."""
    connection, deadline = apsw.Connection(":memory:"), [0.0]
    connection.pragma("max_page_count", _MAX_PAGES)

    def authorise(action: int, name: str | None, *_: str | None) -> int:
        is_file = action == apsw.SQLITE_ATTACH and name != ""  # VACUUM attaches a nameless one
        is_global = action == apsw.SQLITE_PRAGMA and (name or "").lower().endswith(
            ("_directory", "heap_limit", "max_page_count")
        )
        return apsw.SQLITE_DENY if is_file or is_global else apsw.SQLITE_OK

    def run(statement: str) -> list[tuple[str, ...]]:
        deadline[0] = time.monotonic() + STATEMENT_SECONDS
        try:
            return [tuple(map(str, row)) for row in connection.execute(statement)]
        except (apsw.Error, ValueError) as error:
            raise Refused(str(error)) from None

    connection.authorizer = authorise
    connection.set_progress_handler(lambda: time.monotonic() > deadline[0], 10_000)
    with contextlib.closing(connection):
        yield Scratch("SQLite", run, _SQLITE_COLUMNS)


@contextlib.contextmanager
def postgres(variable: str) -> Iterator[Scratch]:
    require_extra("postgres", "psycopg", "A scratch database on PostgreSQL")
    import psycopg

    if not (url := os.environ.get(variable)):
        raise invalid("The input `server` must name a variable that holds a PostgreSQL URL.")
    name = f"agentsam_scratch_{uuid.uuid4().hex}"
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(psycopg.connect(url, autocommit=True, connect_timeout=10))
            server.execute(f"CREATE DATABASE {name} TEMPLATE template0".encode())
            stack.callback(server.execute, f"DROP DATABASE {name} WITH (FORCE)".encode())
            connection = psycopg.connect(url, dbname=name, autocommit=True)
        except psycopg.Error as error:
            reason = type(error).__name__ if "://" in str(error) else " ".join(str(error).split())
            raise AgentsamError(
                "blocked", f"No scratch database at ${variable}: {reason}"
            ) from None
        stack.callback(connection.close)
        connection.execute(f"SET statement_timeout = '{STATEMENT_SECONDS}s'".encode())

        def run(statement: str) -> list[tuple[str, ...]]:
            try:
                cursor = connection.execute(statement.encode())
                return cursor.fetchall() if cursor.description else []
            except psycopg.Error as error:
                raise Refused(str(error).partition("\n")[0]) from None

        yield Scratch("PostgreSQL", run, _POSTGRES_COLUMNS)
