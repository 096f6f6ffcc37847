"""The tools of the MCP servers in agentsam.toml, as they were listed when the attempt began."""

import asyncio
import re
from fnmatch import fnmatchcase
from functools import partial
from hashlib import sha256
from importlib import import_module
from typing import Any

from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import clip
from agentsam.agents.spec import McpServer
from agentsam.agents.tools.tool import Tool, ToolResult
from agentsam.contracts.errors import invalid, suggestion
from agentsam.system.project import SETTINGS_FILE

_MAX_DESCRIPTION_CHARACTERS = 2000
_MAX_NAME_CHARACTERS = 64  # what providers accept


async def mcp_tools(context: AgentContext) -> list[Tool]:
    tools = []
    for name, server in context.spec.mcp.items():
        address = sha256(repr((server.command, server.url)).encode()).hexdigest()[:8]
        breaker = f"mcp:{name}:{address}"
        listed = await context.run.step(
            f"{context.scope}/mcp-{name}", _list, context, name, label=f"List the tools of {name}"
        )
        tools += [
            Tool(
                _offered_name(name, tool["name"]),
                clip(tool["description"], _MAX_DESCRIPTION_CHARACTERS),
                tool["schema"],
                partial(_call, name, tool["name"]),
                trust=server.trust,
                needs_approval=any(_fits(tool["name"], pattern) for pattern in server.approve),
                breaker=breaker,
            )
            for tool in listed
        ]
    return tools


def chosen_tools(name: str, server: McpServer, found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A pattern that fits no tool is refused: a typo must not let a call skip its approval."""
    names = [tool["name"] for tool in found]
    for key, patterns in (("tools", server.tools or ()), ("approve", server.approve)):
        for pattern in patterns:
            if not any(_fits(tool, pattern) for tool in names):
                raise invalid(
                    f"{SETTINGS_FILE}: mcp.{name}.{key}: the server has no tool like"
                    f" {pattern!r}.{suggestion(pattern, names)}"
                )
    wanted = ["*"] if server.tools is None else server.tools
    return [tool for tool in found if any(_fits(tool["name"], pattern) for pattern in wanted)]


def _fits(tool: str, pattern: str) -> bool:
    return fnmatchcase(tool.lower(), pattern.lower())


def _offered_name(server: str, tool: str) -> str:
    whole = f"{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)[:_MAX_NAME_CHARACTERS]
    return whole if plain == whole else f"{plain[:57]}_{sha256(whole.encode()).hexdigest()[:6]}"


async def _list(context: AgentContext, name: str) -> list[dict[str, Any]]:
    found = await (await _connection(context, name)).tools()
    return chosen_tools(name, context.spec.mcp[name], context.redact(found))


async def _call(server: str, tool: str, context: AgentContext, /, **arguments: Any) -> ToolResult:
    return ToolResult(*await (await _connection(context, server)).call(tool, arguments))


async def _connection(context: AgentContext, name: str) -> Any:
    if name not in context.connections:
        client = await asyncio.to_thread(import_module, "agentsam.agents.mcp_client")
        place = context.run.project.root, context.site.path
        context.connections[name] = client.McpConnection(name, context.spec.mcp[name], *place)
    return context.connections[name]
