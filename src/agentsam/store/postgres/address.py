"""Where the server is, and what to say when it cannot be used. Nothing here shows a password."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agentsam.contracts.errors import AgentsamError, invalid

# With these, a server or a network that has gone silent is noticed within half a minute.
_UNLESS_IN_URL = {
    "fallback_application_name": "agentsam",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
_FAILURES = {
    "25006": ("store_read_only", "is read-only; connect to the primary"),
    "42501": ("store_read_only", "refuses this role; make it the owner of the database"),
    "53100": ("store_full", "has no room left on its disk; free some space and try again"),
    "XX001": ("store_corrupt", "is damaged; restore it from a backup"),
}


class Address:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its message quotes the URL
            given = None
        # An unescaped "@" or "/" moves the rest of a password into a part that errors would show.
        if given is None or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            raise invalid(
                "The database URL does not read as postgresql://USER:PASSWORD@HOST:PORT/DATABASE;"
                " percent-encode special characters in the password."
            )
        self._parameters: dict[str, Any] = _UNLESS_IN_URL | given | {"client_encoding": "UTF8"}
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"postgresql://{place}/{given.get('dbname', '')}"

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(autocommit=True, **self._parameters)

    def explain(self, error: psycopg.Error) -> AgentsamError | None:
        """None for an error that is the statement's fault and not the store's."""
        if error.sqlstate in _FAILURES:
            code, problem = _FAILURES[error.sqlstate]
            return AgentsamError(code, f"The store {self.name} {problem}.")
        return self.unavailable(error) if isinstance(error, psycopg.OperationalError) else None

    def unavailable(self, error: psycopg.Error) -> AgentsamError:
        reason = str(error).strip().partition("\n")[0].rpartition("failed: ")[2].rstrip(".")
        return AgentsamError(
            "store_unavailable", f"The store {self.name} cannot be used: {reason}."
        )


def is_outage(error: psycopg.Error) -> bool:
    """The connection is gone, for a reason that may pass."""
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "57P", "25P03"))
