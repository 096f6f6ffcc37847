"""The `[transport]` section of agentsam.toml."""

import os
import re
from dataclasses import dataclass
from typing import Literal

from agentsam.contracts.errors import invalid
from agentsam.engine.transports.transport import Transport
from agentsam.system.extras import require_extra

_NEEDS = {"nats": ("url",), "cloudflare": ("account_id", "queue_id")}


@dataclass(frozen=True)
class TransportSettings:
    kind: Literal["nats", "cloudflare"]
    url: str | None = None
    stream: str = "agentsam"
    account_id: str | None = None
    queue_id: str | None = None
    dead_letter_queue_id: str | None = None

    def __post_init__(self) -> None:
        if missing := [key for key in _NEEDS[self.kind] if not getattr(self, key)]:
            raise ValueError(f"kind {self.kind!r} needs {' and '.join(missing)}")
        for key in ("stream", "account_id", "queue_id", "dead_letter_queue_id"):
            if (name := getattr(self, key)) is not None and not re.fullmatch(r"[\w-]+", name, re.A):
                raise ValueError(f"{key} may hold only letters, digits, '_' and '-'")

    def transport(self) -> Transport:
        if self.kind == "nats":
            require_extra("nats", "nats", "The transport nats")
            from agentsam.engine.transports.jetstream import JetStream

            return JetStream(self.url or "", self.stream, os.environ.get("NATS_TOKEN"))
        from agentsam.engine.transports.cloudflare import API, CloudflareQueue

        if not (token := os.environ.get("CLOUDFLARE_API_TOKEN", "").strip()):
            raise invalid("The transport cloudflare needs CLOUDFLARE_API_TOKEN, which is not set.")
        queues = f"{(self.url or API).rstrip('/')}/accounts/{self.account_id}/queues"
        return CloudflareQueue(queues, token, self.queue_id or "", self.dead_letter_queue_id)
