"""The `[runtimes]` section of agentsam.toml."""

import re
import shutil
from dataclasses import dataclass, field
from typing import Literal

from agentsam.system.project import Project


@dataclass(frozen=True)
class RuntimeSettings:
    memory_mb: int = 8192
    processes: int = 4096
    """Zero lifts either limit."""
    readable: list[str] = field(default_factory=list)
    """More paths of this machine that the sandbox and containers may read."""
    writable: list[str] = field(default_factory=list)
    """More paths outside the repository that a confined agent may write."""
    hosts: list[str] = field(default_factory=list)
    """If any are given, a confined agent reaches only these and those of its model."""
    image: str | None = None
    engine: Literal["docker", "podman"] | None = None
    engine_arguments: list[str] = field(default_factory=list)
    run_arguments: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.memory_mb < 0 or self.processes < 0:
            raise ValueError("memory_mb and processes cannot be negative")
        for host in self.hosts:
            if not re.fullmatch(r"(\*\.)?[\w.-]+(:\d+)?", host):
                raise ValueError(f"{host!r} is not a host; write NAME, *.NAME or NAME:PORT")
        if self.image and self.image.startswith("-"):
            raise ValueError(f"{self.image!r} is not the name of an image")

    @property
    def program(self) -> str:
        return self.engine or ("podman" if shutil.which("podman") else "docker")


def runtime_settings(project: Project) -> RuntimeSettings:
    return project.section("runtimes", RuntimeSettings)
