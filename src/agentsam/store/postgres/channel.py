"""LISTEN: one connection for each topic, however many listeners the process has."""

import contextlib
import select
import threading

import psycopg

from agentsam.store.database import Listener, Topic
from agentsam.store.postgres.address import Address
from agentsam.store.wakeups import ThreadWakeup

_RECONNECT_SECONDS = 0.25


def channel_name(topic: Topic) -> str:
    return f"agentsam_{topic}"


class Channel:
    def __init__(self, address: Address, topic: Topic) -> None:
        self._address = address
        self._topic = topic
        self._wakeups: set[ThreadWakeup] = set()
        self._closing = ThreadWakeup(set())
        threading.Thread(target=self._relay, name=f"agentsam-listen-{topic}", daemon=True).start()

    def listen(self) -> Listener:
        return ThreadWakeup(self._wakeups)

    def close(self) -> None:
        self._closing.wake()

    def _relay(self) -> None:
        with contextlib.closing(self._closing):
            poll = select.poll()
            poll.register(self._closing, select.POLLIN)
            while True:
                with contextlib.suppress(psycopg.Error):  # readers and writers report an outage
                    self._relay_until_closed()
                if poll.poll(_RECONNECT_SECONDS * 1000):
                    return

    def _relay_until_closed(self) -> None:
        with contextlib.closing(self._address.connect()) as connection:
            connection.execute(f"LISTEN {channel_name(self._topic)}")
            poll = select.poll()
            poll.register(self._closing, select.POLLIN)
            poll.register(connection, select.POLLIN)
            while True:
                # The first wake-up stands for whatever was missed while nobody listened.
                for listener in self._wakeups.copy():
                    listener.wake()
                if self._closing.fileno() in dict(poll.poll()):
                    return
                connection.pgconn.consume_input()
                while connection.pgconn.notifies():
                    pass
