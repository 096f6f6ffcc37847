"""From a URL to a database."""

import re
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.contracts.policies import Policies
from agentsam.store.database import Database
from agentsam.store.sqlite.database import SqliteDatabase
from agentsam.system.clock import Clock, SystemClock
from agentsam.system.extras import require_extra

_SQLITE = "sqlite:///"


def connect(url: str, policies: Policies, clock: Clock | None = None) -> Database:
    if url.startswith(_SQLITE) and url != _SQLITE:
        path = Path(url.removeprefix(_SQLITE)).expanduser().absolute()
        return SqliteDatabase(path, clock or SystemClock(), policies)
    if url.startswith(("postgresql://", "postgres://")):
        require_extra("postgres", "psycopg", "PostgreSQL")
        from agentsam.store.postgres.database import PostgresDatabase

        return PostgresDatabase(url, clock, policies)
    # The rest of the URL may hold a password.
    start = re.split(r"[:=]", url)[0]
    raise invalid(f"A database URL starts with sqlite:///PATH or postgresql://, not {start}:...")
