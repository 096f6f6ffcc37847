"""Where a run's commands execute, frozen so that the run outlives the shell that started it."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from subprocess import run

from agentsam.contracts.errors import invalid, suggestion
from agentsam.runtimes.settings import RuntimeSettings, runtime_settings
from agentsam.runtimes.snapshots import Start
from agentsam.system.git import REPOSITORY_VARIABLES
from agentsam.system.project import Project
from agentsam.system.redaction import is_secret_name

_WITHHELD = re.compile(
    r"AGENTSAM_CONTROL_PLANE_.*|GIT_CONFIG_(COUNT|VALUE_\d+)|SSH_AUTH_SOCK|(OLD)?PWD"
    r"|.*(PASSWORD|TOKEN|SECRET|_PWD|_PASS|_PAT)"
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s]*:[^/\s]+@")


@dataclass(frozen=True)
class Site:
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

    def named_secrets(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.secrets if name in os.environ}

    def host_variables(self) -> dict[str, str]:
        """The worker's variables, less its keys, with the PATH that the run started with."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if name not in (*REPOSITORY_VARIABLES, "VIRTUAL_ENV")
            and not (is_secret_name(name) or _WITHHELD.fullmatch(name))
            and not _URL_WITH_PASSWORD.search(value)
        }
        if self.virtual_env:
            variables["VIRTUAL_ENV"] = self.virtual_env
        return variables | {"PATH": self.path}


def make_site(
    project: Project,
    keep: str,
    start: Start,
    runtime: str,
    *,
    secrets: Sequence[str] = (),
    network: bool = False,
    setup: str | None = None,
) -> Site:
    check_runtime(project, runtime)
    path, virtual_env = os.environ.get("PATH", os.defpath), os.environ.get("VIRTUAL_ENV")
    settings = runtime_settings(project)
    return Site(keep, start, runtime, path, virtual_env, list(secrets), network, setup, settings)


@cache
def sandbox_available() -> bool:
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and run(probe, capture_output=True).returncode == 0


def check_runtime(project: Project, name: str) -> None:
    if name not in ("local", "sandbox"):
        raise invalid(f"There is no runtime {name!r}.{suggestion(name, ('local', 'sandbox'))}")
    if name == "sandbox" and not sandbox_available():
        raise invalid("The sandbox needs bubblewrap, which is missing or cannot run here.")
