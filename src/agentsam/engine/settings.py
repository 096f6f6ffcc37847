"""The engine's sections of agentsam.toml."""

from collections.abc import Mapping
from dataclasses import replace

from agentsam.contracts.policies import (
    BUILT_IN_QUEUES,
    BreakerPolicy,
    Policies,
    QueuePolicy,
    Timeouts,
)
from agentsam.system.project import Project


def load_policies(project: Project, from_code: Mapping[str, QueuePolicy]) -> Policies:
    """A key in the file wins over the same key in code, and code over the built-in queues."""
    queues = BUILT_IN_QUEUES | dict(from_code)
    for name, written in project.section("queues", dict[str, QueuePolicy]).items():
        changes = {key: getattr(written, key) for key in project.settings["queues"][name]}
        queues[name] = replace(queues.get(name, QueuePolicy()), **changes)
    breakers = project.section("breakers", BreakerPolicy)
    timeouts = project.section("timeouts", Timeouts)
    return Policies(queues, breakers, timeouts, outbox="transport" in project.settings)
