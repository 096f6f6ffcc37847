"""Firing a hook inside a workflow. Each entry is a step, so a replay calls none of them again."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

from agentsam.contracts.errors import AgentsamError, classify
from agentsam.engine import codec
from agentsam.engine.hooks.adapters import call_adapter
from agentsam.engine.hooks.config import HookEntry, Hooks
from agentsam.engine.hooks.outputs import REPLACES, check_output, redact_json
from agentsam.engine.run import Run
from agentsam.engine.step_context import CURRENT, current_step
from agentsam.system.redaction import redact

T = TypeVar("T")
_DEFAULT_TIMEOUT_MS = 10_000


@dataclass
class HookVerdict:
    """What a chain of entries said, taken together."""

    input: dict[str, Any]
    """The hook's input, with each `modified_*` output applied."""
    decision: str = "allow"
    """Or deny, ask or block."""
    reason: str = ""
    context: list[str] = field(default_factory=list)
    output: dict[str, Any] = field(default_factory=dict)


async def fire(
    run: Run, hooks: Hooks, name: str, hook: str, input: dict[str, Any], **identity: str
) -> HookVerdict:
    """`name` is the start of the steps' names; `identity` adds keys to the `invocation`.

    Inside a step, as for an outside agent's live request, the entries are part of that step.
    """
    verdict = HookVerdict(input)
    for number, entry in enumerate(hooks.chain(hook), 1):
        invoke = partial(_invoke, run, hooks, hook, entry, verdict.input, identity)
        if CURRENT.get():
            output = await invoke()
        else:
            output = await run.step(f"{name}/{hook}-{number}", invoke, label=f"Hook {entry.id}")
        verdict.output |= output
        verdict.input |= {REPLACES[key]: output[key] for key in output.keys() & REPLACES}
        if output.get("additional_context"):
            verdict.context.append(output["additional_context"])
        verdict.decision = output.get("permission_decision") or output.get("decision") or "allow"
        if verdict.decision != "allow":
            given = output.get("permission_decision_reason") or output.get("reason")
            verdict.reason = given or f"The hook {entry.id} gave no reason."
            break
    return verdict


async def notify(
    run: Run, hooks: Hooks, name: str, summary: str, kind: Literal["approval", "input"] = "approval"
) -> None:
    """Tell of the approval or question of that name."""
    input = {"kind": kind, "summary": summary, "run_id": run.root_id, "wait": name}
    await fire(run, hooks, name, "notification", input)


async def notifying(
    run: Run,
    hooks: Hooks,
    name: str,
    summary: str,
    wait: Coroutine[Any, Any, T],
    kind: Literal["approval", "input"] = "approval",
) -> T:
    """Opens the wait first, so that whoever is notified can answer at once."""
    if not hooks.chain("notification"):
        return await wait
    waiting = asyncio.create_task(wait)
    try:
        await asyncio.sleep(0)  # a run's writes commit in the order in which they are made
        await run.record(f"{name}/notifying", "hook.notifying", summary[:200])
        await notify(run, hooks, name, summary, kind)
        return await waiting
    finally:
        waiting.cancel()


async def refusal(run: Run, hooks: Hooks, name: str, summary: str, action: Any) -> str | None:
    """Ask a person, durably. None means yes; otherwise why not."""
    try:
        await notifying(run, hooks, name, summary, run.approval(name, summary, action=action))
    except AgentsamError as error:
        if error.code != "approval_denied":
            raise
        return error.message
    return None


async def as_subagent(
    run: Run, hooks: Hooks, role: str, objective: str, body: Callable[[], Awaitable[T]], **more: Any
) -> T:
    """Wrap the whole body of a child's workflow, so that a queued child never looks started.

    `more` gives keys of the context, such as `work_item_id`.
    """
    known = {"agent_id": role, "task": objective}
    context: dict[str, Any] = {
        "run_id": run.id,
        "parent_run_id": run.parent_id,
        "role": role,
        "objective": objective,
        "job_id": f"job_agent_run_{run.id}",
        "work_item_id": None,
        "step_id": None,
        "runtime_requirements": {},
        "attempt": 0,
        "metadata": {},
        **more,
    }

    async def tell(hook: str, **facts: Any) -> None:
        await fire(run, hooks, "agentsam.hook", hook, known | facts, agent_id=role)

    await tell("subagent_start", context=context)
    try:
        result = await body()
    except Exception as error:
        found = classify(error)
        await tell(
            "subagent_stop", status="failed", error={"code": found.code, "message": found.message}
        )
        raise
    await tell("subagent_stop", status="completed", result=result)
    return result


async def _invoke(
    run: Run,
    hooks: Hooks,
    hook: str,
    entry: HookEntry,
    input: dict[str, Any],
    identity: dict[str, str],
) -> dict[str, Any]:
    adapter = hooks.adapters[entry.adapter]
    limit_ms = min(
        filter(None, (entry.timeout_ms, adapter.timeout_ms)), default=_DEFAULT_TIMEOUT_MS
    )
    who = {"run_id": run.id, "session_id": run.root_id, "source": "agentsam-acp", **identity}
    started = run._execution.database.read(lambda tx: tx.now)
    invocation = {
        "schema": "agentsam.hook.v1",
        "hook": hook,
        "timestamp": started,
        "cwd": str(run.project.root),
        "input": redact_json(json.loads(codec.encode(input, f"The input of {hook}"))),
        "invocation": who | {"metadata": entry.metadata},
    }
    output: dict[str, Any] = {}
    problem, stopwatch = None, time.monotonic()
    try:
        async with asyncio.timeout(limit_ms / 1000):
            answer = await call_adapter(adapter, run.project.root / hooks.folder, invocation)
        output = redact_json(check_output(hook, answer))
    except TimeoutError:
        problem = f"It took longer than {limit_ms} ms."
    except (Exception, SystemExit) as error:
        problem = redact(classify(error).message)
    duration_ms = round((time.monotonic() - stopwatch) * 1000)
    receipt = {
        "schema": "agentsam.hook.receipt.v1",
        "hook_id": entry.id,
        "hook": hook,
        "status": "failed" if problem else "completed",
        "started_at": started,
        "completed_at": started + duration_ms,
        "duration_ms": duration_ms,
        "input_keys": sorted(input),
        "output_keys": sorted(output),
        "invocation": who,
    } | ({"error": {"code": "hook_failed", "message": problem}} if problem else {})
    current_step().record(f"hook.{receipt['status']}", str(entry.id), receipt)
    if output.get("user_notification"):
        current_step().record("hook.notification", output["user_notification"])
    return _after_failure(hook, entry, problem) if problem else output


def _after_failure(hook: str, entry: HookEntry, problem: str) -> dict[str, Any]:
    message = f"The hook {entry.id} failed. {problem}"
    mode = entry.failure_mode or ("closed" if hook.startswith("pre_") else "open")
    if mode == "error":
        raise AgentsamError("hook_failed", message)
    return {"permission_decision": "deny", "reason": message} if mode == "closed" else {}
