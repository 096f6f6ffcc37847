"""The runtimes that a project can use from here, each described as `agentsam.runtime.v1`."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from agentsam.contracts.authored import dotted, parse_authored
from agentsam.contracts.runtime import (
    RuntimeDescriptor,
    RuntimeRequirements,
    RuntimeSelection,
    select,
)
from agentsam.runtimes.backends.ssh.connection import describe_machine
from agentsam.runtimes.backends.ssh.hosts import Machine, enrolled
from agentsam.runtimes.backends.table import BACKENDS
from agentsam.runtimes.settings import runtime_settings
from agentsam.runtimes.spec import problem_with
from agentsam.system.project import Project

_EVERYWHERE = dict.fromkeys(("exec", "filesystem", "process", "snapshot"), True)
_ARCHITECTURES = {"aarch64": "arm64", "arm64": "arm64", "x86_64": "x86_64", "amd64": "x86_64"}
_CAPABILITY_OF_PROGRAM = {"git": "git", "docker": "docker", "nvidia-smi": "gpu"}


@dataclass(frozen=True)
class Offer:
    descriptor: RuntimeDescriptor
    machine: Machine | None = None
    problem: str | None = None
    """Why it is offline, and what to do."""


def inventory(project: Project, wanted: RuntimeRequirements | None = None) -> dict[str, Offer]:
    """Each is tried now, except those that could not meet `wanted` whatever their status."""
    settings = runtime_settings(project)
    offers = {name: Offer(descriptor) for name, descriptor in _built_in().items()}
    for name, machine in enrolled().items():
        offers[name] = Offer(RuntimeDescriptor.model_validate(machine.descriptor), machine)

    def tried(name: str) -> Offer:
        offer = offers[name]
        if wanted and any(m["field"] != "status" for m in wanted.mismatches(offer.descriptor)):
            return offer
        problem = problem_with(offer.machine or name, settings)
        descriptor = offer.descriptor.model_copy(
            update={"status": "offline" if problem else "ready"}
        )
        return replace(offer, descriptor=descriptor, problem=problem)

    with ThreadPoolExecutor(16) as pool:
        return dict(zip(offers, pool.map(tried, offers), strict=True))


def select_runtime(project: Project, requirements: Mapping[str, Any]) -> RuntimeSelection:
    wanted = parse_authored(
        RuntimeRequirements, dict(requirements), lambda at: dotted(("runtime_requirements", *at))
    )
    offers = inventory(project, wanted)
    return select({name: offer.descriptor for name, offer in offers.items()}, wanted)


def described(
    machine: Machine, provider: str, substrate: str, capabilities: Sequence[str]
) -> Machine:
    """The machine, with what it says of itself and what its owner says of it."""
    said = {"provider": provider, "substrate": substrate, "lifecycle": "persistent"}
    said |= {"runtime_adapter": "ssh", "transport": "ssh", "status": "ready"}
    stated = parse_authored(
        RuntimeDescriptor,
        said | {"capabilities": dict.fromkeys(capabilities, True)},
        lambda at: f"--{dotted(at)}",
    )
    found = _of_a_host(**describe_machine(machine))
    found["capabilities"] |= stated.capabilities
    return replace(machine, descriptor=stated.to_wire() | found)


def _of_a_host(system: str, machine: str, programs: Sequence[str]) -> dict[str, Any]:
    offered = {name: program in programs for program, name in _CAPABILITY_OF_PROGRAM.items()}
    return {
        "os": system.lower() if system in ("Linux", "Darwin") else "unknown",
        "architecture": _ARCHITECTURES.get(machine.lower(), "unknown"),
        "capabilities": _EVERYWHERE | offered | {"persistent_filesystem": True, "ports": True},
    }


def _built_in() -> dict[str, RuntimeDescriptor]:
    programs = [program for program in _CAPABILITY_OF_PROGRAM if shutil.which(program)]
    host = _of_a_host(platform.system(), platform.machine(), programs)
    host |= {"provider": "local", "runtime_adapter": "provider_native", "status": "ready"}
    host |= {"lifecycle": "ephemeral"}
    described = {}
    for name, backend in BACKENDS.items():
        facts = host | backend.facts
        facts["capabilities"] = _EVERYWHERE | facts["capabilities"]
        described[name] = RuntimeDescriptor.model_validate(facts)
    return described
