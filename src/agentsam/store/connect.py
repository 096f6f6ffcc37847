"""From a URL to a database."""

from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.contracts.policies import Policies
from agentsam.store.database import Database
from agentsam.store.sqlite import SqliteDatabase
from agentsam.system.clock import Clock, SystemClock

_SQLITE = "sqlite:///"


def connect(url: str, policies: Policies, clock: Clock | None = None) -> Database:
    if url.startswith(_SQLITE) and url != _SQLITE:
        path = Path(url.removeprefix(_SQLITE)).expanduser().absolute()
        return SqliteDatabase(path, clock or SystemClock(), policies)
    # The rest of the URL may hold a password.
    raise invalid(f"A database URL looks like sqlite:///PATH, not {url.partition(':')[0]}:...")
