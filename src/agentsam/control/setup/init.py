"""Writes a project's first settings."""

import json
from collections.abc import Sequence
from typing import Any

from agentsam.contracts.errors import invalid
from agentsam.control.setup.detection import detect_tests
from agentsam.ecosystems.model import Detected
from agentsam.system.project import SETTINGS_FILE, Project

_TASK = """\
[task]
# The checks that prove a task done. agentsam runs them itself, on a clean copy of the result.
gates = [{gates}]
# How often a failure goes back to the agent.
max_revisions = 2
# Run with network when a manifest changes, and always in a container or on another machine.
# setup = {setup}
"""
_AGENT = """
[agent]
# Choose one here, or give --model, --agent or --agent-command with each run.
# model = "PROVIDER:NAME"
# name = "codex"
# command = "my-agent --prompt-file $AGENTSAM_PROMPT_FILE"
"""


def initialise(project: Project, gates: Sequence[str] = ()) -> dict[str, Any]:
    """Adds to a settings file that is there, and never changes what it says."""
    if not (project.root / ".git").exists():
        raise invalid(f"{project.root} is not in a git repository; run `git init` there first.")
    if "task" in project.settings:
        raise invalid(f"{SETTINGS_FILE} has a [task] section already; edit that instead.")
    if not all(gate.strip() and gate.encode(errors="ignore").decode() == gate for gate in gates):
        raise invalid("--gate takes a command, as UTF-8 text.")
    detected = detect_tests(project.root)
    chosen = [Detected(gate, "--gate") for gate in gates] or detected
    setup = " && ".join(found.setup for found in detected if found.setup) or "make install"
    text = _TASK.format(gates=", ".join(_string(c.gate) for c in chosen), setup=_string(setup))
    if "agent" not in project.settings:
        text += _AGENT
    file = project.root / SETTINGS_FILE
    try:
        before = file.read_bytes() if file.exists() else b""
        with file.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in before else "\n") as out:
            if before:
                out.write("\n" if before.endswith(b"\n") else "\n\n")
            out.write(text)
    except OSError as error:
        raise invalid(f"{file} cannot be written: {error.strerror}.") from None
    return {
        "path": str(file),
        "created": not before,
        "gates": [{"command": found.gate, "source": found.source} for found in chosen],
    }


def _string(text: str) -> str:
    """JSON's escapes are TOML's too, but TOML also forbids DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
