"""What `agentsam doctor` finds out about models, outside agents, MCP servers and hooks."""

import asyncio
import os
import shutil
from dataclasses import dataclass

from agentsam.agents.endpoint import KEYS, Endpoint
from agentsam.agents.external.programs import PROGRAMS
from agentsam.agents.spec import (
    AgentSpec,
    McpServer,
    agent_settings,
    choose_agent,
)
from agentsam.contracts.errors import REFUSING_STATUSES, AgentsamError, suggestion
from agentsam.engine.hooks.config import CommandAdapter, Hooks, HttpAdapter, from_environment
from agentsam.system.project import SETTINGS_FILE, Project

_SECONDS = 10
_ADDRESSES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


@dataclass(frozen=True)
class Probe:
    name: str
    ok: bool | None
    """None if it is absent, and nothing needs it."""
    detail: str
    fix: str | None = None


def probe_agents(project: Project) -> list[Probe]:
    """Contacts only the models and servers that the settings name, and spends no tokens."""
    try:
        spec = agent_settings(project)
    except AgentsamError as error:
        return [Probe("agent", False, error.message, "Correct that setting.")]
    return [
        *_choice(project, spec),
        *(_key(provider, variable) for provider, variable in KEYS.items()),
        *(_program(spec, name) for name in PROGRAMS | spec.programs),
        *(asyncio.run(_mcp_server(project, name, server)) for name, server in spec.mcp.items()),
        *(_adapter(project, spec.hooks, name) for name in spec.hooks.adapters),
    ]


def _choice(project: Project, spec: AgentSpec) -> list[Probe]:
    if (spec.model, spec.name, spec.command) == (None, None, None):
        fix = f"Set model, name or command under [agent] in {SETTINGS_FILE}."
        return [Probe("agent", None, "None is set, so each run must choose one.", fix)]
    try:
        spec = choose_agent(project)
    except AgentsamError as error:
        return [Probe("agent", False, error.message, f"See [agent] in {SETTINGS_FILE}.")]
    endpoints = [spec, *spec.fallbacks] if spec.built_in else []
    real = [endpoint for endpoint in endpoints if endpoint.provider in KEYS]
    return [Probe("agent", True, spec.describe()), *map(_model, real)]


def _model(endpoint: Endpoint) -> Probe:
    import httpx

    name = f"model {endpoint.model}"
    url = (endpoint.base_url or _ADDRESSES[endpoint.provider]).rstrip("/")
    key = os.environ.get(endpoint.key_name or "") or "none"
    path, headers = "/models", {"Authorization": f"Bearer {key}"}
    if endpoint.provider == "anthropic":
        path, headers = "/v1/models", {"x-api-key": key, "anthropic-version": "2023-06-01"}
    try:
        response = httpx.get(url + path, headers=headers, timeout=_SECONDS)
    except (httpx.HTTPError, ValueError) as error:  # its text could quote the key
        why = f"{url} cannot be reached ({type(error).__name__})."
        return Probe(name, False, why, "Start the server, or correct base_url.")
    if response.status_code in REFUSING_STATUSES:
        return Probe(
            name, False, f"{url} refuses the key.", f"Set {endpoint.key_name} to a valid key."
        )
    try:
        listed = [str(model["id"]) for model in response.json()["data"]]
    except (ValueError, LookupError, TypeError):
        why = f"{url} answers with status {response.status_code}, and no list of models."
        return Probe(name, False, why, "Check base_url; for OpenAI's API it ends in /v1.")
    if endpoint.model_name in listed:
        return Probe(name, True, f"{url} serves it.")
    # An alias is not listed, and a server with one model often takes any name.
    hint = suggestion(endpoint.model_name, listed)
    return Probe(name, True, f"{url} answers, but does not list that name.{hint}")


def _key(provider: str, variable: str) -> Probe:
    name = f"provider {provider}"
    if os.environ.get(variable):
        return Probe(name, True, f"{variable} is set.")
    return Probe(name, None, f"{variable} is not set.", f"Set it to use --model {provider}:NAME.")


def _program(spec: AgentSpec, name: str) -> Probe:
    program = (PROGRAMS | spec.programs)[name].command[0]
    if found := shutil.which(program):
        return Probe(f"agent {name}", True, found)
    is_own = name in spec.programs
    fix = f"Install {program}." if is_own else f"npm install -g {PROGRAMS[name].package}"
    is_needed = is_own or name == spec.name
    return Probe(f"agent {name}", False if is_needed else None, f"{program} is not on PATH.", fix)


async def _mcp_server(project: Project, name: str, server: McpServer) -> Probe:
    from agentsam.agents.mcp_client import McpConnection
    from agentsam.agents.tools.mcp import chosen_tools

    connection = McpConnection(name, server, project.root, os.environ.get("PATH", os.defpath))
    try:
        tools = chosen_tools(name, server, await connection.tools())
    except AgentsamError as error:
        return Probe(f"mcp {name}", False, error.message, f"See [mcp.{name}] in {SETTINGS_FILE}.")
    finally:
        await connection.close()
    return Probe(f"mcp {name}", True, f"Tools offered: {len(tools)}.")


def _adapter(project: Project, hooks: Hooks, name: str) -> Probe:
    """A hook is not called, since that could notify someone."""
    adapter, label = hooks.adapters[name], f"hook {name}"
    try:
        if isinstance(adapter, HttpAdapter):
            list(map(from_environment, (adapter.url, *adapter.headers.values())))
        elif isinstance(adapter, CommandAdapter):
            parts = adapter.command, *adapter.args, *adapter.env.values()
            program, *_ = map(from_environment, parts)
            folder = project.root / hooks.folder / adapter.cwd
            if not shutil.which(folder / program if "/" in program else program):
                why = f"{adapter.command} cannot be run."
                return Probe(label, False, why, "Install it, or make it executable.")
    except AgentsamError as error:
        return Probe(label, False, error.message, "Set it where the worker runs.")
    return Probe(label, True, f"A {adapter.type} hook; not called.")
