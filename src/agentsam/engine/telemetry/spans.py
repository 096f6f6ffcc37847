"""A tree of runs is one trace. Ids follow from run ids, so no context is stored or passed on.

Each span is made when it ends, by whichever process commits that end: a run, each state that it
stayed in, and each attempt at a step.
"""

from hashlib import sha256
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from agentsam.contracts.records import Event
from agentsam.contracts.states import TERMINAL
from agentsam.store.reading.tracing import Stay
from agentsam.store.runs import RunRow

STEP_ENDS = ("step.completed", "step.failed", "step.retry_scheduled")
_SCOPE = InstrumentationScope("agentsam")


def spans_ended_by(
    event: Event, run: RunRow, stay: Stay | None, resource: Resource
) -> list[ReadableSpan]:
    spans = []
    own = f"{run.id} {event.seq}"
    error = error_code(event)

    def add(name: str, key: str, parent: str | None, since: int, **facts: Any) -> None:
        facts |= {"run_id": run.id, "workflow": run.workflow, "queue": run.queue}
        failed = facts.get("error")
        span = ReadableSpan(
            name,
            _context(run, key),
            _context(run, parent) if parent else None,
            resource,
            {f"agentsam.{name}": fact for name, fact in facts.items() if fact is not None},
            instrumentation_scope=_SCOPE,
            status=Status(StatusCode.ERROR, failed) if failed else Status(),
            start_time=min(since, event.created_at) * 1_000_000,
            end_time=event.created_at * 1_000_000,
        )
        spans.append(span)

    if stay:
        add(stay.status, own, run.id, stay.since)
    elif is_step_end(event):
        since = event.created_at - event.data["durationMs"]
        attempt = event.data.get("attempt")
        add(
            f"step {event.label}", own, run.id, since, step=event.step, attempt=attempt, error=error
        )
    if event.status in TERMINAL:
        name = f"run {run.workflow}" if run.kind == "run" else f"{run.kind} {run.name}"
        add(name, run.id, run.parent_id, run.created_at, status=str(event.status), error=error)
    return spans


def is_step_end(event: Event) -> bool:
    return event.type in STEP_ENDS and isinstance(event.data.get("durationMs"), int)


def error_code(event: Event) -> str | None:
    error = event.data.get("error")
    return str(error.get("code")) if isinstance(error, dict) else None


def _context(run: RunRow, key: str) -> SpanContext:
    trace_id = int.from_bytes(sha256(run.root_id.encode()).digest()[:16])
    span_id = int.from_bytes(sha256(key.encode()).digest()[16:24])
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))
