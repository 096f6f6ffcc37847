"""Tools that suspend the run. The model is called again only when there is something to tell it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from agentsam import pollers
from agentsam.agents.context import AgentContext
from agentsam.agents.models import as_text
from agentsam.agents.spec import is_plain_url
from agentsam.agents.tools.files import refuse_redactions
from agentsam.agents.tools.tool import COUNT, WORDS, Tool, ToolResult, refused, takes
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.values import milliseconds
from agentsam.engine.hooks.chain import notifying, refusal
from agentsam.engine.hooks.outputs import redact_json
from agentsam.system.process import MAX_OUTPUT_BYTES

_URL_SECONDS = 15


async def wait(context: AgentContext, name: str, **given: Any) -> ToolResult:
    kinds = [kind for kind in _WAITERS if kind in given]
    if len(kinds) > 1 or not (kinds or "seconds" in given):
        raise refused("Give one of `command`, `event`, `url` and `until`, or else only `seconds`.")
    if given.keys() & {"status", "field", "values"} and kinds != ["url"]:
        raise refused("`status`, `field` and `values` go with `url`.")
    longest = milliseconds(context.spec.max_wait) / 1000
    seconds = given.pop("seconds", longest)
    if seconds > longest:
        raise refused(f"The longest wait is {longest:g} seconds.")
    if not kinds:
        await context.run.sleep(f"{name}/time", seconds)
        return ToolResult(f"{seconds:g} seconds have passed.")
    try:
        return await _WAITERS[kinds[0]](context, f"{name}/{kinds[0]}", seconds, **given)
    except TimeoutError:
        raise refused(f"{given[kinds[0]]}: still waiting after {seconds:g} seconds.") from None


async def _command(context: AgentContext, name: str, seconds: float, command: str) -> ToolResult:
    refuse_redactions(command)
    argv = await context.run.step(
        f"{name}/prepare", _detached, context, command, label="Prepare to wait"
    )
    await pollers.start_background(
        context.run, name, argv, env=os.environ, timeout=seconds, max_output=MAX_OUTPUT_BYTES
    )
    done = await pollers.wait_for_background(context.run, name)
    ending = f"Exit status {done.exit_code}."
    if done.timed_out:
        ending = f"Stopped after {seconds:g} seconds."
    return ToolResult(f"{done.output}\n{ending}".lstrip("\n"), done.exit_code == 0)


async def _detached(context: AgentContext, command: str) -> list[str]:
    workspace = await context.files()
    return (await asyncio.to_thread(workspace.detached_argv, command))[0]


async def _event(context: AgentContext, name: str, seconds: float, event: str) -> ToolResult:
    payload = await context.run.wait_for_event(event, timeout=seconds, name=name, from_root=True)
    return ToolResult(f"{event} happened." if payload is None else as_text(payload))


async def _url(
    context: AgentContext,
    name: str,
    seconds: float,
    url: str,
    status: int = 200,
    field: str | None = None,
    values: list[Any] | None = None,
) -> ToolResult:
    if not is_plain_url(url):
        raise refused("A URL starts with http:// or https://, and holds no user or password.")
    if values is not None and field is None:
        raise refused("`values` goes with `field`.")
    # The worker makes the requests, so they would be a way out of an isolated runtime.
    is_granted = urlsplit(url).hostname in [host.lower() for host in context.spec.hosts]
    if context.site.runtime != "local" and not is_granted:
        summary = f"Let the agent poll {url} from outside its {context.site.runtime} runtime?"
        if why_not := await refusal(
            context.run, context.spec.hooks, f"{name}/approval", summary, url
        ):
            raise refused(why_not)
    poll = partial(context.run.poll, name, max_interval=_URL_SECONDS, timeout=seconds)
    if field is None:
        await poll(pollers.http_status, url, int(status))
        return ToolResult(f"It answered with status {status}.")
    document = await poll(_redacted_json, url, field, values)
    return ToolResult(as_text(document))


def _redacted_json(url: str, field: str, values: list[Any] | None) -> Any:
    return redact_json(pollers.json_field(url, field, values))


async def _until(context: AgentContext, name: str, seconds: float, until: str) -> ToolResult:
    try:
        moment = datetime.fromisoformat(until)
    except ValueError:
        raise refused("`until` is a time such as 2030-01-31T09:00:00Z.") from None
    run, moment = context.run, moment.replace(tzinfo=moment.tzinfo or UTC)
    winner, _ = await run.first(
        name, time=run.sleep(f"{name}/time", moment), limit=run.sleep(f"{name}/limit", seconds)
    )
    if winner == "limit":
        raise TimeoutError
    return ToolResult(f"It is {until} or later.")


_WAITERS: dict[str, Callable[..., Awaitable[ToolResult]]] = {
    "command": _command,
    "event": _event,
    "url": _url,
    "until": _until,
}


async def ask_user(context: AgentContext, name: str, question: str) -> ToolResult:
    run, name = context.run, f"{name}/question"
    answer = await notifying(
        run, context.spec.hooks, name, question, run.ask(name, question), "input"
    )
    return ToolResult(f"The user answers: {as_text(answer)}")


async def request_approval(context: AgentContext, name: str, action: str) -> ToolResult:
    run, name = context.run, f"{name}/request"
    approval = run.approval(name, action, action={"tree": context.tree})
    try:
        decision = await notifying(run, context.spec.hooks, name, action, approval)
    except AgentsamError as error:
        if error.code != "approval_denied":
            raise
        return ToolResult(
            f"Rejected; do not do it. {error.details.get('note') or ''}".strip(), False
        )
    return ToolResult(f"Approved. {decision.note or ''}".strip())


WAITING = (
    Tool(
        "wait",
        "Sleep, at no cost, until one thing happens: a long `command` ends (the files that it"
        " writes are not kept), an `event` is sent, a `url` answers with `status` or its JSON"
        " `field` (a.b.c) has one of `values`, or it is the ISO time `until`. `seconds` is the"
        " limit, or alone, the time to sleep. Always use this instead of checking again and again.",
        takes(
            {},
            command=WORDS,
            event=WORDS,
            url=WORDS,
            status=COUNT,
            field=WORDS,
            values={"type": "array", "items": {"type": ["string", "number", "boolean"]}},
            until=WORDS,
            seconds=COUNT,
        ),
        wait,
        waits=True,
    ),
    Tool(
        "ask_user",
        "Ask the user what you cannot find out yourself. The answer may take hours.",
        takes({"question": WORDS}),
        ask_user,
        waits=True,
        trust=None,
    ),
    Tool(
        "request_approval",
        "Get the user's yes before an action that cannot be undone. Edits need none.",
        takes({"action": WORDS}),
        request_approval,
        waits=True,
        trust=None,
    ),
)
