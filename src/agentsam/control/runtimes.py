"""Listing runtimes, and enrolling machines."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.runtimes.backends.ssh.hosts import Machine, editing_machines, enrolled
from agentsam.runtimes.backends.table import BACKENDS, default_sandbox
from agentsam.runtimes.inventory import described, inventory
from agentsam.system.project import Project
from agentsam.work.compile.placing import why_no_sandbox
from agentsam.work.compile.settings import task_settings


def list_runtimes(project: Project) -> list[dict[str, Any]]:
    return [
        {
            "id": name,
            "runtime": offer.descriptor.to_wire(),
            "destination": offer.machine.destination if offer.machine else None,
            "problem": offer.problem,
        }
        for name, offer in inventory(project).items()
    ]


def lack_of_sandbox(project: Project, wanted: str | None) -> str | None:
    """What to tell someone whose task gets no sandbox although they did not ask for that."""
    if wanted or task_settings(project).runtime or default_sandbox():
        return None
    return f"{why_no_sandbox(project)} Until then, commands run as you, with all of your files."


def add_machine(
    name: str,
    destination: str,
    *,
    identity: Path | None = None,
    ssh_config: Path | None = None,
    python: str | None = None,
    provider: str = "custom",
    substrate: str = "host",
    capabilities: Sequence[str] = (),
) -> dict[str, Any]:
    """Connects first, so a machine that cannot be used is never enrolled."""
    machine = Machine(name, destination, _existing(identity), _existing(ssh_config), python)
    _refuse_taken(name, enrolled())
    try:
        machine = described(machine, provider, substrate, capabilities)
    except AgentsamError as error:
        if error.code != "runtime_unavailable" or error.details.get("loggedIn"):
            raise
        hint = f"`ssh {destination}` must log in without asking anything."
        raise invalid(f"{error.message.rstrip('.')}. {hint}") from None
    with editing_machines() as machines:
        _refuse_taken(name, machines)
        machines[name] = machine
    return {"id": name, "runtime": machine.descriptor, "destination": destination, "problem": None}


def remove_machine(name: str) -> None:
    if name in BACKENDS:
        raise invalid(f"{name!r} is built in, and cannot be removed.")
    with editing_machines() as machines:
        if not machines.pop(name, None):
            raise invalid(f"No machine is enrolled as {name!r}.{suggestion(name, machines)}")


def _refuse_taken(name: str, machines: dict[str, Machine]) -> None:
    if name in BACKENDS:
        raise invalid(f"{name!r} is the name of a built-in runtime.")
    if name in machines:
        raise invalid(f"{name!r} is enrolled already; `agentsam runtime remove {name}` frees it.")


def _existing(file: Path | None) -> str | None:
    if file is None:
        return None
    place = os.path.abspath(os.path.expanduser(file))
    if not os.path.exists(place):
        raise invalid(f"There is no file {file}.")
    return place
