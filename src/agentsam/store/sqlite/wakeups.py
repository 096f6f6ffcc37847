"""Wakes the other processes that use one SQLite file, by an empty datagram on loopback.

A listener leaves an empty file named TOPIC-PID-PORT beside the database. A wake-up is only a hint:
listeners also look by themselves now and then, so every failure here is ignored.
"""

import contextlib
import os
import socket
from collections.abc import Set
from pathlib import Path

from agentsam.store.database import Listener, Topic

_LOOPBACK = "127.0.0.1"


def _datagram_socket() -> socket.socket:
    created = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    created.setblocking(False)
    return created


class ProcessWakeups:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sender = _datagram_socket()

    def wake(self, topics: Set[Topic]) -> None:
        if not topics:
            return
        with contextlib.suppress(OSError):
            for entry in os.listdir(self._folder):
                if entry.partition("-")[0] in topics:
                    self._ring_one(entry)

    def _ring_one(self, entry: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            _, pid, port = entry.split("-")
            try:
                os.kill(int(pid), 0)
            except ProcessLookupError:  # its port may be someone else's by now
                os.unlink(self._folder / entry)
            else:
                self._sender.sendto(b"", (_LOOPBACK, int(port)))

    def listen(self, topic: Topic) -> Listener:
        return _DatagramListener(self._folder, topic)

    def close(self) -> None:
        self._sender.close()


class _DatagramListener(Listener):
    def __init__(self, folder: Path, topic: Topic) -> None:
        self._socket = _datagram_socket()
        with contextlib.suppress(OSError):
            self._socket.bind((_LOOPBACK, 0))
        self._entry = folder / f"{topic}-{os.getpid()}-{self._socket.getsockname()[1]}"
        with contextlib.suppress(OSError):
            folder.mkdir(exist_ok=True)
            self._entry.touch()

    def fileno(self) -> int:
        return self._socket.fileno()

    def drain(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._socket.recv(1)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._entry.unlink()
        self._socket.close()
