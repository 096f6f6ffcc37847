"""One tool call from end to end: hooks, validation, approval, the step, and a bounded result."""

import json
from dataclasses import dataclass, replace
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from agentsam.agents import giving_up
from agentsam.agents.compiler import as_data
from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import ToolCall, clip
from agentsam.agents.models import as_text
from agentsam.agents.tools import coworkers, files, waiting
from agentsam.agents.tools.mcp import mcp_tools
from agentsam.agents.tools.tool import Tool, ToolResult
from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.contracts.policies import Retry
from agentsam.contracts.usage import Usage
from agentsam.engine.hooks.chain import refusal
from agentsam.engine.step_context import current_step
from agentsam.system.redaction import redact

_MAX_RESULT_CHARACTERS = 24_000
_MAX_ARTIFACT_CHARACTERS = 8 << 20
_SHOW_CODE = ("read_file", "search", "list_files", "edit_file", "join")
_ONE_CALL = Usage(tool_calls=1)
# The model is told of these. Any other error is the harness's trouble, and stops the agent.
_MODEL_CAN_MEND = (
    "tool_failed",
    "input_invalid",
    "repository_scope_violation",
    "permission_denied",
    "tool_call_timeout",
    "external_wait_timeout",
    "breaker_open",
    "mcp_unavailable",
    "supervisor_lost",
)


async def open_toolbox(context: AgentContext) -> "Toolbox":
    offered = [*files.READING, *(() if context.read_only else files.EDITING)]
    offered += waiting.WAITING
    if context.depth < context.spec.max_depth:
        offered += coworkers.DELEGATING
    wanted = set(context.spec.tools)
    if "spawn" in wanted:
        wanted.add("join")
    tools = [tool for tool in offered if tool.name in wanted]
    tools.append(giving_up.TOOL)
    tools += await mcp_tools(context)
    schema = context.prompt.output.json_schema if context.prompt.output else None
    if schema and schema.get("type") == "object" and context.spec.output_mode == "tool":
        tools.append(Tool("final_answer", "Give your final answer.", schema, _final_answer))
    return Toolbox(context, {tool.name: tool for tool in tools})


async def _final_answer(_: AgentContext, /, **answer: Any) -> ToolResult:
    return ToolResult("Received.", answer=json.dumps(answer, ensure_ascii=False))


@dataclass(frozen=True)
class Toolbox:
    context: AgentContext
    tools: dict[str, Tool]

    def definitions(self) -> list[dict[str, Any]]:
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in self.tools.values()
        ]

    async def join_the_rest(self, name: str, room: int) -> str:
        """The harness's own call, which no hook can refuse."""
        result = await self._wait(name, self.tools["join"], ToolCall("", "join", {}), room)
        self._adopt(result)
        return as_data(result.text, "join", "untrusted")

    def _adopt(self, result: ToolResult) -> None:
        context = self.context
        context.tree = result.tree or context.tree
        context.files_read += result.files_read
        context.searches += result.searches
        context.left_behind += result.left_behind

    async def use(self, name: str, call: ToolCall, room: int) -> ToolResult:
        """The result's text is ready for the model: bounded, redacted and marked as data."""
        context, tool = self.context, self.tools.get(call.name)
        room = min(room, _MAX_RESULT_CHARACTERS)
        call, objection, notes = await self._vet(name, call)
        try:
            if tool is None or objection:
                result = await self._step(name, call, _refuse, self, call, objection, room)
            elif tool.waits:
                result = await self._wait(name, tool, call, room)
            else:
                result = await self._step(name, call, _call, self, tool, call, room, tool=tool)
        except AgentsamError as error:
            if error.code not in _MODEL_CAN_MEND:
                raise
            failed = ToolResult(error.message, ok=False)
            result = await context.run.step(
                f"{name}/failure", _finish, self, call, failed, room, label=_label(call)
            )
        self._adopt(result)
        hook = "post_tool_use" if result.ok else "post_tool_use_failure"
        outcome = {"result" if result.ok else "error": result.text}
        after = await context.hook(
            name, hook, tool_name=call.name, tool_args=call.arguments, **outcome
        )
        text = clip(as_text(after.output.get("modified_result", result.text)), room + 200)
        if after.output.get("suppress_output"):
            text = "A hook withheld the output."
        trust = tool.trust if tool else "untrusted"
        shown = as_data(text, call.name, trust) if trust else text
        return replace(result, text="\n".join([shown, *notes, *after.context]))

    async def _vet(self, name: str, call: ToolCall) -> tuple[ToolCall, str | None, list[str]]:
        """The call as hooks left it, why it may not run, and what hooks want the model told."""
        context = self.context
        if problem := self._problem(call):
            return call, problem, []
        verdict = await context.hook(
            name, "pre_tool_use", tool_name=call.name, tool_args=call.arguments
        )
        call = replace(call, arguments=verdict.input["tool_args"])
        if verdict.decision == "deny":
            return call, f"Refused. {verdict.reason}", verdict.context
        problem = self._problem(call) if "modified_args" in verdict.output else None
        if not problem and (verdict.decision == "ask" or self.tools[call.name].needs_approval):
            summary = f"Allow {_label(call)}? {verdict.reason}".strip()
            action = {"tool": call.name, "arguments": call.arguments}
            problem = await refusal(
                context.run, context.spec.hooks, f"{name}/approval", summary, action
            )
        return call, problem, verdict.context

    def _problem(self, call: ToolCall) -> str | None:
        if call.name not in self.tools:
            hint = suggestion(call.name, self.tools) or f" There are: {', '.join(self.tools)}."
            return f"There is no tool named {call.name!r}.{hint}"
        if isinstance(call.arguments, str):
            return "The arguments are not a JSON object."
        schema = self.tools[call.name].parameters
        try:  # with an empty registry, a $ref in a server's schema fetches nothing
            validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
            error = best_match(validator.iter_errors(call.arguments))
        except Exception as broken:
            return f"The tool's schema is broken: {broken!s:.200}"
        return error and f"Bad arguments at {error.json_path}: {error.message:.300}."

    async def _step(
        self, name: str, call: ToolCall, function: Any, *arguments: Any, tool: Tool | None = None
    ) -> ToolResult:
        breaker = tool.breaker if tool else None
        result: ToolResult = await self.context.run.step(
            name,
            function,
            *arguments,
            label=_label(call),
            reserve=_ONE_CALL,
            retry=Retry(max_attempts=1) if breaker else None,  # it may have had its effect
            breaker=breaker,
            wait_for_breaker=False,
        )
        return result

    async def _wait(self, name: str, tool: Tool, call: ToolCall, room: int) -> ToolResult:
        assert isinstance(call.arguments, dict)
        await self._step(name, call, _announce, call)
        result = await tool.use(self.context, name, **call.arguments)
        return await self.context.run.step(
            f"{name}/result", _finish, self, call, result, room, label=_label(call)
        )


def _label(call: ToolCall) -> str:
    values = call.arguments if isinstance(call.arguments, dict) else {}
    keys = ("pattern", "path", "command", "url", "event", "question", "action", "name")
    subject = next((str(values[key]) for key in keys if key in values), "")
    return " ".join(redact(f"{call.name} {subject}").split())[:100]


async def _announce(call: ToolCall) -> None:
    arguments = clip(redact(as_text(call.arguments)), 1000)
    current_step().emit("tool.started", _label(call), {"tool": call.name, "detail": arguments})


async def _refuse(toolbox: Toolbox, call: ToolCall, objection: str, room: int) -> ToolResult:
    await _announce(call)
    return await _finish(toolbox, call, ToolResult(objection, ok=False), room)


async def _call(toolbox: Toolbox, tool: Tool, call: ToolCall, room: int) -> ToolResult:
    assert isinstance(call.arguments, dict)
    await _announce(call)
    arguments = call.arguments | ({"room": room} if tool.fits_itself else {})
    try:
        result = await tool.use(toolbox.context, **arguments)
    except (OSError, ValueError) as error:
        result = ToolResult(str(getattr(error, "strerror", None) or error), ok=False)
    except AgentsamError as error:
        if error.code not in _MODEL_CAN_MEND or tool.breaker:  # a breaker must see the failure
            raise
        result = ToolResult(error.message, ok=False)
    return await _finish(toolbox, call, result, room)


async def _finish(toolbox: Toolbox, call: ToolCall, result: ToolResult, room: int) -> ToolResult:
    step, context = current_step(), toolbox.context
    text = result.text.encode(errors="replace").decode()
    text = context.redact_code(text) if call.name in _SHOW_CODE else context.redact(text)
    facts: dict[str, Any] = {"tool": call.name, "ok": result.ok, "detail": clip(text, 400)}
    if len(text) > room:
        facts["artifact"] = f"{step.name}/output"
        step.attach(facts["artifact"], clip(text, _MAX_ARTIFACT_CHARACTERS))
    await context.journal_changes(result.tree or context.tree)
    step.record("tool.completed", _label(call), facts)
    return replace(result, text=clip(text, room))
