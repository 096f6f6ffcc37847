"""Whether a runtime can be used now and, if not, what to do about it."""

import contextlib
import shutil
import subprocess
import sys
from functools import cache
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.runtimes.backends.ssh.hosts import Machine
from agentsam.runtimes.settings import RuntimeSettings

_PROBE_SECONDS = 30


def problem_with(runtime: str | Machine, settings: RuntimeSettings) -> str | None:
    if isinstance(runtime, Machine):
        try:
            describe_machine(runtime)
        except AgentsamError as error:
            return error.message
    if runtime == "container":
        return _container_problem(settings)
    return _sandbox_problem() if runtime == "sandbox" else None


def sandbox_available() -> bool:
    return _sandbox_problem() is None


def describe_machine(machine: Machine) -> dict[str, Any]:
    from agentsam.runtimes.backends.ssh.connection import Connection  # most runs never need it

    with contextlib.closing(Connection(machine)) as connection:
        facts: dict[str, Any] = connection.ask("describe")
    for program in ("git", "tar"):
        if program not in facts["programs"]:
            raise invalid(f"The machine {machine.name} has no {program}; install it there.")
    return facts


def _sandbox_problem() -> str | None:
    if sys.platform != "linux":
        return "The sandbox needs Linux; the container runtime gives isolation here."
    if not (program := shutil.which("bwrap")):
        return "The sandbox needs bubblewrap; install the package of that name."
    if refusal := _refusal_of(program):
        return f"The sandbox cannot run here ({refusal}); it needs unprivileged user namespaces."
    return None


@cache
def _refusal_of(bwrap: str) -> str | None:
    probe = [bwrap, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    done = subprocess.run(probe, capture_output=True)
    return (done.stderr.decode(errors="replace").strip() or "bwrap") if done.returncode else None


def _container_problem(settings: RuntimeSettings) -> str | None:
    engine = settings.program
    if not settings.image:
        return 'The container runtime needs `image = "..."` under [runtimes] in agentsam.toml.'
    if not shutil.which(engine):
        return f"The container runtime needs {settings.engine or 'docker or podman'}; install it."
    command = [engine, *settings.engine_arguments, "image", "inspect", "--", settings.image]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return f"{engine} did not answer in {_PROBE_SECONDS} seconds; is it running?"
    if done.returncode == 0:
        return None
    reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (
        f"{engine} cannot use the image {settings.image} ({reason});"
        f" check that it runs, and then `{engine} pull {settings.image}`."
    )
