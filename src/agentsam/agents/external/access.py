"""What an outside agent needs to reach its model: variables, credentials on disk and hosts."""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentsam.agents.external.programs import PROGRAMS, Program
from agentsam.system.secret_variables import secrets_in

# Commands on this machine inherit these anyway, unless they hold a password.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_CLOUD_LOGINS = {
    "CLAUDE_CODE_USE_BEDROCK": "~/.aws",
    "CLAUDE_CODE_USE_FOUNDRY": "~/.azure",
    "CLAUDE_CODE_USE_VERTEX": "~/.config/gcloud",
    "GOOGLE_GENAI_USE_VERTEXAI": "~/.config/gcloud",
}
# The agent reports such a file itself.
_BROKEN_SETTINGS = (OSError, ValueError, LookupError, TypeError, AttributeError)


def started_by(command: str) -> list[Program]:
    """The known agents that a shell command starts."""
    start = r"(^|[;&|(\n])\s*(exec\s+)?(\w+=\S*\s+)*(\S*/)?"
    return [
        program
        for program in PROGRAMS.values()
        if re.search(rf"{start}{re.escape(program.command[0])}(\s|$)", command)
    ]


def secrets_of(programs: list[Program]) -> list[str]:
    """The names of those that are set, and that other commands are not given."""
    declared = [name for program in programs for name in program.secrets if name in os.environ]
    proxies = [name for name in _PROXIES if name in os.environ]
    withheld = [n for n in (*_own(programs), *proxies) if secrets_in(n, os.environ[n])]
    return [*declared, *withheld]


def settings_of(programs: list[Program]) -> dict[str, str]:
    """For runtimes that inherit nothing, where a key without its gateway would go astray.

    A path on this machine means nothing there.
    """
    values = {name: os.environ[name] for name in _own(programs)}
    return {n: v for n, v in values.items() if not (secrets_in(n, v) or v.startswith(("/", "~")))}


def logins_of(programs: list[Program]) -> list[str]:
    """Credentials on disk that are hidden from other agents, and that these log in with."""
    logins = [
        _CLOUD_LOGINS[name]
        for program in programs
        for name in _switched_on(program)
        if name in _CLOUD_LOGINS
    ]
    with contextlib.suppress(OSError):
        written = (Path.home() / ".env").read_text(errors="replace")
        if any(key in written for program in programs for key in program.secrets):
            logins.append("~/.env")
    return list(dict.fromkeys(logins))


def hosts_of(programs: list[Program]) -> list[str]:
    """Where their models are, gateways included."""
    hosts = []
    for program in programs:
        urls = [url for name, url in _in_effect(program).items() if name.endswith("_BASE_URL")]
        urls.append(_codex_provider(program).get("base_url", ""))
        hosts += [*program.hosts, *(urlsplit(url).netloc.rpartition("@")[2] for url in urls)]
    return list(filter(None, hosts))


def _own(programs: list[Program]) -> list[str]:
    patterns = []
    for program in programs:
        gateway = _codex_provider(program)
        patterns += [*program.variables, gateway.get("env_key", "")]
        patterns += gateway.get("env_http_headers", {}).values()
        for switch in _switched_on(program):
            patterns += program.variables_if.get(switch, [])
    return _matching(os.environ, patterns)


def _switched_on(program: Program) -> list[str]:
    values = _in_effect(program)
    return [name for name, value in values.items() if value.lower() not in ("", "0", "false")]


def _in_effect(program: Program) -> dict[str, str]:
    """Its own variables, as it will see them."""
    values = dict(os.environ) | _claude_variables(program)
    names = _matching(values, [*program.variables, *program.variables_if])
    return {name: values[name] for name in names}


def _matching(names: Iterable[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _claude_variables(program: Program) -> dict[str, str]:
    """From the user's settings alone: a repository's must not open a cloud's credentials."""
    if program.protocol != "claude":
        return {}
    file = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")
    try:
        return {name: str(value) for name, value in json.loads(file.read_bytes())["env"].items()}
    except _BROKEN_SETTINGS:
        return {}


def _codex_provider(program: Program) -> dict[str, Any]:
    """The gateway that Codex's settings choose."""
    if program.protocol != "codex":
        return {}
    file = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig"))
        return dict(settings["model_providers"][settings["model_provider"]])
    except _BROKEN_SETTINGS:
        return {}
