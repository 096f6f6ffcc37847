"""Which runtime a task's agent and gates get, and what the receipt must say about that."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from agentsam.agents.external.access import hosts_of, logins_of
from agentsam.agents.external.programs import PROGRAMS, Program
from agentsam.agents.spec import AgentSpec
from agentsam.contracts.errors import invalid
from agentsam.runtimes.backends.table import BACKENDS, CONFINING, default_sandbox
from agentsam.runtimes.confinement import Confinement
from agentsam.runtimes.settings import runtime_settings
from agentsam.runtimes.spec import check_runtime
from agentsam.system.project import Project

_LONGEST_SCRIPT = 64 * 1024


@dataclass(frozen=True)
class Placement:
    agent: str
    gates: str
    confinement: Confinement | None = None


def place(project: Project, agent: AgentSpec | None, wanted: str | None) -> Placement:
    if wanted is not None:
        check_runtime(project, wanted)
    runtime = wanted or default_sandbox() or "local"
    if agent is None or wanted == "local":
        return Placement(runtime, runtime)
    if agent.built_in:
        if runtime == "local":
            raise invalid(
                f"{why_no_sandbox(project)} Or give --runtime container, or --runtime local to let"
                " the agent run commands as you."
            )
        return Placement(runtime, runtime)
    programs = _programs_of(project, agent)
    own = Confinement(
        state=[path for program in programs for path in program.state],
        readable=logins_of(programs),
    )
    if hosts := runtime_settings(project).hosts:
        return _with_hosts(project, runtime, own, [*hosts, *hosts_of(programs)])
    # To name the sandbox is to ask for a gate's narrow view, unless the agent needs its login.
    is_narrow = wanted == "sandbox" and not own.state
    return Placement(runtime, runtime, own if runtime in CONFINING and not is_narrow else None)


def why_no_sandbox(project: Project) -> str:
    return f"There is no sandbox here. {BACKENDS['sandbox'].problem(runtime_settings(project))}"


def logins_of_others(agent: AgentSpec | None, own: Confinement | None) -> list[str]:
    programs = PROGRAMS | (agent.programs if agent else {})
    paths = {path for program in programs.values() for path in program.state}
    return sorted(paths.difference(own.state if own else ()))


def _with_hosts(project: Project, runtime: str, own: Confinement, hosts: list[str]) -> Placement:
    """Refused where it could not be enforced."""
    if runtime not in (*CONFINING, "local"):
        raise invalid(f"`hosts` under [runtimes] cannot be enforced on {runtime}.")
    [(name, backend), *_] = [pair for pair in CONFINING.items() if pair[1].filters_hosts]
    if problem := backend.problem(runtime_settings(project)):
        raise invalid(f"`hosts` under [runtimes] is enforced by the {name} runtime. {problem}")
    return Placement(name, runtime, replace(own, hosts=list(dict.fromkeys(hosts))))


def _programs_of(project: Project, agent: AgentSpec) -> list[Program]:
    """The known agents that it starts, itself or through a script."""
    words = agent.program.command if agent.name else _words(agent.command or "")
    text = " ".join([*words, *(_script(project, word) for word in words)])
    found = [agent.program] if agent.name else []
    if any(program.state for program in found):
        return found
    known = PROGRAMS | agent.programs
    return found + [
        program
        for name, program in known.items()
        if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w./-])", text)
    ]


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _script(project: Project, word: str) -> str:
    file = Path(shutil.which(word) or project.root / os.path.expanduser(word))
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    if not is_readable or file.stat().st_size > _LONGEST_SCRIPT:
        return ""
    content = file.read_bytes()
    is_script = content.startswith(b"#!") or file.suffix in (".sh", ".py", ".js", ".mjs")
    return content.decode(errors="replace") if is_script else ""
