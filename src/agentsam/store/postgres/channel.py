"""LISTEN: one connection for each topic, however many listeners the process has."""

import contextlib
import select
import socket
import threading

import psycopg

from agentsam.store.database import Listener, Topic
from agentsam.store.postgres.address import Address

_RECONNECT_SECONDS = 0.25


def channel_name(topic: Topic) -> str:
    return f"agentsam_{topic}"


class Channel:
    def __init__(self, address: Address, topic: Topic) -> None:
        self._address = address
        self._topic = topic
        self._bells: set[Bell] = set()
        self._closing = Bell(set())
        threading.Thread(target=self._relay, name=f"agentsam-listen-{topic}", daemon=True).start()

    def listen(self) -> Listener:
        return Bell(self._bells)

    def close(self) -> None:
        self._closing.ring()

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
                # The first ring stands for whatever was missed while nobody listened.
                for bell in self._bells.copy():
                    bell.ring()
                if self._closing.fileno() in dict(poll.poll()):
                    return
                connection.pgconn.consume_input()
                while connection.pgconn.notifies():
                    pass


class Bell(Listener):
    """Its descriptor stays the same when the connection behind it is replaced."""

    def __init__(self, among: set["Bell"]) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._lock = threading.Lock()
        self._among = among
        among.add(self)

    def ring(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # it is ringing already, or closed
            self._writer.send(b"!")

    def fileno(self) -> int:
        return self._reader.fileno()

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(65_536)

    def close(self) -> None:
        self._among.discard(self)
        with self._lock:
            self._writer.close()
        self._reader.close()
