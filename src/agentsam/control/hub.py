"""One listener and one query stand behind all of a server's streams.

A stream holds a cursor and nothing else, and reads only when the hub has seen its journal grow. So
a slow reader costs no buffer, and an idle one costs the database nothing of its own.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentsam.control.following import Cursor, EventBatch, read_on
from agentsam.engine.app import App, host_of
from agentsam.store import tokens
from agentsam.store.database import Listener, Tx
from agentsam.store.reading import positions

_LOOK_ANYWAY_SECONDS = 2.0  # in case a wake-up was lost
_SILENCE_SECONDS = 15.0
_REST_SECONDS = 0.05  # a busy store is looked at no more often than this


class Followed(NamedTuple):
    run_id: str
    root_id: str | None = None
    """Set where the run's descendants are followed too."""


@dataclass(eq=False)
class Follower:
    subject: Followed | None
    """None follows the whole store."""
    token: str
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    dismissed: bool = False

    def __aiter__(self) -> "Follower":
        return self

    async def __anext__(self) -> bool:
        """True when there may be news, and False after a silence that a proxy could mind."""
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                await self.stirred.wait()
        except TimeoutError:
            return False
        if self.dismissed:
            raise StopAsyncIteration
        self.stirred.clear()
        return True

    def dismiss(self) -> None:
        self.dismissed = True
        self.stirred.set()


class Hub:
    def __init__(self, app: App) -> None:
        self._database = host_of(app).database
        self._followers: set[Follower] = set()
        self._seen: dict[Followed, tuple[int | None, int | None]] = {}
        self._reads: dict[tuple[Followed, Cursor], asyncio.Future[EventBatch]] = {}
        self._woken = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        with contextlib.closing(self._database.listen("journal")) as listener:
            loop.add_reader(listener, self._wake, listener)
            watching = asyncio.create_task(self._watch())
            try:
                yield
            finally:
                loop.remove_reader(listener)
                watching.cancel()

    @contextlib.contextmanager
    def follow(self, subject: Followed | None, token: str) -> Iterator[Follower]:
        follower = Follower(subject, token)
        follower.stirred.set()
        self._followers.add(follower)
        try:
            yield follower
        finally:
            self._followers.remove(follower)

    def dismiss_all(self) -> None:
        for follower in self._followers:
            follower.dismiss()

    async def read(self, subject: Followed, cursor: Cursor) -> EventBatch:
        """Streams that stand at the same place share one read."""
        key = subject, cursor
        if key not in self._reads:
            asked: tuple[Any, ...] = read_on, subject.run_id, subject.root_id is not None, cursor
            reads = self._reads
            reads[key] = asyncio.ensure_future(asyncio.to_thread(self._database.read, *asked))
            reads[key].add_done_callback(lambda _: reads.pop(key))
        return await asyncio.shield(self._reads[key])

    def _wake(self, listener: Listener) -> None:
        listener.drain()
        self._woken.set()

    async def _watch(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _LOOK_ANYWAY_SECONDS)
            was_woken = self._woken.is_set()
            self._woken.clear()
            if self._followers:
                try:
                    await self._look(was_woken)
                except Exception as error:  # the streams ride out an outage of the store
                    logging.getLogger("agentsam.server").warning("Streams are held up: %s", error)
                await asyncio.sleep(_REST_SECONDS)

    async def _look(self, was_woken: bool) -> None:
        subjects = {follower.subject for follower in self._followers if follower.subject}
        revoked, seen = await asyncio.to_thread(self._database.read, _survey, subjects)
        self._reads = {}  # a read that is under way may have begun before what was just seen
        for follower in self._followers:
            subject = follower.subject
            if follower.token in revoked:
                follower.dismiss()
            elif seen.get(subject) != self._seen.get(subject) if subject else was_woken:
                follower.stirred.set()
        self._seen = seen


def _survey(
    tx: Tx, subjects: set[Followed]
) -> tuple[set[str], dict[Followed, tuple[int | None, int | None]]]:
    own = positions.of_runs(tx, [subject.run_id for subject in subjects])
    below = positions.below_roots(tx, [subject.root_id for subject in subjects if subject.root_id])
    seen = {s: (own.get(s.run_id), below.get(s.root_id or "")) for s in subjects}
    return tokens.revoked(tx), seen
