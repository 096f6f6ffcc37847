"""Sends spans and metrics over OTLP/HTTP, from a thread, so that no commit waits for it."""

import atexit
import logging
import os
import threading
from collections import deque
from uuid import uuid4

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from agentsam.contracts.records import Event
from agentsam.engine.telemetry.meters import Meters
from agentsam.engine.telemetry.spans import spans_ended_by
from agentsam.store import runs
from agentsam.store.database import Database, Row, Tx
from agentsam.store.reading import tracing
from agentsam.store.reading.tracing import Stay
from agentsam.store.runs import RunRow

_EVENTS_AT_MOST = 100_000  # past this the oldest are dropped
_EVENTS_AT_ONCE = 200
_EVERY_SECONDS = 0.5
_LAST_FLUSH_SECONDS = 3.0
_log = logging.getLogger("agentsam.telemetry")


class Exporter:
    def __init__(self, database: Database, *, traces: bool, metrics: bool) -> None:
        self._database = database
        own = {"service.name": "agentsam", "service.instance.id": str(uuid4())}
        if _service_is_named():
            del own["service.name"]
        self._resource = Resource.create().merge(Resource(own))
        self._spans = BatchSpanProcessor(OTLPSpanExporter(), 20_000) if traces else None
        readers = [PeriodicExportingMetricReader(OTLPMetricExporter())] if metrics else []
        self._provider = MeterProvider(readers, self._resource, shutdown_on_exit=False)
        self.meters = Meters(self._provider.get_meter("agentsam"), database)
        self._events: deque[Row] = deque(maxlen=_EVENTS_AT_MOST)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="agentsam-telemetry", daemon=True)
        self._thread.start()
        database.observers += (self._committed,)
        atexit.register(self.close)

    def close(self) -> None:
        """A collector that is down delays an exit by a few seconds at most."""
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join(_LAST_FLUSH_SECONDS)

    def _committed(self, tx: Tx) -> None:
        self._events.extend(tx.appended)

    def _work(self) -> None:
        last = False
        while not last:
            last = self._closing.wait(_EVERY_SECONDS)
            while count := min(len(self._events), _EVENTS_AT_ONCE):
                try:
                    self._report([Event(*self._events.popleft()) for _ in range(count)])
                except Exception as error:
                    _log.warning("Dropped the telemetry of %d events: %s", count, error)
        if self._spans:
            self._spans.shutdown()  # type: ignore[no-untyped-call]
        self._provider.shutdown()

    def _report(self, events: list[Event]) -> None:
        for event, run, stay in self._database.read(_with_runs, events):
            self.meters.count(event, run, stay)
            if self._spans:
                for span in spans_ended_by(event, run, stay, self._resource):
                    self._spans.on_end(span)


def _service_is_named() -> bool:
    attributes = os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    return bool(os.environ.get("OTEL_SERVICE_NAME")) or "service.name=" in attributes


def _with_runs(tx: Tx, events: list[Event]) -> list[tuple[Event, RunRow, Stay | None]]:
    found = {run_id: runs.find(tx, run_id) for run_id in {event.run_id for event in events}}
    return [
        (event, run, tracing.stay_before(tx, run.id, event.seq) if event.status else None)
        for event in events
        if (run := found[event.run_id])
    ]
