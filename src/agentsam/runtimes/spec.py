"""Where a run's commands execute, frozen so that the run outlives the shell that started it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentsam.contracts.errors import invalid, suggestion
from agentsam.runtimes.backends.ssh.hosts import BUILT_IN, Machine, enrolled
from agentsam.runtimes.probes import problem_with
from agentsam.runtimes.probes import sandbox_available as sandbox_available
from agentsam.runtimes.secrets import inheritable
from agentsam.runtimes.settings import RuntimeSettings, runtime_settings
from agentsam.system.project import Project
from agentsam.trees.snapshots import Start


@dataclass(frozen=True)
class RuntimeSpec:
    keep: str
    start: Start
    runtime: str
    path: str = os.defpath
    virtual_env: str | None = None
    secrets: list[str] = field(default_factory=list)
    """Names of variables to pass on. Their values are read where the command starts."""
    network: bool = False
    setup: str | None = None
    settings: RuntimeSettings = field(default_factory=RuntimeSettings)
    machine: Machine | None = None
    withheld: list[str] = field(default_factory=list)
    """Variables that are known to hold keys, whatever they are called."""

    @property
    def is_isolated(self) -> bool:
        """Whether commands are kept from the user's other files, and from other workspaces."""
        return self.runtime in ("sandbox", "container")

    @property
    def isolation(self) -> str:
        """For a receipt."""
        if self.machine:
            return f"another machine, {self.machine.destination}, with no isolation there"
        if not self.is_isolated:
            return "none"
        walls = f"{self.settings.program} container of {self.settings.image}"
        network = "with network" if self.network else "no network"
        return f"{'bubblewrap' if self.runtime == 'sandbox' else walls}, {network}"

    def named_secrets(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.secrets if name in os.environ}

    def host_variables(self) -> dict[str, str]:
        """The worker's variables, less its keys, with the PATH that the run started with."""
        variables = {n: value for n, value in inheritable().items() if n not in self.withheld}
        variables["PATH"] = self.path
        return variables | ({"VIRTUAL_ENV": self.virtual_env} if self.virtual_env else {})


def make_spec(
    project: Project,
    keep: str,
    start: Start,
    runtime: str,
    *,
    secrets: Sequence[str] = (),
    network: bool = False,
    setup: str | None = None,
    withheld: Sequence[str] = (),
) -> RuntimeSpec:
    machine = check_runtime(project, runtime)
    path, virtual_env = os.environ.get("PATH", os.defpath), os.environ.get("VIRTUAL_ENV")
    settings = runtime_settings(project)
    spec = RuntimeSpec(
        keep, start, runtime, path, virtual_env, list(secrets), network, setup, settings
    )
    return replace(spec, machine=machine, withheld=list(withheld))


def check_runtime(project: Project, name: str) -> Machine | None:
    """Refuses one that cannot be used now. Returns the machine, if the name is a machine's."""
    machines = {} if name in BUILT_IN else enrolled()
    if name not in (known := (*BUILT_IN, *machines)):
        hint = suggestion(name, known) or f" There are {', '.join(known)}."
        raise invalid(f"There is no runtime {name!r}.{hint}")
    if problem := problem_with(machines.get(name, name), runtime_settings(project)):
        raise invalid(problem)
    return machines.get(name)
