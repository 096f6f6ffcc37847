"""Cloudflare Queues, through its HTTP API for publishing and for pull consumers."""

import math
import time
from collections.abc import Sequence
from typing import Any

import httpx

from agentsam.contracts.errors import AgentsamError
from agentsam.engine.transports.transport import BATCH, Delivery, Message, Transport

API = "https://api.cloudflare.com/client/v4"
MAX_DELAY_SECONDS = 12 * 3600
PAUSE_SECONDS = 1.0  # a pull does not wait for messages, and an empty one is billed
_LEASE_MS = 30_000


class CloudflareQueue(Transport):
    def __init__(self, queues_url: str, token: str, queue: str, dead_letters: str | None) -> None:
        self._url = queues_url
        self._token = token
        self._queue = queue
        self._dead_letters = dead_letters
        self._client: httpx.Client | None = None

    def publish(self, messages: Sequence[Message]) -> None:
        batch = [
            {
                "body": body,
                "content_type": "text",  # a JSON body would be pulled as base64
                "delay_seconds": min(math.ceil(delay_ms / 1000), MAX_DELAY_SECONDS),
            }
            for body, delay_ms in messages
        ]
        self._post(self._queue, "batch", messages=batch)

    def pull(self) -> list[Delivery]:
        deliveries = self._pull(self._queue)
        if not deliveries:
            time.sleep(PAUSE_SECONDS)
        return deliveries

    def settle(self, done: Sequence[Delivery], again: Sequence[tuple[Delivery, int]]) -> None:
        retries = [{"lease_id": one.receipt, "delay_seconds": delay} for one, delay in again]
        self._post(self._queue, "ack", acks=_leases(done), retries=retries)

    def take_dead_letters(self) -> list[str]:
        if not self._dead_letters or not (dead := self._pull(self._dead_letters)):
            return []
        self._post(self._dead_letters, "ack", acks=_leases(dead), retries=[])
        return [delivery.body for delivery in dead]

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _pull(self, queue: str) -> list[Delivery]:
        pulled = self._post(queue, "pull", batch_size=BATCH, visibility_timeout_ms=_LEASE_MS)
        return [
            Delivery(message["body"], int(message["attempts"]), message["lease_id"])
            for message in (pulled or {}).get("messages") or ()
        ]

    def _post(self, queue: str, action: str, **body: Any) -> Any:
        if self._client is None:
            self._client = httpx.Client(headers={"Authorization": f"Bearer {self._token}"})
        response = self._client.post(f"{self._url}/{queue}/messages/{action}", json=body)
        if not response.is_success or not response.json()["success"]:
            answer = f"Cloudflare answered {response.status_code}: {response.text[:300]}"
            raise AgentsamError("transport_unreachable", answer)
        return response.json().get("result")


def _leases(deliveries: Sequence[Delivery]) -> list[dict[str, str]]:
    return [{"lease_id": delivery.receipt} for delivery in deliveries]
