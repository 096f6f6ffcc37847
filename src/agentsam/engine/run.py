"""What a workflow can do. Everything here has a name, and is recorded under it."""

import json
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.policies import Budget, Policies, Retry
from agentsam.contracts.records import Decision, Outcome
from agentsam.contracts.states import Reason
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import Duration, check_name, milliseconds, optional_milliseconds
from agentsam.engine import codec, racing
from agentsam.engine.execution import RunExecution
from agentsam.engine.host import current_host
from agentsam.engine.registry import Registry, WorkflowFunction
from agentsam.engine.step_context import make_entry
from agentsam.engine.stepping import run_step
from agentsam.store import children, retention, steps
from agentsam.store.reading import queries
from agentsam.store.runs import NewRun, new_run_id
from agentsam.store.waiting import polls, signals, waits
from agentsam.system.project import Project

T = TypeVar("T")
_DEFAULT_POLL_TIMEOUT = "24h"


class Run:
    """The handle that a workflow gets as its first argument."""

    def __init__(self, execution: RunExecution, registry: Registry, project: Project) -> None:
        row = execution.run
        self.id = row.id
        self.root_id = row.root_id
        self.parent_id = row.parent_id
        self.origin_id = row.origin_id
        """The id of the first run in a chain of retries; otherwise the run's own."""
        self.project = project.in_worktree(row.worktree)
        """The worktree that the run was started in, or else the project of its present worker."""
        self._execution = execution
        self._registry = registry
        self._policies: Policies = execution.database.policies
        self._children: dict[str, tuple[str, WorkflowFunction | None]] = {}
        self._unjoined: dict[str, None] = {}

    @overload
    async def step(
        self,
        name: str,
        function: Callable[..., Awaitable[T]],
        *arguments: Any,
        label: str | None = ...,
        timeout: Duration | None = ...,
        retry: Retry | None = ...,
        reserve: Usage | None = ...,
        breaker: str | None = ...,
        wait_for_breaker: bool = ...,
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        function: Callable[..., T],
        *arguments: Any,
        label: str | None = ...,
        timeout: Duration | None = ...,
        retry: Retry | None = ...,
        reserve: Usage | None = ...,
        breaker: str | None = ...,
        wait_for_breaker: bool = ...,
    ) -> T: ...

    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        *arguments: Any,
        label: str | None = None,
        timeout: Duration | None = None,
        retry: Retry | None = None,
        reserve: Usage | None = None,
        breaker: str | None = None,
        wait_for_breaker: bool = True,
    ) -> Any:
        """Call a plain or async function once, and return what was recorded ever after.

        `reserve` is charged to the budgets before each attempt. While `breaker` is open the step
        sleeps, or with `wait_for_breaker=False` fails with `breaker_open`.
        """
        execution = self._execution
        row = await execution.enter(name, "step")
        if not callable(function):
            raise invalid(f"The step {name!r} needs a function, not a {type(function).__name__}.")
        retry = retry or self._policies.queue(execution.run.queue).retry
        attempt = steps.StepAttempt(
            name, label or name, 0, retry, reserve, breaker, wait_for_breaker
        )
        row = await run_step(execution, row, attempt, function, arguments, timeout)
        return await execution.result(row, codec.return_type(function))

    def is_recorded(self, name: str) -> bool:
        """Whether a step that lies ahead has a result, so that new code can follow an old run."""
        return self._execution.is_done(name)

    async def record(
        self, name: str, type: str, label: str = "", data: dict[str, Any] | None = None
    ) -> None:
        """Add one event to the journal, once."""
        await self._once(name, "record", steps.record, make_entry(type, label, data))

    async def progress(
        self,
        current: float,
        total: float,
        label: str = "",
        *,
        basis: Literal["plan-points", "phase-points", "steps", "provider"] = "steps",
    ) -> None:
        """Report points that are really done."""
        name = f"agentsam.progress:{current}/{total}"
        if not self._execution.has_entered(name):
            points = {"current": current, "total": total, "basis": basis}
            await self.record(name, "step.progress", label, {"progress": points})

    async def sleep(self, name: str, duration: Duration | datetime) -> None:
        """For a duration, or until a moment that has a time zone."""
        if not isinstance(duration, datetime):
            await self._once(name, "timer", waits.open_timer, milliseconds(duration), None)
        elif duration.tzinfo is None:
            raise invalid(f"The time that {name!r} sleeps until needs a time zone.")
        else:
            await self._once(name, "timer", waits.open_timer, 0, int(duration.timestamp() * 1000))

    async def rate_limit(self, name: str, key: str, limit: int, per: Duration) -> None:
        """Sleep as needed, so that at most `limit` callers of all runs pass `key` in any `per`."""
        if limit < 1:
            raise invalid(f"The rate limit {key!r} must be at least 1, not {limit}.")
        check_name(key, "A rate limit's key")
        await self._once(name, "rate_limit", waits.open_rate_limit, key, limit, milliseconds(per))

    async def wait_for_event(
        self,
        key: str,
        *,
        timeout: Duration | None = None,
        name: str | None = None,
        from_root: bool = False,
    ) -> Any:
        """The payload of the oldest event with this key that the run has not taken yet.

        With `from_root`, a child also takes events sent to its root, each once in the whole tree.
        """
        check_name(key, "An event's key")
        limit = optional_milliseconds(timeout)
        return await self._once(name or key, "event", signals.open_wait, key, limit, from_root)

    async def ask(self, name: str, question: str, *, timeout: Duration | None = None) -> Any:
        """Wait for a person's answer."""
        asked = Reason.INPUT, {"summary": question}, None, optional_milliseconds(timeout)
        return await self._once(name, "input", waits.open_question, *asked)

    async def approval(
        self, name: str, summary: str, *, action: Any = None, timeout: Duration | None = None
    ) -> Decision:
        """Wait for a person's yes; a no raises `approval_denied`.

        The decision holds for this summary and action alone. If either changes, it is asked again.
        """
        execution = self._execution
        request = json.loads(codec.encode({"summary": summary, "action": action}, "The action"))
        digest = sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        row = await execution.enter(name, "approval")
        if row is None or row.key != digest:
            asked = Reason.APPROVAL, request, digest, optional_milliseconds(timeout)
            row = await execution.write(waits.open_question, name, *asked)
        return Decision(**await execution.result(row))

    async def poll(
        self,
        name: str,
        check: Callable[..., Any],
        *arguments: Any,
        interval: Duration = 1,
        max_interval: Duration = 60,
        timeout: Duration | None = None,
        max_checks: int | None = None,
        breaker: str | None = None,
    ) -> Any:
        """Have a job of its own call `check` until it returns something other than None or False.

        The pause doubles from `interval` to `max_interval`. The run wakes only for the answer.
        """
        if timeout is None:
            timeout = self._policies.timeouts.external_wait_timeout or _DEFAULT_POLL_TIMEOUT
        job = polls.PollJob(
            codec.reference(check),
            json.loads(codec.encode_arguments(check, arguments, skip=0)),
            milliseconds(interval),
            max(milliseconds(interval), milliseconds(max_interval)),
            milliseconds(timeout),
            max_checks,
            breaker,
        )
        new = self._job("poll", name, "", arguments)
        return await self._once(
            name, "poll", polls.open_wait, new, job, of=codec.return_type(check)
        )

    async def defer(self, name: str, function: Callable[..., Any], *arguments: Any) -> None:
        """Have a worker call `function` after the run has ended, however it ends."""
        await self._once(name, "cleanup", children.defer, self._cleanup(name, function, arguments))

    async def on_prune(self, name: str, function: Callable[..., Any], *arguments: Any) -> None:
        """Have a worker call `function` once this run and all its retries have been pruned."""
        job = self._cleanup(name, function, arguments)
        await self._once(name, "release", retention.on_prune, job)

    async def first(self, name: str, /, **branches: Coroutine[Any, Any, Any]) -> tuple[str, Any]:
        """Race the branches; return the winner's keyword and value. The rest are withdrawn."""
        return await racing.first(self._execution, name, branches)

    async def spawn(
        self,
        name: str,
        workflow: WorkflowFunction | str,
        *arguments: Any,
        relationship: Literal["required", "optional", "handoff", "detached"] = "required",
        queue: str | None = None,
        budget: Budget | None = None,
        lane: tuple[str, int] | None = None,
        dedupe_key: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> str:
        """Start a child run, and return its id.

        A required child that is not joined is waited for at the end, and its failure fails the run.
        An optional one is cancelled at the end. A detached one is a tree of its own. Of children
        with the same `lane=(name, n)`, at most n are under way at a time.
        """
        target = self._registry.find(workflow)
        detached = relationship == "detached"
        if relationship not in ("required", "optional", "handoff", "detached"):
            raise invalid(f"{relationship!r} is not a relationship that a child can have.")
        if dedupe_key and not detached:
            raise invalid(f"{name!r} has a dedupe key, which only a detached run can have.")
        if lane and lane[1] < 1:
            raise invalid(f"The lane {lane[0]!r} must hold at least one run, not {lane[1]}.")
        wanted = queue or target.queue
        new = NewRun(
            new_run_id(),
            target.name,
            target.encode_arguments(arguments),
            self._policies.check_queue(wanted) if wanted else self._execution.run.queue,
            name=name,
            relationship=None if detached else relationship,
            lane=lane[0] if lane else None,
            lane_limit=lane[1] if lane else None,
            dedupe_key=dedupe_key and check_name(dedupe_key, "A dedupe key"),
            budget=budget,
            metadata=metadata,
        )
        await self._execution.ship()
        child_id: str = await self._once(name, "spawn", children.spawn, new)
        self._children[child_id] = name, target.function
        if relationship in ("required", "handoff"):
            self._unjoined[child_id] = None
        return child_id

    async def join(self, child_id: str, *, timeout: Duration | None = None) -> Any:
        """The child's result. If it did not complete, raises `child_failed`."""
        name = f"agentsam.join:{self._child(child_id)[0]}"
        (outcome,) = await self.join_all(name, [child_id], timeout=timeout)
        return self._value(name, outcome)

    async def join_all(
        self,
        name: str,
        child_ids: Sequence[str],
        *,
        until_successes: int | None = None,
        until_failures: int | None = None,
        timeout: Duration | None = None,
    ) -> list[Outcome]:
        """Wake once, when all have ended, with their outcomes in the order given.

        When an `until_` count is reached first, the children still at work are cancelled.
        """
        functions = [self._child(child_id)[1] for child_id in child_ids]
        wanted = list(dict.fromkeys(child_ids)), until_successes, until_failures
        execution = self._execution
        row = await execution.enter(name, "join")
        row = await execution.settled(
            row
            or await execution.write(children.join, name, *wanted, optional_milliseconds(timeout))
        )
        # Only now, because a join that loses a race is not entered again on replay.
        for child_id in child_ids:
            self._unjoined.pop(child_id, None)
        await execution.result(row)
        await self._replicate()  # the children may have made snapshots on other hosts
        outcomes = await execution.read(queries.outcomes, child_ids)
        return [await self._typed(name, *pair) for pair in zip(outcomes, functions, strict=True)]

    async def _replicate(self) -> None:
        execution, fleet = self._execution, current_host().fleet
        if fleet and execution.run.replica:
            in_thread = partial(execution.loop.run_in_executor, None)
            execution.replica = replica = await in_thread(fleet.replica, execution.run.replica)
            self.project = await in_thread(replica.replicate)

    async def cancel(self, child_id: str) -> bool:
        """End a child and its descendants. False if it had already ended."""
        name = f"agentsam.cancel:{self._child(child_id)[0]}"
        cancelled: bool = await self._once(name, "cancel", children.cancel, child_id)
        self._unjoined.pop(child_id, None)
        return cancelled

    async def handoff(self, name: str, workflow: WorkflowFunction | str, *context: Any) -> Any:
        """Let another workflow continue with `context` and nothing else; return its result."""
        return await self.join(await self.spawn(name, workflow, *context, relationship="handoff"))

    async def _join_required(self) -> None:
        if self._unjoined:
            name = "agentsam.required"
            outcomes = await self.join_all(name, list(self._unjoined), until_failures=1)
            # A sibling that was cancelled because of the failure is not its cause.
            for outcome in sorted(outcomes, key=lambda outcome: outcome.status == "cancelled"):
                self._value(name, outcome)

    async def _once(
        self, name: str, kind: str, transition: Callable[..., Any], *arguments: Any, of: Any = Any
    ) -> Any:
        execution = self._execution
        row = await execution.enter(name, kind)
        return await execution.result(
            row or await execution.write(transition, name, *arguments), of
        )

    def _cleanup(self, name: str, function: Callable[..., Any], arguments: Sequence[Any]) -> NewRun:
        values = json.loads(codec.encode_arguments(function, arguments, skip=0))
        call = codec.encode({"function": codec.reference(function), "arguments": values}, name)
        return self._job("cleanup", name, call, arguments)

    def _job(self, kind: str, name: str, input: str, arguments: Sequence[Any]) -> NewRun:
        """It bears this run's workflow, so that it goes to a worker which has the same code.

        One that is given a path is for this host, since the path means nothing on another.
        """
        row = self._execution.run
        new = NewRun(new_run_id(), row.workflow, input, row.queue, kind, name, relationship=kind)
        if self._execution.database.spans_hosts and any(isinstance(a, Path) for a in arguments):
            return replace(new, needs=current_host().place)
        return new

    def _child(self, child_id: str) -> tuple[str, WorkflowFunction | None]:
        if child_id not in self._children:
            raise invalid(f"{child_id!r} is not a child that this run has spawned.")
        return self._children[child_id]

    async def _typed(self, name: str, outcome: Outcome, function: Any) -> Outcome:
        kind, text = codec.return_type(function), json.dumps(outcome.value)
        self._execution.bytes_read += len(text)
        if kind is Any or not outcome.ok:
            return outcome
        return replace(outcome, value=await self._execution.decode(name, text, kind))

    def _value(self, name: str, outcome: Outcome) -> Any:
        if outcome.error is None:
            return outcome.value
        raise AgentsamError(
            "child_failed",
            f"The child {self._child(outcome.run_id)[0]!r} is {outcome.status}:"
            f" {outcome.error.message}",
            step=name,
            details={"childRunId": outcome.run_id, "error": outcome.error.to_wire()},
        )
