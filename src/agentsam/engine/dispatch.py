"""What a worker does with a claim: enter a workflow, make a poller's check, or clean up."""

import asyncio
import json
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Retry
from agentsam.engine import codec, stepping
from agentsam.engine.execution import RunExecution
from agentsam.engine.registry import Registry
from agentsam.engine.run import Run
from agentsam.store import steps
from agentsam.store.waiting import polls, waits
from agentsam.system.project import Project


async def enter(execution: RunExecution, registry: Registry, project: Project) -> None:
    run = Run(execution, registry, project)
    try:
        await run._replicate()
        if execution.run.kind == "poll":
            await _check(execution)
        elif execution.run.kind == "cleanup":
            function, arguments = _call(json.loads(execution.input))
            await run.step("clean up", function, *arguments)
            execution.end("null")
        else:
            execution.end(await _workflow(execution, registry, run))
    except (Exception, SystemExit, asyncio.CancelledError, BaseExceptionGroup) as error:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if not execution.closed:
            execution.end(stepping.failure(error))


async def _workflow(execution: RunExecution, registry: Registry, run: Run) -> str:
    function = registry.find(execution.run.workflow).function
    assert function, "a worker claims only the workflows that it has loaded"
    value = await function(run, *codec.decode_arguments(function, execution.input, skip=1))
    await run._join_required()
    return codec.encode(value, f"The result of {execution.run.workflow}")


async def _check(execution: RunExecution) -> None:
    job = polls.PollJob(**json.loads(execution.input))
    alarm = await execution.enter(waits.ALARM, "alarm")
    checks = alarm.attempt if alarm else 0
    if job.breaker is None or await execution.write(polls.may_check, job, checks):
        function, arguments = _call(vars(job))
        attempt = steps.StepAttempt("check", f"The check {execution.run.name!r}", checks, Retry())
        timeout = execution.database.policies.timeouts.tool_call_timeout
        outcome = await stepping.call(execution, attempt, function, arguments, timeout)
        # A check that hangs is one more check with no answer.
        hung = isinstance(outcome, AgentsamError) and outcome.code == "step_timeout"
        pending = hung or outcome in ("null", "false")
        await execution.write(polls.report, job, checks + 1, None if pending else outcome)
    execution.abandon()


def _call(job: dict[str, Any]) -> tuple[Any, list[Any]]:
    function = codec.dereference(job["function"])
    return function, codec.decode_arguments(function, json.dumps(job["arguments"]), skip=0)
