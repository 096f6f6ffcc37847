"""What stands behind an App in one process: its project, store and workflows."""

from __future__ import annotations

import contextlib
import os
import select
import threading
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from agentsam.contracts.errors import invalid
from agentsam.contracts.policies import QueuePolicy
from agentsam.contracts.values import Duration, milliseconds
from agentsam.engine.fleet import Fleet
from agentsam.engine.registry import Registry
from agentsam.engine.services import Services
from agentsam.engine.settings import load_policies
from agentsam.store import retention
from agentsam.store.database import Database
from agentsam.store.location import open_store
from agentsam.system.clock import Clock
from agentsam.system.project import Project

DEFAULT_CONCURRENCY = 64
GRACE_SECONDS = 10.0
_LOOK_ANYWAY_SECONDS = 0.5


class Host:
    def __init__(
        self,
        project: Project,
        url: str | None,
        queues: Mapping[str, QueuePolicy],
        clock: Clock | None,
    ) -> None:
        self.project = project
        self.registry = Registry()
        self._fleet: Fleet | None = None
        self._url = url or os.environ.get("AGENTSAM_DATABASE_URL")
        self._queues = queues
        self._clock = clock
        self._opened: Database | None = None
        self._opening = threading.Lock()

    @property
    def database(self) -> Database:
        """Opened at first use, so that importing a module of workflows touches nothing."""
        with self._opening:
            if self._opened is None:
                policies = load_policies(self.project, self._queues)
                database = open_store(self.project, self._url, policies, self._clock)
                self.services = Services(self.project, database)
                self._opened = database
            return self._opened

    @property
    def fleet(self) -> Fleet | None:
        """None for an App without agentsam's own workflows, which works in its project alone."""
        return self._fleet

    def join(self, fleet: Fleet) -> None:
        self._fleet = fleet

    @property
    def place(self) -> str:
        return f"{os.uname().nodename}:{self.project.root.as_uri().removeprefix('file://')}"

    def close(self) -> None:
        with self._opening:
            if self._opened:
                self.services.close()
                self._opened.close()
            self._opened = None

    def changes(self, timeout: Duration | None = None) -> Iterator[None]:
        """Yields at once, and then whenever any journal may have grown."""
        give_up = time.monotonic() + (1e9 if timeout is None else milliseconds(timeout) / 1000)
        yield
        with contextlib.closing(self.database.listen("journal")) as listener:
            poll = select.poll()
            poll.register(listener, select.POLLIN)
            yield
            while (left := give_up - time.monotonic()) > 0:
                poll.poll(min(left, _LOOK_ANYWAY_SECONDS) * 1000)
                listener.drain()
                yield

    def prune(self, older_than: Duration) -> Iterator[retention.Pruned]:
        while True:
            batch = self.database.write(retention.prune, milliseconds(older_than))
            yield batch
            if not batch.more:
                return


HOST: ContextVar[Host | None] = ContextVar("agentsam_host", default=None)


def current_host() -> Host:
    """The host whose worker is executing this workflow, step, check or cleanup."""
    host = HOST.get()
    if host is None:
        raise invalid("current_host() works only in code that a worker is executing.")
    return host
