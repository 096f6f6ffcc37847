"""Executing a step: reserve, call, classify, record, and try again if the failure was transient."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from agentsam.contracts.errors import AgentsamError, RetryClass, classify, timeout_error
from agentsam.contracts.values import Duration, milliseconds, to_json
from agentsam.engine import codec
from agentsam.engine.execution import RunExecution
from agentsam.engine.loop import ACTIVITY
from agentsam.engine.step_context import CURRENT, StepContext
from agentsam.store import steps
from agentsam.store.step_rows import StepRow
from agentsam.store.steps import StepAttempt
from agentsam.system.redaction import redact_error


async def run_step(
    execution: RunExecution,
    row: StepRow | None,
    template: StepAttempt,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    timeout: Duration | None,
) -> StepRow:
    """Returns the step's settled row."""
    while row is None or row.state not in ("done", "failed"):
        if row and row.state == "waiting":
            row = await execution.settled(row)
            continue
        if execution.draining:
            await execution.loop.create_future()
        attempt = template
        if row:
            attempt = replace(template, failures=row.attempt, used=None, entries=[], attachments=[])
        announced = bool(attempt.reserve or attempt.breaker)
        if announced and (row := await execution.write(steps.begin, attempt)):
            continue
        outcome = await call(execution, attempt, function, arguments, timeout, not announced)
        row = await execution.write(steps.finish, attempt, outcome)
    return row


async def call(
    execution: RunExecution,
    attempt: StepAttempt,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    timeout: Duration | None,
    announce: bool = False,
) -> str | AgentsamError:
    """One call of the function. Its result as JSON, or the failure."""
    await execution.check_open()
    code, limit = _timeout(execution, attempt, timeout)
    context = StepContext(execution.run, attempt, execution.send)
    if announce:
        execution.announcer.watch(attempt, execution.send)
    # What the function does on the loop is the step's business, not the workflow's.
    activity, step = ACTIVITY.set(None), CURRENT.set(context)
    execution.activity.busy += 1
    started = time.monotonic()
    timer = None if limit is None else asyncio.timeout(limit)
    context._timer = (timer, limit) if timer and limit else None
    try:
        called = execution.threads.call(function, arguments)
        value = await (_within(timer, called) if timer else called)
        await execution.ship()
        return _storable(attempt.name, value, codec.return_type(function))
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and not task.cancelling():  # the function's own, not one aimed at the step
            return AgentsamError("execution_failed", "The step's function raised CancelledError.")
        context.cancelled.set()
        if attempt.attachments:
            execution.committer.write_for(
                execution.run, steps.salvage, attempt.attachments
            ).cancel()
        raise
    except (Exception, SystemExit) as error:
        if timer and timer.expired():
            context.cancelled.set()
            return timeout_error(code, f"{attempt.label} took longer than {limit:g} seconds.")
        return failure(error, execution.database.policies.queue(execution.run.queue).retry_class)
    finally:
        attempt.duration_ms = round((time.monotonic() - started) * 1000)
        execution.activity.busy -= 1
        CURRENT.reset(step)
        ACTIVITY.reset(activity)
        execution.announcer.forget(attempt)


async def _within(timer: asyncio.Timeout, called: Awaitable[Any]) -> Any:
    async with timer:
        return await called


def _timeout(
    execution: RunExecution, attempt: StepAttempt, timeout: Duration | None
) -> tuple[str, float | None]:
    """What a step reserves says which of the three timeouts it is under."""
    code = "step_timeout"
    if attempt.reserve and (attempt.reserve.model_calls or attempt.reserve.embedding_calls):
        code = "model_call_timeout"
    elif attempt.reserve and attempt.reserve.tool_calls:
        code = "tool_call_timeout"
    if timeout is None:
        timeout = getattr(execution.database.policies.timeouts, code)
    return code, None if timeout is None else milliseconds(timeout) / 1000


def _storable(name: str, value: Any, kind: Any) -> str:
    text = codec.encode(value, f"The result of {name!r}")
    try:
        if kind is not Any:
            codec.decode(text, kind)
    except ValueError as error:
        message = f"The result of {name!r} does not fit its annotation: {error}."
        raise AgentsamError("value_not_json", message) from None
    return text


def failure(error: BaseException, unknown: RetryClass = RetryClass.TERMINAL) -> AgentsamError:
    """An exception as it is recorded: classified, redacted and sure to be JSON."""
    found = classify(error, unknown)
    details = dict(found.details)
    if found is not error:
        details["traceback"] = redact_error(
            "".join(traceback.format_exception(error, limit=-20))[-6000:]
        )
    try:
        to_json(details)
    except AgentsamError:
        details = {"detail": redact_error(repr(details)[:2000])}
    return AgentsamError(
        found.code,
        redact_error(found.message),
        retry_class=found.retry_class,
        retry_after=found.retry_after,
        step=found.step or _failed_step(error),
        details=details,
    )


def _failed_step(error: BaseException | None) -> str | None:
    """The step whose failure led to this one, which is where a retry of the run begins."""
    while error is not None:
        if isinstance(error, AgentsamError) and error.step:
            return error.step
        error = error.__cause__ or error.__context__
    return None
