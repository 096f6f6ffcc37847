"""`agentsam.hooks.config.v1`. A run freezes it, with its `env:NAME` strings left unresolved."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from agentsam.contracts.authored import dotted, parse_authored
from agentsam.contracts.documents import Document, Text
from agentsam.contracts.errors import invalid, suggestion
from agentsam.system.authored_json import parse_json
from agentsam.system.project import SETTINGS_FILE, Project

FILES = ("agentsam.hooks.json", ".agentsam/hooks.json")
NAMES = (
    "session_start",
    "session_end",
    "user_prompt_submitted",
    "user_prompt_transformed",
    "pre_model_use",
    "post_model_use",
    "pre_tool_use",
    "post_tool_use",
    "post_tool_use_failure",
    "error_occurred",
    "agent_stop",
    "subagent_start",
    "subagent_stop",
    "notification",
)
Timeout = Annotated[int, Field(ge=1, le=600_000)]
SizeCap = Annotated[int, Field(ge=1, le=16 << 20)]


class _SnakeCase(Document):
    model_config = ConfigDict(alias_generator=None)


class CommandAdapter(_SnakeCase):
    type: Literal["command"]
    command: Text
    args: list[str] = []
    cwd: str = "."
    env: dict[str, str] = {}
    inherit_environment: bool = False
    timeout_ms: Timeout | None = None
    max_output_bytes: SizeCap = 1 << 20


class HttpAdapter(_SnakeCase):
    type: Literal["http"]
    url: Text
    headers: dict[str, str] = {}
    timeout_ms: Timeout | None = None
    max_response_bytes: SizeCap = 1 << 20


class PythonAdapter(_SnakeCase):
    type: Literal["python"]
    function: str = Field(pattern=r"^[\w.]+:\w+$")
    timeout_ms: Timeout | None = None


Adapter = Annotated[CommandAdapter | HttpAdapter | PythonAdapter, Field(discriminator="type")]


class HookEntry(_SnakeCase):
    adapter: Text
    id: Text | None = None
    priority: int = 100
    timeout_ms: Timeout | None = None
    failure_mode: Literal["open", "closed", "error"] | None = None
    enabled: bool = True
    metadata: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"adapter": data} if isinstance(data, str) else data


class Hooks(_SnakeCase):
    schema_id: Literal["agentsam.hooks.config.v1"] = Field(
        default="agentsam.hooks.config.v1", alias="schema"
    )
    adapters: dict[str, Adapter] = {}
    hooks: dict[str, list[HookEntry]] = {}
    folder: str = "."
    """Where the settings were found, from the project's root."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for hook, entries in self.hooks.items():
            if hook not in NAMES:
                raise invalid(f"there is no hook named {hook!r}.{suggestion(hook, NAMES)}")
            for entry in entries:
                if entry.adapter not in self.adapters:
                    hint = suggestion(entry.adapter, self.adapters)
                    raise invalid(f"there is no adapter named {entry.adapter!r}.{hint}")
        for name, adapter in self.adapters.items():
            cwd = adapter.cwd if isinstance(adapter, CommandAdapter) else "."
            if Path(os.path.normpath(cwd)).parts[:1] in (("..",), ("/",)):
                raise invalid(f"the cwd of {name!r} must be inside the folder of the settings.")
        return self

    def chain(self, hook: str) -> list[HookEntry]:
        """The enabled entries, each with an id, in the order in which they run."""
        named = [
            entry.model_copy(update={"id": entry.id or f"{hook}:{number}"})
            for number, entry in enumerate(self.hooks.get(hook, ()), 1)
            if entry.enabled
        ]
        return sorted(named, key=lambda entry: (entry.priority, entry.id))


def load_hooks(project: Project) -> Hooks:
    """From [hooks] in agentsam.toml, or from the nearest hooks file at or above the project."""
    path, folder = _nearest_file(project.root)
    if section := dict(project.section("hooks", dict[str, Any])):
        if path:
            raise invalid(f"Hooks are set in both {SETTINGS_FILE} and {path}; keep one.")
        data = {"adapters": section.pop("adapters", {}), "hooks": section}
        return parse_authored(Hooks, data, lambda at: f"{SETTINGS_FILE}: {dotted(at) or 'hooks'}")
    if path is None:
        return Hooks()
    try:
        data = parse_json(path.read_bytes(), path)
    except OSError as error:
        raise invalid(f"{path} cannot be read: {error.strerror}.") from None
    hooks = parse_authored(Hooks, data, lambda at: f"{path}: {dotted(at)}".removesuffix(": "))
    return hooks.model_copy(update={"folder": os.path.relpath(folder, project.root)})


def _nearest_file(root: Path) -> tuple[Path | None, Path]:
    for folder in (root, *root.parents):
        for path in (folder / name for name in FILES):
            # A stranger's file in a shared folder such as /tmp must not run commands as this user.
            if path.is_file() and (folder == root or path.stat().st_uid == os.getuid()):
                return path, folder
    return None, root


def from_environment(value: str) -> str:
    """`env:NAME` is read when it is used, so that no secret is stored with a run."""
    if not value.startswith("env:"):
        return value
    if value[4:] not in os.environ:
        raise invalid(f"The variable {value[4:]} is not set.")
    return os.environ[value[4:]]
