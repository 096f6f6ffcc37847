"""Commands in a container, through the docker or podman command.

Each call has a container of its own, whose first process only reads a pipe that we hold. So it
ends, with all that is in it, when the call is over or when we die. The command enters by `exec`.
"""

from __future__ import annotations

import contextlib
import csv
import hashlib
import io
import os
import re
import shutil
import socket
import subprocess
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from agentsam.contracts.errors import AgentsamError
from agentsam.runtimes.backends.backend import Call, Launch
from agentsam.runtimes.backends.lifeline import Lifeline
from agentsam.runtimes.backends.mounted import Mounted
from agentsam.runtimes.environments.neighbours import is_private
from agentsam.runtimes.settings import RuntimeSettings
from agentsam.system.project import Project
from agentsam.trees.checkout import Checkout

if TYPE_CHECKING:
    from agentsam.runtimes.spec import RuntimeSpec

_HOME = "/agentsam/home"
_EXCHANGE = "/agentsam/exchange"
_PROBE_SECONDS = 30
_SWEEP_SECONDS = 60
_ISOLATION = (
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--security-opt=label=disable",  # or SELinux would have us relabel the user's files
    "--tmpfs=/tmp:rw,exec,mode=1777",
)
# The image decides PATH, so it can be extended only from inside.
_ENTER = 'PATH="${VIRTUAL_ENV:+$VIRTUAL_ENV/bin:}$HOME/.local/bin:$PATH"; exec "$@"'
_READ_BY_THE_ENGINE = re.compile(r"PATH|HOME|TMPDIR|(DOCKER|CONTAINERS?|XDG)_.*")


class Container(Mounted):
    has_environment = False
    facts: ClassVar = {
        "substrate": "container",
        "os": "linux",
        "runtime_adapter": "docker_engine",
        "capabilities": {"isolation": True},
    }

    @classmethod
    def problem(cls, settings: RuntimeSettings) -> str | None:
        engine, image = settings.program, settings.image
        if not image:
            return 'The container runtime needs `image = "..."` under [runtimes] in agentsam.toml.'
        if not shutil.which(engine):
            needed = settings.engine or "docker or podman"
            return f"The container runtime needs {needed}; install it."
        command = [engine, *settings.engine_arguments, "image", "inspect", "--", image]
        try:
            done = subprocess.run(command, capture_output=True, timeout=_PROBE_SECONDS)
        except subprocess.TimeoutExpired:
            return f"{engine} did not answer in {_PROBE_SECONDS} seconds; is it running?"
        if done.returncode == 0:
            return None
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return (
            f"{engine} cannot use the image {image} ({reason});"
            f" check that it runs, and then `{engine} pull {image}`."
        )

    @classmethod
    def is_installed(cls) -> bool:
        return bool(shutil.which(RuntimeSettings().program))

    @classmethod
    def walls(cls, spec: RuntimeSpec) -> str:
        return f"{spec.settings.program} container of {spec.settings.image}"

    def __init__(self, project: Project, spec: RuntimeSpec, checkout: Checkout) -> None:
        super().__init__(project, spec, checkout)
        self._engine = [spec.settings.program, *spec.settings.engine_arguments]
        self._lifelines: dict[Call, Lifeline] = {}
        # It lasts from call to call, so that what `setup` installs for the user stays.
        self._home = checkout.folder / "home"
        self._home.mkdir(exist_ok=True)
        owner = os.fsencode(f"{socket.gethostname()}:{os.getuid()}:{checkout.folder.parent}")
        self._label = f"agentsam.owner={hashlib.sha256(owner).hexdigest()[:16]}"
        self._sweep()

    def launch(self, call: Call) -> Launch:
        name = f"{self.checkout.folder.name}.{call.exchange.name}"
        image = self.spec.settings.image or ""
        options = ["--rm", "-i", "--pull=never", f"--name={name}", f"--label={self._label}"]
        options += self._options(call)
        lifeline = self._lifelines[call] = Lifeline(
            [*self._engine, "run", *options, "--entrypoint=/bin/sh", "--", image, "-c", "echo; cat"]
        )
        if not lifeline.read_line():
            message = f"The container cannot be started: {lifeline.last_words()}"
            raise AgentsamError("runtime_unavailable", message)
        variables = {"HOME": _HOME} | call.variables(_EXCHANGE)
        if self.spec.setup and (self.checkout.path / ".venv/pyvenv.cfg").exists():
            variables["VIRTUAL_ENV"] = f"{self.top}/.venv"
        # Arguments are visible to other users, so values go in the environment where they can.
        unseen = {n: v for n, v in variables.items() if not _READ_BY_THE_ENGINE.fullmatch(n)}
        named = [f"--env={n}" if n in unseen else f"--env={n}={v}" for n, v in variables.items()]
        enter = ["exec", "-i", *named, name, "/bin/sh", "-c", _ENTER, "sh", *call.argv]
        return [*self._engine, *enter], os.environ | unseen

    def interrupt(self, call: Call) -> bool:
        if lifeline := self._lifelines.pop(call, None):
            lifeline.close()
        return True

    def finish(self, call: Call) -> None:
        self.interrupt(call)
        super().finish(call)

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for lifeline in self._lifelines.values():
                stack.callback(lifeline.close)

    def _sweep(self) -> None:
        """Podman keeps the record of a container whose monitor was killed along with it."""
        ask = partial(subprocess.run, capture_output=True, text=True, timeout=_SWEEP_SECONDS)
        listing = ["ps", "-a", f"--filter=label={self._label}", "--format={{.Names}}"]
        workspaces = self.checkout.folder.parent
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # the launch will say why
            names = ask([*self._engine, *listing]).stdout.split()
            if stale := [n for n in names if not (workspaces / n.partition(".")[0]).exists()]:
                ask([*self._engine, "rm", "-f", *stale])

    def _options(self, call: Call) -> list[str]:
        settings, shared = self.spec.settings, list(self.read_only())
        options = [*_ISOLATION, f"--workdir={self.top}", f"--user={os.getuid()}:{os.getgid()}"]
        if self._engine[0] == "podman":
            options += ["--http-proxy=false", *(["--userns=keep-id"] if os.getuid() else [])]
        options += [] if call.network else ["--network=none"]
        options += [f"--memory={settings.memory_mb}m"] if settings.memory_mb else []
        options += [f"--pids-limit={settings.processes}"] if settings.processes else []
        writable = {self.checkout.path: self.top, self._home: _HOME, call.exchange: _EXCHANGE}
        options += [_mount("bind", f"source={s}", f"target={t}") for s, t in writable.items()]
        for path in dict.fromkeys((*shared, *self.linked(), *self.readable())):
            options.append(_mount("bind", f"source={path}", f"target={path}", "readonly"))
        parts = [p for top in self.neighbours() for p in top.iterdir() if not is_private(p.name)]
        shown = [(part, part) for part in parts if not part.is_symlink()]
        for source, target in (*shown, *self.checkout.history.mounts(self.objects_at)):
            options.append(_mount("bind", f"source={source}", f"target={target}", "readonly"))
        options += [_mount("tmpfs", f"target={path}") for path in self.scratch(shared)]
        return [*options, *settings.run_arguments]


def _mount(kind: str, *fields: str | Path) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([f"type={kind}", *fields])
    return f"--mount={line.getvalue()}"
