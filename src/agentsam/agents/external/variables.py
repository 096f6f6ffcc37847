"""The variables that an outside agent needs: its own login and gateway, and the network's."""

import os
import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

from agentsam.agents.external.programs import PROGRAMS, Program
from agentsam.system.secret_variables import secrets_in

# Commands on this machine inherit these anyway, unless they hold a password.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")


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


def _own(programs: list[Program]) -> list[str]:
    patterns = []
    for program in programs:
        patterns += program.variables
        for switch, more in program.variables_if.items():
            if os.environ.get(switch, "").lower() not in ("", "0", "false"):
                patterns += more
        if program.protocol == "codex":
            patterns += _of_codex_provider()
    return [name for name in os.environ if any(fnmatchcase(name, p) for p in patterns)]


def _of_codex_provider() -> list[str]:
    """Codex's settings name the variables of a gateway."""
    file = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig"))
        provider = settings["model_providers"][settings["model_provider"]]
    except (OSError, ValueError, LookupError):  # Codex reports a broken file itself
        return []
    return [provider.get("env_key", ""), *provider.get("env_http_headers", {}).values()]
