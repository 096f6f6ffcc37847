"""The SQLite store on one connection in memory, for playing many seeds.

A simulation has one thread, so its processes can share that. Opening files, compiling statements
and sending datagrams would otherwise take a third of its time.
"""

import copy
import functools
from pathlib import Path

from agentsam.contracts.policies import Policies
from agentsam.store.sqlite.database import SqliteDatabase, _SqliteTx
from agentsam.store.wakeups import ThreadWakeup


class _Wakeups:
    def __init__(self):
        self._listeners = {"work": set(), "journal": set()}

    def listen(self, topic):
        return ThreadWakeup(self._listeners[topic])

    def wake(self, topics):
        for topic in topics:
            for listener in self._listeners[topic]:
                listener.wake()


class MemoryStore(SqliteDatabase):
    def __init__(self):
        super().__init__(Path(":memory:"), None, Policies())
        self._wakeups.close()
        self._wakeups = _Wakeups()

    def opened(self, project, url, policies, clock):
        """Stands for `open_store`."""
        opened = copy.copy(self)
        opened.policies, opened.clock = policies, clock
        return opened

    def read(self, query, *arguments):
        return query(_SqliteTx(self._writer, self.clock.now_ms(), self.policies), *arguments)

    def close(self):
        pass


_shared = functools.cache(MemoryStore)


def emptied():
    connection = _shared()._writer
    tables = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
    for (table,) in tables:
        connection.execute(f"DELETE FROM {table}")
    return _shared()
