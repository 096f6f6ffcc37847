"""Where a run's commands execute, frozen so that the run outlives the shell that started it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.runtimes.backends.backend import Runtime
from agentsam.runtimes.backends.ssh.backend import Ssh
from agentsam.runtimes.backends.ssh.connection import describe_machine
from agentsam.runtimes.backends.ssh.hosts import Machine, enrolled
from agentsam.runtimes.backends.table import BACKENDS, CONFINING
from agentsam.runtimes.confinement import Confinement
from agentsam.runtimes.environments import neighbours, own_code
from agentsam.runtimes.environments.interpreters import prefixes
from agentsam.runtimes.environments.own_code import Installed
from agentsam.runtimes.secrets import inheritable
from agentsam.runtimes.settings import RuntimeSettings, runtime_settings
from agentsam.system.project import Project
from agentsam.trees.objects import Objects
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
    confinement: Confinement | None = None
    hidden: list[str] = field(default_factory=list)
    """Paths that no isolated command may read: hidden gates, and other agents' logins."""
    neighbours: list[str] = field(default_factory=list)
    """The projects beside the repository that it depends on, from its top."""
    installed: list[Installed] = field(default_factory=list)
    python_sources: list[str] = field(default_factory=list)
    """Folders of the checkout that go before any installed copy of their modules."""

    @property
    def backend(self) -> type[Runtime]:
        if self.machine:
            return Ssh
        return (CONFINING if self.confinement else BACKENDS)[self.runtime]

    @property
    def is_isolated(self) -> bool:
        return self.backend.is_isolated

    @property
    def isolation(self) -> str:
        """For a receipt."""
        if self.machine:
            return f"another machine, {self.machine.destination}, with no isolation there"
        walls = self.backend.walls(self)
        if not self.is_isolated:
            return walls
        if self.confinement and self.confinement.hosts:
            return f"{walls}, confined, reaching only {', '.join(self.confinement.hosts)}"
        if self.confinement:
            return f"{walls}, confined, with network"
        return f"{walls}, {'with network' if self.network else 'no network'}"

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
    confinement: Confinement | None = None,
    hidden: Sequence[str] = (),
) -> RuntimeSpec:
    spec = RuntimeSpec(
        keep,
        start,
        runtime,
        machine=check_runtime(project, runtime),
        path=os.environ.get("PATH", os.defpath),
        virtual_env=os.environ.get("VIRTUAL_ENV"),
        secrets=list(secrets),
        network=network or confinement is not None,
        setup=setup,
        settings=runtime_settings(project),
        withheld=list(withheld),
        confinement=confinement,
        hidden=list(hidden),
    )
    return _with_surroundings(project, spec)


def _with_surroundings(project: Project, spec: RuntimeSpec) -> RuntimeSpec:
    """Found once for a run, so that opening a workspace stays cheap."""
    root, objects = project.root, Objects(project, spec.keep)
    entries = objects.entries(spec.start.tree)
    named = [path for path in entries if neighbours.MANIFEST.fullmatch(path)]
    manifests = dict(zip(named, objects.contents(entries[path].id for path in named), strict=True))
    projects = own_code.python_projects(manifests)
    installed, sources = [], []
    if spec.backend.has_environment:
        folders = (f for prefix in prefixes(root, spec) for f in prefix.glob("lib/py*/*-packages"))
        environments = sorted({folder.resolve() for folder in folders})
        installed = list(own_code.installed_copies(root, projects, entries, environments))
    if spec.setup or not spec.backend.has_environment:
        sources = own_code.likely_sources(projects, entries)
    sources += [folder for copy in installed for folder in copy.sources.values()]
    return replace(
        spec,
        neighbours=neighbours.trusted(root, manifests, spec.start.head),
        installed=installed,
        python_sources=list(dict.fromkeys(sources)),
    )


def check_runtime(project: Project, name: str) -> Machine | None:
    """Refuses one that cannot be used now. Returns the machine, if the name is a machine's."""
    machines = {} if name in BACKENDS else enrolled()
    if name not in (known := (*BACKENDS, *machines)):
        hint = suggestion(name, known) or f" There are {', '.join(known)}."
        raise invalid(f"There is no runtime {name!r}.{hint}")
    if problem := problem_with(machines.get(name, name), runtime_settings(project)):
        raise invalid(problem)
    return machines.get(name)


def problem_with(runtime: str | Machine, settings: RuntimeSettings) -> str | None:
    if isinstance(runtime, str):
        return BACKENDS[runtime].problem(settings)
    try:
        describe_machine(runtime)
    except AgentsamError as error:
        return error.message
    return None
