"""Commands under bubblewrap. They see the system, their toolchains and the checkout, no more."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentsam.runtimes.backends.backend import Call, Launch
from agentsam.runtimes.backends.mounted import Mounted
from agentsam.runtimes.environments.interpreters import Interpreters
from agentsam.runtimes.environments.toolchains import SYSTEM, toolchains
from agentsam.system.project import STATE_FOLDER
from agentsam.system.redaction import is_secret_file

ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev"),
)
# Root's commands own these, and so could read them with no capability at all.
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")


class Sandbox(Mounted):
    def launch(self, call: Call) -> Launch:
        root = self.project.root
        arguments: list[str | Path] = [shutil.which("bwrap") or "bwrap", *ISOLATION, *self._view]
        arguments += ["--bind", self.checkout.path, root, "--bind", call.exchange, call.exchange]
        shared = list(self.read_only())
        for path in shared:
            is_layered = self.absorbs_writes(path)
            arguments += _overlay(path) if is_layered else ["--ro-bind", path, path]
        for path in self.scratch([path for path in shared if not self.absorbs_writes(path)]):
            arguments += ["--tmpfs", path]
        if call.network:
            arguments.append("--share-net")
        arguments += ["--remount-ro", "/", "--chdir", root, "--", *self._limits(), *call.argv]
        variables = self.activated(self.spec.host_variables()) | {"TMPDIR": "/tmp"}
        return list(map(str, arguments)), variables | call.variables(call.exchange)

    def absorbs_writes(self, folder: Path) -> bool:
        """That needs bubblewrap 0.11, Linux 5.11 and a file system that can be overlaid."""
        if folder not in self._layered:
            probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", *_overlay(folder), "true"]
            self._layered[folder] = not subprocess.run(probe, capture_output=True).returncode
        return self._layered[folder]

    @cached_property
    def _layered(self) -> dict[Path, bool]:
        return {}

    @cached_property
    def _view(self) -> list[str | Path]:
        root, home = self.project.root, Path.home()
        # Our own interpreter counts: a gate may name it by its full path.
        programs = [*map(Path, self.spec.path.split(os.pathsep)), Path(sys.executable).parent]
        programs += [root / path / "bin" for path in self.spec.start.ignored]
        tools = toolchains(programs, [*self.linked(), Path("/etc/resolv.conf")], root)
        # Under another name, the user's own files would be tested instead of the checkout.
        aliases = Interpreters(root, self.spec).aliases()
        tools = [path for path in tools if not path.resolve().is_relative_to(root)]
        arguments: list[str | Path] = []
        for folder in SYSTEM:
            if folder.is_symlink():
                arguments += ["--symlink", folder.readlink(), folder]
            else:
                arguments += ["--ro-bind-try", folder, folder]
        for folder in dict.fromkeys((Path("/tmp"), Path("/var/tmp"), home)):
            if folder != Path("/") and (folder.exists() or folder != home):
                arguments += ["--tmpfs", folder]
        for path in tools:
            arguments += ["--ro-bind", path, path]
        for path in self._secrets(tools):
            arguments += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", os.devnull, path]
        for path in self.granted():
            arguments += ["--ro-bind", path, path]
        shown = {*SYSTEM, *tools, *self.granted()}
        for alias in aliases:
            if shown.isdisjoint((alias, *alias.parents)):
                arguments += ["--symlink", root, alias]
        return arguments

    def _secrets(self, tools: list[Path]) -> Iterator[Path]:
        """What the mounts above would show, and should not: ~/.cargo holds a token, for one."""
        places = list(map(Path, _SYSTEM_SECRETS))
        for folder in tools:
            with contextlib.suppress(OSError):
                places += [path for path in folder.iterdir() if _is_private(path.name)]
        url = os.environ.get("AGENTSAM_DATABASE_URL", "")
        if url.startswith("sqlite:///"):
            store = Path(url.removeprefix("sqlite:///")).resolve()
            places += store.parent.glob(f"{store.name}*")
        for place in places:
            is_shown = any(place.is_relative_to(folder) for folder in (*SYSTEM, *tools))
            if is_shown and os.path.exists(place) and not place.is_symlink():
                yield place

    def _limits(self) -> list[str]:
        settings = self.spec.settings
        options = []
        # Not the address space: Node and the JVM reserve far more of it than they use.
        for option, kind, wanted in (
            ("--data", resource.RLIMIT_DATA, settings.memory_mb * 1024 * 1024),
            ("--nproc", resource.RLIMIT_NPROC, settings.processes),
        ):
            ceiling = resource.getrlimit(kind)[1]
            if wanted and (ceiling == resource.RLIM_INFINITY or wanted < ceiling):
                options.append(f"{option}={wanted}")
        return [shutil.which("prlimit") or "prlimit", *options, "--"] if options else []


def _overlay(folder: Path) -> list[str]:
    return ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]


def _is_private(name: str) -> bool:
    return is_secret_file(name) or name == STATE_FOLDER
