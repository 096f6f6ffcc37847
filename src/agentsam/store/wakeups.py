"""A listener that another thread of this process wakes."""

import contextlib
import socket
import threading

from agentsam.store.database import Listener


class ThreadWakeup(Listener):
    """It is in the set `among` until it is closed."""

    def __init__(self, among: set["ThreadWakeup"]) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._lock = threading.Lock()
        self._among = among
        among.add(self)

    def wake(self) -> None:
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
