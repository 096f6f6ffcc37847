"""What the function of a step can know and do."""

import asyncio
import json
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from hashlib import sha256
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.limits import MAX_ARTIFACT_BYTES
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import check_name
from agentsam.engine.codec import encode
from agentsam.store.journal import Attachment, JournalEntry
from agentsam.store.runs import RunRow
from agentsam.store.steps import StepAttempt


def make_entry(type: str, label: str, data: dict[str, Any] | None) -> JournalEntry:
    check_name(type, "An event type")
    if type.startswith(("run.", "timeout.")):
        raise invalid(f"The event type {type!r} is the engine's own.")
    return JournalEntry(type, str(label), data and json.loads(encode(data, f"The event {type}")))


class StepContext:
    def __init__(
        self, run: RunRow, attempt: StepAttempt, send: Callable[[str, JournalEntry], None]
    ) -> None:
        self.run_id = run.id
        self.name = attempt.name
        self.attempt = attempt.failures + 1
        self._origin_id = run.origin_id
        self._attempt = attempt
        self._send = send
        self._timer: tuple[asyncio.Timeout, float] | None = None

    @property
    def cancelled(self) -> threading.Event:
        """Set on a timeout or cancellation. A plain function cannot be stopped; it should look."""
        # Made at first use, which may be on two threads at once.
        event: threading.Event = vars(self).setdefault("_cancelled", threading.Event())
        return event

    @property
    def idempotency_key(self) -> str:
        """The same for every execution of this step, after a crash or a retry."""
        return sha256(f"{self._origin_id}\0{self.name}".encode()).hexdigest()[:32]

    def restart_timeout(self) -> None:
        """Give an async function its whole timeout again, so that only silence ends it."""
        if self._timer and not self._timer[0].expired():
            timer, seconds = self._timer
            timer.reschedule(asyncio.get_running_loop().time() + seconds)

    def report_usage(self, usage: Usage) -> None:
        """Add to what the step reserved. Its cost replaces the reserved estimate."""
        if self._attempt.used is None:
            estimate = self._attempt.reserve.cost_usd if self._attempt.reserve else 0
            usage = replace(usage, cost_usd=usage.cost_usd - estimate)
        self._attempt.used = (self._attempt.used or Usage()) + usage

    def record(self, type: str, label: str = "", data: dict[str, Any] | None = None) -> None:
        """Journal an event in the transaction that records the step, so exactly once."""
        self._attempt.entries.append(make_entry(type, label, data))

    def emit(self, type: str, label: str = "", data: dict[str, Any] | None = None) -> None:
        """Journal an event now, for watchers. After a crash it may be journalled again."""
        self._send(self.name, make_entry(type, label, data))

    def progress(self, current: float, total: float, label: str = "") -> None:
        points = {"current": current, "total": total, "basis": "provider"}
        self.emit("step.progress", label, {"progress": points})

    def attach(self, name: str, content: bytes | str, media_type: str = "text/plain") -> None:
        """Keep an artifact with the step's result, or by itself if the run is cancelled."""
        data = content.encode(errors="replace") if isinstance(content, str) else content
        if len(data) > MAX_ARTIFACT_BYTES:
            raise AgentsamError(
                "payload_too_large",
                f"{name!r} is {len(data):,} bytes; an artifact's limit is {MAX_ARTIFACT_BYTES:,}.",
            )
        self._attempt.attachments.append(
            Attachment(check_name(name, "An artifact's name"), data, media_type)
        )

    def attached(self, name: str) -> bytes:
        """What this attempt has attached under that name."""
        return next(item.content for item in self._attempt.attachments if item.name == name)


CURRENT: ContextVar[StepContext | None] = ContextVar("agentsam_step", default=None)


def current_step() -> StepContext:
    context = CURRENT.get()
    if context is None:
        raise invalid("current_step() works only inside the function of a step.")
    return context
