"""Pollers: jobs of their own that check, pause, and wake their run only with the answer."""

from dataclasses import dataclass, replace
from typing import Any

from agentsam.contracts.errors import AgentsamError, RetryClass, timeout_error
from agentsam.contracts.policies import Retry
from agentsam.contracts.states import Reason, Status
from agentsam.contracts.values import milliseconds, to_json
from agentsam.store import endings, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.queueing import throttles
from agentsam.store.runs import Lease, NewRun, RunRow
from agentsam.store.step_rows import StepRow
from agentsam.store.waiting import waits


@dataclass(frozen=True)
class PollJob:
    """A poller's stored input."""

    function: str
    arguments: list[Any]
    interval_ms: int
    max_interval_ms: int
    timeout_ms: int
    max_checks: int | None
    breaker: str | None


def open_wait(tx: Tx, lease: Lease, name: str, new: NewRun, job: PollJob) -> StepRow:
    run = runs.fenced(tx, lease)
    runs.insert(tx, replace(new, input=to_json(vars(job), f"The poll {name!r}")), run)
    request = {"poller": new.id, "function": job.function}
    journal.append(tx, run.id, "poll.started", name, request, step=name)
    return step_rows.leave_waiting(tx, run.id, name, "poll", Reason.EXTERNAL, request=request)


def may_check(tx: Tx, lease: Lease, job: PollJob, checks: int) -> bool:
    """While its breaker is open the poller sleeps instead."""
    poller = runs.fenced(tx, lease)
    until = job.breaker and throttles.breaker_blocks_until(tx, job.breaker)
    if until:
        _pause(tx, poller, job, checks, until)
    return not until


def report(
    tx: Tx, lease: Lease, job: PollJob, checks: int, outcome: str | AgentsamError | None
) -> None:
    """`outcome` is the answer as JSON, an error, or None while there is no answer yet."""
    poller = runs.fenced(tx, lease)
    error = outcome if isinstance(outcome, AgentsamError) else None
    transient = error is not None and error.retry_class == RetryClass.TRANSIENT
    data = {"check": checks} | ({"error": error.to_wire()} if error else {})
    journal.append(tx, poller.id, "poll.checked", data=data)
    if job.breaker:
        throttles.report_call(tx, job.breaker, healthy=not transient)
    if isinstance(outcome, str):
        endings.end(tx, poller, Status.COMPLETED, outcome)
    elif error and not transient and error.retry_class != RetryClass.WAIT:
        endings.end(tx, poller, Status.FAILED, error)
    else:
        backoff = Retry(initial_delay=job.interval_ms / 1000, max_delay=job.max_interval_ms / 1000)
        asked_for = milliseconds(error.retry_after or 0) if error else 0
        _pause(tx, poller, job, checks, tx.now + max(backoff.delay_ms(checks), asked_for))


def _pause(tx: Tx, poller: RunRow, job: PollJob, checks: int, until: int) -> None:
    bound = poller.created_at + job.timeout_ms
    if tx.now < bound and (job.max_checks is None or checks < job.max_checks):
        waits.sleep_unclaimed(tx, poller, Reason.SCHEDULED, min(until, bound), checks)
        return
    message = f"The poll {poller.name!r} had no answer after {checks} checks."
    error = timeout_error("external_wait_timeout", message)
    if poller.parent_id:
        journal.append(tx, poller.parent_id, *step_rows.timeout_entry(error), step=poller.name)
    endings.end(tx, poller, Status.TIMED_OUT, error, dead_letter=True)
