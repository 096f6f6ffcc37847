"""Adds `agentsam check --hook` to a coding agent's settings for this repository."""

import json
import re
import shlex
import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import invalid, suggestion
from agentsam.system.authored_json import parse_json
from agentsam.system.project import Project

_SECONDS = 3600  # their own limits are as low as a minute, and a check runs the tests thrice


@dataclass(frozen=True)
class HookedAgent:
    settings: str
    prompt_event: str
    stop_event: str
    timeout: int
    """In the agent's own unit."""
    project_variable: str | None
    """It holds the folder that the agent was started in."""
    last_step: str


AGENTS = {
    "claude": HookedAgent(
        ".claude/settings.json",
        "UserPromptSubmit",
        "Stop",
        _SECONDS,
        "CLAUDE_PROJECT_DIR",
        "Start Claude Code at the top of the repository.",
    ),
    "codex": HookedAgent(
        ".codex/hooks.json",
        "UserPromptSubmit",
        "Stop",
        _SECONDS,
        None,
        "Codex skips hooks until you trust them: trust this folder, then both hooks in /hooks.",
    ),
    "gemini": HookedAgent(
        ".gemini/settings.json",
        "BeforeAgent",
        "AfterAgent",
        _SECONDS * 1000,
        "GEMINI_PROJECT_DIR",
        "Gemini CLI skips hooks in a folder that you have not trusted, so trust this one.",
    ),
}


def hooked_agent(name: str) -> HookedAgent:
    if name not in AGENTS:
        hint = suggestion(name, AGENTS) or f" There are {', '.join(AGENTS)}."
        raise invalid(f"There is no hook for {name!r}.{hint}")
    return AGENTS[name]


def add_stop_hook(project: Project, name: str) -> dict[str, Any]:
    """A hook of ours that is there stays as it is, with any flags that the user gave it."""
    agent = hooked_agent(name)
    file = project.root / agent.settings
    try:
        before = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
    except (OSError, UnicodeDecodeError) as error:
        raise invalid(f"{agent.settings} cannot be read as UTF-8 text: {error}.") from None
    settings = parse_json(before.encode(), agent.settings) if before.strip() else {}
    # Status 2 would be a veto, and is also ours for bad input.
    command = f"{_program()} check --hook {name} || exit 1"
    entry = {"hooks": [{"type": "command", "command": command, "timeout": agent.timeout}]}
    is_changed = False
    for event in (agent.prompt_event, agent.stop_event):
        groups = _groups(settings, event, agent.settings)
        if not re.search(r"agentsam.* check .*--hook", json.dumps(groups)):
            groups.append(entry)
            is_changed = True
    if is_changed:
        _write(file, settings, before)
    return {"path": str(file), "changed": is_changed, "next": agent.last_step}


def _groups(settings: Any, event: str, file: str) -> list[Any]:
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    groups = hooks.setdefault(event, []) if isinstance(hooks, dict) else None
    if not isinstance(groups, list):
        raise invalid(f"{file} was left as it is, since hooks.{event} cannot be a list in it.")
    return groups


def _program() -> str:
    """A virtual environment that is active now may not be when the agent starts."""
    found = shutil.which("agentsam")
    if found and not (Path(found).parents[1] / "pyvenv.cfg").exists():
        return "agentsam"
    own = shlex.quote(str(Path(sysconfig.get_path("scripts"), "agentsam")))
    return f'"$(command -v agentsam || echo {own})"'


def _write(file: Path, settings: Any, before: str) -> None:
    indent = re.search(r"(?m)^[ \t]+", before)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    target = file.resolve()
    draft = target.with_name(f"{target.name}.draft")
    try:
        target.parent.mkdir(exist_ok=True)
        newline = "\r\n" if "\r\n" in before else "\n"
        draft.write_text(text, "utf-8", errors="backslashreplace", newline=newline)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise invalid(f"{file} cannot be written: {error.strerror}.") from None
