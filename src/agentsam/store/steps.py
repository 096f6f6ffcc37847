"""The transitions of a step that a worker executes."""

from dataclasses import dataclass, field
from typing import Any

from agentsam.contracts.errors import TIMEOUTS, AgentsamError, RetryClass
from agentsam.contracts.policies import Retry
from agentsam.contracts.states import Reason
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import milliseconds
from agentsam.store import budgets, journal, runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.journal import Attachment, JournalEntry
from agentsam.store.queueing import throttles
from agentsam.store.runs import Lease, RunRow
from agentsam.store.step_rows import StepRow


@dataclass
class StepAttempt:
    """One try at a step. What it gathers is committed with its result."""

    name: str
    label: str
    failures: int
    retry: Retry
    reserve: Usage | None = None
    breaker: str | None = None
    wait_for_breaker: bool = True
    duration_ms: int = 0
    used: Usage | None = None
    entries: list[JournalEntry] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"attempt": self.failures + 1, "durationMs": self.duration_ms}
        if self.reserve:
            spent = self.reserve + (self.used or Usage())
            facts["usage"] = {name: n for name, n in spent.to_wire().items() if n != 0}
        return facts


def begin(tx: Tx, lease: Lease, attempt: StepAttempt) -> StepRow | None:
    """Pass the breaker and reserve the budget. A row comes back if the step may not run now."""
    run = runs.fenced(tx, lease)
    if attempt.breaker and (until := throttles.breaker_blocks_until(tx, attempt.breaker)):
        error = AgentsamError("breaker_open", f"The circuit breaker {attempt.breaker!r} is open.")
        if attempt.wait_for_breaker:
            return _try_later(tx, run, attempt, error, Reason.RETRY, until, attempt.failures)
        return _fail(tx, run, attempt.name, attempt.label, error, {})
    if attempt.reserve and (refusal := budgets.reserve(tx, run.id, attempt.reserve)):
        return _fail(tx, run, attempt.name, attempt.label, refusal, {})
    if attempt.reserve and attempt.reserve.model_calls:
        _mark_started(tx, run, attempt)
    journal.append(tx, run.id, "step.started", attempt.label, step=attempt.name)
    return None


def _mark_started(tx: Tx, run: RunRow, attempt: StepAttempt) -> None:
    """Finding the mark already there means that a paid call was lost with its worker."""
    earlier = step_rows.find(tx, run.id, attempt.name)
    if earlier and earlier.state == "started" and attempt.reserve and not attempt.reserve.cost_usd:
        budgets.charge(tx, run.id, Usage(unpriced_calls=1))
    tx.run(
        "INSERT INTO steps (run_id, name, kind, state, created_at) VALUES (?, ?, 'step',"
        " 'started', ?) ON CONFLICT (run_id, name) DO UPDATE SET state = 'started'",
        run.id,
        attempt.name,
        tx.now,
    )


def finish(tx: Tx, lease: Lease, attempt: StepAttempt, outcome: str | AgentsamError) -> StepRow:
    run = runs.fenced(tx, lease)
    runs.note_progress(tx, run)
    _keep_side_records(tx, run, attempt)
    transient = isinstance(outcome, AgentsamError) and outcome.retry_class == RetryClass.TRANSIENT
    if attempt.breaker and throttles.report_call(tx, attempt.breaker, healthy=not transient):
        journal.append(tx, run.id, "breaker.opened", attempt.breaker, step=attempt.name)
    if isinstance(outcome, str):
        entry = JournalEntry("step.completed", attempt.label, attempt.facts())
        return step_rows.settle(tx, run.id, attempt.name, "step", outcome, entry)
    if outcome.code in TIMEOUTS:
        journal.append(tx, run.id, *step_rows.timeout_entry(outcome), step=attempt.name)
    failures = attempt.failures + 1
    if transient and failures < attempt.retry.max_attempts:
        if outcome.retry_after is None:
            reason, delay = Reason.RETRY, attempt.retry.delay_ms(failures)
        else:
            is_outage = outcome.code in ("provider_unavailable", "transport_unreachable")
            reason = Reason.RETRY if is_outage else Reason.RATE_LIMIT
            delay = milliseconds(outcome.retry_after)
        return _try_later(tx, run, attempt, outcome, reason, tx.now + delay, failures)
    if transient:
        outcome.details = outcome.details | {"exhaustedAttempts": failures}
    return _fail(tx, run, attempt.name, attempt.label, outcome, attempt.facts())


def _keep_side_records(tx: Tx, run: RunRow, attempt: StepAttempt) -> None:
    if attempt.used:
        budgets.charge(tx, run.id, attempt.used)
    for attachment in attempt.attachments:
        journal.attach(tx, run.id, attachment, attempt.name)
    for entry in attempt.entries:
        journal.append(tx, run.id, *entry, step=attempt.name)


def _try_later(
    tx: Tx,
    run: RunRow,
    attempt: StepAttempt,
    error: AgentsamError,
    reason: Reason,
    wake_at: int,
    failures: int,
) -> StepRow:
    why = {"error": error.to_wire()}
    facts = attempt.facts() if failures > attempt.failures else {}
    data = facts | why | {"wakeAt": wake_at}
    journal.append(tx, run.id, "step.retry_scheduled", attempt.label, data, step=attempt.name)
    return step_rows.leave_waiting(
        tx, run.id, attempt.name, "step", reason, wake_at=wake_at, request=why, attempt=failures
    )


def _fail(
    tx: Tx, run: RunRow, name: str, label: str, error: AgentsamError, facts: dict[str, Any]
) -> StepRow:
    entry = JournalEntry("step.failed", label, facts | {"error": error.to_wire()})
    return step_rows.settle(tx, run.id, name, "step", error, entry)


def record(tx: Tx, lease: Lease, name: str, entry: JournalEntry) -> StepRow:
    """A step whose whole effect is one journal entry."""
    return step_rows.settle(tx, runs.fenced(tx, lease).id, name, "record", "null", entry)


def emit(tx: Tx, lease: Lease, step: str, entry: JournalEntry) -> None:
    """Show something while its step is still running."""
    journal.append(tx, runs.fenced(tx, lease).id, *entry, step=step)


def salvage(tx: Tx, lease: Lease, attachments: list[Attachment]) -> None:
    """Keep the partial output of a step that was cut off when its run was ended from outside.

    Only the last holder of the lease may, and the run's state and journal stay as they are.
    """
    run = runs.locked(tx, lease.run_id)
    if run.terminal and run.lease_token == lease.token:
        for attachment in attachments:
            journal.store_artifact(tx, run.id, attachment)
