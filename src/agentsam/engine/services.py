"""What a process adds to an open store when asked to: logs, telemetry and a broker."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from agentsam.contracts.errors import invalid
from agentsam.engine.telemetry.logs import log_events, log_to_standard_error
from agentsam.store.database import Database, Listener
from agentsam.system.extras import require_extra
from agentsam.system.project import Project

if TYPE_CHECKING:
    from agentsam.engine.telemetry.exporter import Exporter
    from agentsam.engine.transports.broker import Broker


class Services:
    def __init__(self, project: Project, database: Database) -> None:
        self._database = database
        log_to_standard_error()
        database.observers += (log_events,)
        self._broker = _broker(project, database)
        self._exporter = _exporter(database)

    def listen_for_work(self, has_room: Callable[[], bool], *, foreground: bool) -> Listener:
        """A foreground command works one tree, so it leaves the broker's messages to workers."""
        if self._exporter and not foreground:
            self._exporter.meters.watch_store()
        if self._broker and not foreground:
            return self._broker.listen(has_room)
        return self._database.listen("work")

    def close(self) -> None:
        for attached in (self._broker, self._exporter):
            if attached:
                attached.close()


def _broker(project: Project, database: Database) -> Broker | None:
    if not database.policies.outbox:
        return None
    from agentsam.engine.transports.broker import Broker
    from agentsam.engine.transports.settings import TransportSettings

    return Broker(database, project.section("transport", TransportSettings).transport)


def _exporter(database: Database) -> Exporter | None:
    """AGENTSAM_TELEMETRY is asked for too, since a shell may set OTEL_* for other programs."""
    wanted = os.environ.get("AGENTSAM_TELEMETRY", "").lower().replace(",", " ").split()
    if unknown := set(wanted) - {"traces", "metrics"}:
        raise invalid(f"AGENTSAM_TELEMETRY lists traces and metrics, not {unknown.pop()!r}.")
    if not wanted:
        return None
    require_extra("telemetry", "opentelemetry.exporter.otlp.proto.http", "AGENTSAM_TELEMETRY")
    from agentsam.engine.telemetry.exporter import Exporter

    return Exporter(database, traces="traces" in wanted, metrics="metrics" in wanted)
