"""Between the store and a transport: one thread empties the outbox, and one a worker receives.

A message only makes a worker look at the store, which decides what it gets. Workers also look by
themselves every second, so no failure here stops or changes a run; it is logged and tried again.
"""

import atexit
import contextlib
import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from agentsam.contracts.values import to_json
from agentsam.engine.transports.transport import BATCH, Delivery, Message, Transport
from agentsam.store.database import Database, Listener, Tx
from agentsam.store.queueing import outbox
from agentsam.store.queueing.outbox import Notice
from agentsam.store.wakeups import ThreadWakeup

RETRY_SECONDS = 1.0
DEAD_LETTERS_EVERY_SECONDS = 60.0
_LEFTOVERS_EVERY_SECONDS = 5.0
_TIME_TO_CLAIM_SECONDS = 0.25
_LAST_FLUSH_SECONDS = 3.0
_log = logging.getLogger("agentsam.transport")


class Broker:
    def __init__(self, database: Database, new_transport: Callable[[], Transport]) -> None:
        self._database = database
        self._new_transport = new_transport
        self._transport = new_transport()
        self._wakeups: set[ThreadWakeup] = set()
        self._posted = threading.Event()
        self._closing = False
        self._sender = threading.Thread(target=self._send, name="agentsam-outbox", daemon=True)
        self._sender.start()
        database.observers += (self._committed,)
        atexit.register(self.close)

    def listen(self, has_room: Callable[[], bool]) -> Listener:
        """For a worker. While it has no room, messages are left to the others."""
        self._posted.set()
        return _Receiver(self._database, self._new_transport(), has_room, self._wakeups)

    def close(self) -> None:
        """What cannot be sent now stays in the outbox, for any worker to send."""
        atexit.unregister(self.close)
        self._closing = True
        self._posted.set()
        self._sender.join(_LAST_FLUSH_SECONDS)

    def _committed(self, tx: Tx) -> None:
        if tx.posted:
            self._posted.set()
        if "work" in tx.topics:
            for listener in self._wakeups.copy():
                listener.wake()

    def _send(self) -> None:
        failures = _Failures(self._transport, "send to")
        with contextlib.closing(self._transport):
            while True:
                self._posted.wait(RETRY_SECONDS if failures.lasting else _LEFTOVERS_EVERY_SECONDS)
                self._posted.clear()
                last = self._closing
                with failures.survived():
                    while self._send_batch():
                        pass
                if last:
                    return
                if failures.lasting and not self._closing:
                    time.sleep(RETRY_SECONDS / 4)  # or each commit would make another attempt

    def _send_batch(self) -> bool:
        if not self._database.read(outbox.has_unsent):
            return False
        taken = self._database.write(outbox.take, BATCH)
        try:
            if taken:
                self._transport.publish(
                    [Message(to_json(one.notice._asdict()), one.delay_ms) for one in taken]
                )
        except Exception:
            self._database.write(outbox.give_back, taken)
            raise
        self._database.write(outbox.remove, taken)
        return len(taken) == BATCH


class _Receiver(ThreadWakeup):
    def __init__(
        self,
        database: Database,
        transport: Transport,
        has_room: Callable[[], bool],
        among: set[ThreadWakeup],
    ) -> None:
        super().__init__(among)
        self._database = database
        self._transport = transport
        self._has_room = has_room
        self._closing = threading.Event()
        self._unsettled: list[tuple[float, list[Delivery]]] = []
        self._dead_letters_at = 0.0
        self._thread = threading.Thread(target=self._receive, name="agentsam-inbox", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_LAST_FLUSH_SECONDS)
        super().close()

    def _receive(self) -> None:
        failures = _Failures(self._transport, "receive from")
        with contextlib.closing(self._transport):
            while not self._closing.wait(RETRY_SECONDS if failures.lasting else 0):
                with failures.survived():
                    self._pull()
                    self._settle(time.monotonic() - _TIME_TO_CLAIM_SECONDS)
                    self._revive_dead_letters()
                if failures.lasting:
                    self._unsettled.clear()  # they come again
            with failures.survived():
                self._settle(time.monotonic())

    def _pull(self) -> None:
        if not self._has_room():
            self._closing.wait(0.05)
        elif deliveries := self._transport.pull():
            self._unsettled.append((time.monotonic(), deliveries))
            self.wake()

    def _settle(self, pulled_before: float) -> None:
        """A message goes back for as long as its run is due, so that some other worker gets it."""
        while self._unsettled and self._unsettled[0][0] <= pulled_before:
            _, deliveries = self._unsettled.pop(0)
            notices = [_notice(delivery.body) for delivery in deliveries]
            still_due = self._database.write(outbox.review, _readable(notices))
            done, again = [], []
            for delivery, notice in zip(deliveries, notices, strict=True):
                if notice in still_due:
                    again.append((delivery, 2 ** min(delivery.attempts - 1, 6)))
                else:
                    done.append(delivery)
            self._transport.settle(done, again)

    def _revive_dead_letters(self) -> None:
        if time.monotonic() < self._dead_letters_at:
            return
        bodies = self._transport.take_dead_letters()
        if len(bodies) < BATCH:
            self._dead_letters_at = time.monotonic() + DEAD_LETTERS_EVERY_SECONDS
        if bodies:
            _log.warning("The broker gave up on %d messages; no run is affected.", len(bodies))
            self._database.write(outbox.post_again, _readable(map(_notice, bodies)))


def _notice(body: str) -> Notice | None:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"run_id": str(run_id), "due_at": int(due_at)}:
                if run_id.isprintable() and 0 <= due_at < 2**63:
                    return Notice(run_id, due_at)
    _log.warning("Dropped a message that is not agentsam's: %.80r", body)
    return None


def _readable(notices: Iterable[Notice | None]) -> list[Notice]:
    return [notice for notice in notices if notice]


class _Failures:
    """Logs the start and the end of an outage, and not each attempt."""

    def __init__(self, transport: Transport, doing: str) -> None:
        self.lasting = False
        self._transport = transport
        self._doing = doing

    @contextlib.contextmanager
    def survived(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._transport.close()
            if not self.lasting:
                reason = str(error) or type(error).__name__
                _log.warning("Cannot %s the broker; runs go on without it. %s", self._doing, reason)
            self.lasting = True
        else:
            if self.lasting:
                _log.info("Can %s the broker again.", self._doing)
            self.lasting = False
