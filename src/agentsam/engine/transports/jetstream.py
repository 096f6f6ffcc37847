"""NATS JetStream: a work-queue stream with one durable consumer, which all workers share."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Sequence
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import ConsumerConfig, RetentionPolicy
from nats.js.errors import NotFoundError

from agentsam.engine.transports.transport import BATCH, Delivery, Message, Transport

WAIT_SECONDS = 1.0
_NOT_BEFORE = "Agentsam-Not-Before"  # JetStream delays only redeliveries, so the consumer holds it
_CONSUMER = "workers"


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        """Without a thread pool, which is gone when a command sends its last messages at exit."""
        return socket.getaddrinfo(host, port, **options)


class JetStream(Transport):
    def __init__(self, url: str, stream: str, token: str | None) -> None:
        self._url = url
        self._stream = stream
        self._subject = f"{stream}.due"
        self._token = token
        self._runner = asyncio.Runner(loop_factory=_Loop)
        self._client = Client()
        self._subscription: JetStreamContext.PullSubscription | None = None

    def publish(self, messages: Sequence[Message]) -> None:
        self._runner.run(self._publish(messages))

    def pull(self) -> list[Delivery]:
        return self._runner.run(self._pull())

    def settle(self, done: Sequence[Delivery], again: Sequence[tuple[Delivery, int]]) -> None:
        self._runner.run(self._settle(done, again))

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the connection may be broken or half made
            self._runner.run(self._disconnect())
        self._runner.close()
        self._runner = asyncio.Runner(loop_factory=_Loop)
        self._client, self._subscription = Client(), None

    async def _disconnect(self) -> None:
        await asyncio.wait_for(self._client.close(), 1)

    async def _connected(self) -> JetStreamContext:
        if self._client.is_connected:
            return self._client.jetstream()
        self._client, self._subscription = Client(), None
        await self._client.connect(
            [url.strip() for url in self._url.split(",")],
            token=self._token,
            error_cb=_ignore,
            # The caller tries again. Left alone, even a first connection is tried for minutes.
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
        )
        context = self._client.jetstream()
        try:
            await context.stream_info(self._stream)  # one that exists keeps its settings
        except NotFoundError:
            await context.add_stream(
                name=self._stream, subjects=[self._subject], retention=RetentionPolicy.WORK_QUEUE
            )
        return context

    async def _publish(self, messages: Sequence[Message]) -> None:
        context = await self._connected()
        sent = [
            context.publish(
                self._subject,
                body.encode(),
                headers={_NOT_BEFORE: str(time.time() + delay_ms / 1000)} if delay_ms else None,
            )
            for body, delay_ms in messages
        ]
        await asyncio.gather(*sent)

    async def _pull(self) -> list[Delivery]:
        context = await self._connected()
        if self._subscription is None:
            # Held messages count as pending, so that number has no limit.
            config = ConsumerConfig(ack_wait=30, max_ack_pending=-1)
            self._subscription = await context.pull_subscribe(
                self._subject, _CONSUMER, self._stream, config
            )
        try:
            fetched = await self._subscription.fetch(1, WAIT_SECONDS)
        except TimeoutError:
            return []
        # One is waited for, since a request for many would wait until it had them all.
        if waiting := min(fetched[0].metadata.num_pending, BATCH - 1):
            with contextlib.suppress(TimeoutError):
                fetched += await self._subscription.fetch(waiting, 0.05)
        return [
            Delivery(message.data.decode(errors="replace"), message.metadata.num_delivered, message)
            for message in fetched
            if not await _held(message)
        ]

    async def _settle(
        self, done: Sequence[Delivery], again: Sequence[tuple[Delivery, int]]
    ) -> None:
        for delivery in done:
            await delivery.receipt.ack()
        for delivery, seconds in again:
            await delivery.receipt.nak(seconds)
        await self._client.flush()


async def _held(message: Msg) -> bool:
    early = float((message.headers or {}).get(_NOT_BEFORE, 0)) - time.time()
    if early > 0:
        await message.nak(early)
    return early > 0


async def _ignore(error: Exception) -> None:
    """The call that fails raises it too."""
