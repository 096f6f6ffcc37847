"""The metrics. Counters hold what this process committed; gauges show the whole store."""

from collections.abc import Callable
from typing import Any

from opentelemetry.metrics import CallbackOptions, Meter, Observation

from agentsam.contracts.records import Event
from agentsam.contracts.states import TERMINAL
from agentsam.engine.telemetry.spans import is_step_end
from agentsam.store.database import Database
from agentsam.store.queueing import workers
from agentsam.store.reading import overview
from agentsam.store.reading.tracing import Stay
from agentsam.store.runs import RunRow

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800, 7200, 86_400)
_COUNTED = {
    "run.created": "runs.created",
    "run.woken": "wakeups",
    "run.dead_lettered": "dead_letters",
    "timeout.lease_timeout": "leases.lost",
    "poll.checked": "poller.checks",
}
_USED = {
    "modelCalls": "model.calls",
    "toolCalls": "tool.calls",
    "embeddingCalls": "embedding.calls",
    "inputTokens": "tokens.input",
    "outputTokens": "tokens.output",
    "costUsd": "cost.usd",
}


class Meters:
    def __init__(self, meter: Meter, database: Database) -> None:
        self._meter = meter
        self._database = database
        self._watching = False
        self._counters = {
            name: meter.create_counter(f"agentsam.{name}")
            for name in (*_COUNTED.values(), *_USED.values(), "runs.ended")
        }
        self._durations = {
            name: meter.create_histogram(
                f"agentsam.{name}.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
            )
            for name in ("run", "state", "step")
        }

    def count(self, event: Event, run: RunRow, stay: Stay | None) -> None:
        about = {"workflow": run.workflow, "queue": run.queue, "kind": run.kind}
        if event.type in _COUNTED:
            self._counters[_COUNTED[event.type]].add(1, about)
        if stay:
            self._time("state", event.created_at - stay.since, about | {"state": stay.status})
        if event.status in TERMINAL:
            ended = about | {"status": str(event.status)}
            self._counters["runs.ended"].add(1, ended)
            self._time("run", event.created_at - run.created_at, ended)
        if is_step_end(event):
            outcome = event.type.removeprefix("step.")
            self._time("step", event.data["durationMs"], about | {"outcome": outcome})
            for key, amount in event.data.get("usage", {}).items():
                if key in _USED and amount and amount > 0:
                    self._counters[_USED[key]].add(amount, about)

    def _time(self, name: str, milliseconds: int, attributes: dict[str, str]) -> None:
        self._durations[name].record(max(0, milliseconds) / 1000, attributes)

    def watch_store(self) -> None:
        """For workers only, since a command that exits at once should not pay for the queries."""
        if self._watching:
            return
        self._watching = True
        self._gauge("queue.runs", "", self._runs)
        self._gauge("queue.oldest", "s", self._oldest)
        self._gauge("workers", "", lambda: [Observation(len(self._database.read(workers.alive)))])

    def _gauge(self, name: str, unit: str, observe: Callable[[], list[Observation]]) -> None:
        def callback(_: CallbackOptions) -> list[Observation]:
            return observe()

        self._meter.create_observable_gauge(f"agentsam.{name}", [callback], unit)

    def _queues(self) -> list[dict[str, Any]]:
        return self._database.read(overview.queues)

    def _runs(self) -> list[Observation]:
        return [
            Observation(queue[state], {"queue": queue["name"], "state": state})
            for queue in self._queues()
            for state in ("queued", "running", "waiting", "deadLetters")
        ]

    def _oldest(self) -> list[Observation]:
        return [
            Observation((queue["oldestQueuedMs"] or 0) / 1000, {"queue": queue["name"]})
            for queue in self._queues()
        ]
