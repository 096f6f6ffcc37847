"""Who does the work: the [agent] and [mcp] sections of agentsam.toml, frozen into a run."""

import os
import shutil
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from agentsam.agents.endpoint import KEYS, Endpoint, missing_key
from agentsam.agents.external.access import secrets_of, started_by
from agentsam.agents.external.programs import PROGRAMS, Program
from agentsam.contracts.documents import Document, Id, Text, Trust
from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.values import milliseconds
from agentsam.engine.hooks.config import Hooks, load_hooks
from agentsam.system.project import SETTINGS_FILE, Project
from agentsam.system.redaction import is_secret_name

TOOLS = (
    "read_file",
    "list_files",
    "search",
    "edit_file",
    "write_file",
    "run_command",
    "wait",
    "ask_user",
    "request_approval",
    "spawn",
    "join",
    "handoff",
)
_USUAL_ADDRESSES = {"ollama": "http://localhost:11434/v1"}


class McpServer(Document):
    command: list[str] | None = Field(default=None, min_length=1)
    env: dict[str, str] = {}
    url: Text | None = None
    headers: dict[str, str] = {}
    tools: list[str] | None = None
    """Patterns of the tools to offer; by default all."""
    approve: list[str] = []
    """Patterns of the tools whose every call needs a person's yes."""
    trust: Trust = "external"
    timeout: float | str = 60

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either a command or a url")
        if self.url and not (self.url.startswith("env:") or is_plain_url(self.url)):
            raise ValueError("the url starts with http:// or https://, and holds no password")
        if self.headers if self.command else self.env:
            raise ValueError("env goes with a command, and headers with a url")
        milliseconds(self.timeout)
        return self

    @property
    def secrets(self) -> list[str]:
        """The variables that its settings name as `env:NAME`."""
        values = *(self.command or ()), self.url or "", *self.env.values(), *self.headers.values()
        return [value.removeprefix("env:") for value in values if value.startswith("env:")]


class AgentSpec(Endpoint):
    command: str | None = None
    name: str | None = None
    programs: dict[Id, Program] = {}
    secrets: list[str] = []
    """Variables that the agent's commands are given."""
    timeout: float | str = "1h"
    """How long an outside agent may work on one attempt."""

    fallbacks: list[Endpoint] = []
    max_turns: int = Field(default=100, ge=1)
    max_attempts: int = Field(default=5, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0)
    context_window: int | None = Field(default=None, ge=1000)
    stream: bool = True
    output_mode: Literal["tool", "native", "text"] = "tool"
    tools: list[str] = list(TOOLS)
    max_depth: int = Field(default=2, ge=0)
    """How many levels of co-workers and successors there may be."""
    max_wait: float | str = "24h"
    hosts: list[Text] = []
    """Those that `wait` may poll without a person's yes, from a runtime other than local."""

    hooks: Hooks = Field(default_factory=Hooks)
    mcp: dict[str, McpServer] = {}

    @model_validator(mode="after")
    def _check_durations(self) -> Self:
        milliseconds(self.timeout)
        milliseconds(self.max_wait)
        return self

    @property
    def built_in(self) -> bool:
        return self.model is not None

    @property
    def endpoints(self) -> list[Endpoint]:
        return [self, *self.fallbacks]

    @property
    def program(self) -> Program:
        return (PROGRAMS | self.programs)[self.name or ""]

    @property
    def outside_programs(self) -> list[Program]:
        """Those whose variables it gets. A known agent keeps its own under another command."""
        if self.name:
            return [self.program, *([PROGRAMS[self.name]] if self.name in PROGRAMS else [])]
        return started_by(self.command or "")

    def describe(self) -> str:
        if self.provider == "scripted":
            return "a scripted model"
        if self.model:
            return f"{self.model} at {self.base_url}" if self.base_url else self.model
        return self.name or f"the command `{self.command}`"


def choose_agent(
    project: Project,
    *,
    model: str | None = None,
    base_url: str | None = None,
    name: str | None = None,
    command: str | None = None,
) -> AgentSpec:
    """Flags win over the settings. Whatever can be known to be wrong is refused here."""
    spec = agent_settings(project)
    flags = {"model": model, "name": name, "command": command}
    if any(value is not None for value in flags.values()):
        # The settings' address and key belong to the settings' provider.
        same_provider = not spec.model or (model or "").lower().startswith(spec.provider.lower())
        elsewhere = (
            {} if model and same_provider else dict.fromkeys(("base_url", "api_key_env", "api"))
        )
        spec = spec.model_copy(update=flags | elsewhere)
    chosen = [value for value in (spec.model, spec.name, spec.command) if value is not None]
    if len(chosen) != 1:
        ways = "--model PROVIDER:NAME, --agent NAME or --agent-command CMD"
        if chosen:
            raise invalid(f"Choose only one of {ways} (model, name or command under [agent]).")
        raise invalid(
            f"No agent is chosen; give {ways}, or set one under [agent] in agentsam.toml."
        )
    if base_url is not None:
        spec = spec.model_copy(update={"base_url": base_url})
    if spec.built_in:
        fallbacks = [fallback.model_copy(update=_checked(fallback)) for fallback in spec.fallbacks]
        return spec.model_copy(update=_checked(spec) | {"fallbacks": fallbacks})
    if spec.base_url:
        raise invalid("--base-url goes with --model; an outside agent has settings of its own.")
    if spec.name is not None:
        _check_program(spec)
    elif not (spec.command or "").strip():
        raise invalid("The agent command is empty.")
    return spec


def agent_settings(project: Project) -> AgentSpec:
    spec = project.section("agent", AgentSpec)
    for section in ("hooks", "mcp"):
        if section in spec.model_fields_set:
            raise invalid(f"{SETTINGS_FILE}: write [{section}], not [agent.{section}].")
    for tool in spec.tools:
        if tool not in TOOLS:
            hint = suggestion(tool, TOOLS)
            raise invalid(f"{SETTINGS_FILE}: agent.tools: there is no tool named {tool!r}.{hint}")
    servers = project.section("mcp", dict[Id, McpServer])
    return spec.model_copy(update={"hooks": load_hooks(project), "mcp": servers})


def secret_names(spec: AgentSpec) -> list[str]:
    """The variables to pass to the agent's commands. The built-in agent's key is never one."""
    own = [] if spec.built_in else secrets_of(spec.outside_programs)
    return list(dict.fromkeys([*spec.secrets, *own]))


def _checked(endpoint: Endpoint) -> dict[str, Any]:
    """The model and its address, in a form that any later worker reads the same way."""
    provider, name = endpoint.provider.strip().lower(), endpoint.model_name.strip()
    if provider == "scripted":
        if not os.path.isfile(name):
            raise invalid(f"The scripted model's file {name!r} does not exist.")
        return {"model": f"scripted:{Path(name).resolve()}"}
    if not (provider and name):
        raise invalid(
            f"{endpoint.model!r} is not a model; write PROVIDER:NAME, such as anthropic:NAME or"
            " ollama:NAME. For any OpenAI-compatible server, write openai:NAME with --base-url."
        )
    if endpoint.api_key_env and not is_secret_name(endpoint.api_key_env):
        raise invalid(
            "api_key_env is the name of a variable, with KEY, TOKEN or SECRET as one of its words;"
            " that is what keeps its value from commands."
        )
    url = endpoint.base_url or os.environ.get(f"{provider.upper()}_BASE_URL") or None
    url = url or _USUAL_ADDRESSES.get(provider)
    if url is not None and not is_plain_url(url):
        raise invalid("A base URL looks like http://HOST:PORT/v1, and holds no user or password.")
    changes = {"model": f"{provider}:{name}", "base_url": url}
    if error := missing_key(endpoint.model_copy(update=changes)):
        raise invalid(error.message)
    if provider not in KEYS:  # the usual ones are spared the seconds that this import takes
        from agentsam.agents.providers.connecting import connect

        connect(endpoint.model_copy(update=changes))
    return changes


def is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        addressed = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return addressed and parts.scheme in ("http", "https") and parts.username is None


def _check_program(spec: AgentSpec) -> None:
    known = PROGRAMS | spec.programs
    if spec.name not in known:
        hint = suggestion(spec.name or "", known) or (
            f" Choose {', '.join(known)}, or add it under [agent.programs] in {SETTINGS_FILE}."
        )
        raise invalid(f"There is no agent named {spec.name!r}.{hint}")
    if not shutil.which(program := spec.program.command[0]):
        raise invalid(f"The agent {spec.name} needs the program {program}, which is not on PATH.")
