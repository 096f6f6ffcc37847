"""Commands under bubblewrap. They see the system, their toolchains and the checkout, no more.

Home is a private folder that lasts as long as the workspace, and /tmp is new for each command.
"""

from __future__ import annotations

import contextlib
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from agentsam.runtimes.backends.backend import Call, Launch
from agentsam.runtimes.backends.layers import Layers, Mount
from agentsam.runtimes.backends.mounted import Mounted
from agentsam.runtimes.confinement import out_of_sight
from agentsam.runtimes.environments import caches, copying, own_code
from agentsam.runtimes.environments.interpreters import Interpreters
from agentsam.runtimes.environments.neighbours import is_private
from agentsam.runtimes.environments.tool_settings import cleaned_settings
from agentsam.runtimes.environments.toolchains import SYSTEM, toolchains
from agentsam.runtimes.settings import RuntimeSettings
from agentsam.trees.paths import is_direct, remove
from agentsam.trees.survey import is_dependencies

if TYPE_CHECKING:
    from agentsam.runtimes.spec import RuntimeSpec

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = (
    "AppArmor blocks bubblewrap here, as it does by default on Ubuntu 24.04. Install"
    " apparmor-profiles, copy /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to"
    " /etc/apparmor.d and load it with `apparmor_parser -r`; or run `sudo sysctl -w"
    " kernel.apparmor_restrict_unprivileged_userns=0`."
)


class Sandbox(Mounted):
    facts: ClassVar = {
        "substrate": "sandbox",
        "os": "linux",
        "capabilities": {"isolation": True, "git": True},
    }

    _cargo_outputs: dict[Path, Path] | None = None
    _has_finders: frozenset[Path] = frozenset()

    @classmethod
    def problem(cls, settings: RuntimeSettings) -> str | None:
        if sys.platform != "linux":
            return "The sandbox runtime needs Linux; srt and container give isolation here."
        if not (program := shutil.which("bwrap")):
            return "The sandbox needs bubblewrap; install the package of that name."
        if not (refusal := _refusal_of(program)):
            return None
        is_apparmor = _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1"
        # These are its words under AppArmor, whose setting a container may not show.
        if is_apparmor or "RTM_NEWADDR" in refusal or "uid map: Permission denied" in refusal:
            return f"The sandbox cannot start ({refusal}). {_APPARMOR_REMEDY}"
        return f"The sandbox cannot start ({refusal}); it needs unprivileged user namespaces."

    @classmethod
    def walls(cls, spec: RuntimeSpec) -> str:
        return "bubblewrap"

    def furnish(self, *, private: bool) -> None:
        super().furnish(private=private)
        if self._cargo_outputs is None:
            self._cargo_outputs = self._link_cargo_outputs()

    def launch(self, call: Call) -> Launch:
        mounts = [*self._mounts(call)]
        for mount in mounts:
            self._clear_the_way(Path(mount[-1]))
        arguments: list[str | Path] = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
        arguments += [option for mount in mounts for option in mount]
        if call.network:
            arguments.append("--share-net")
        arguments += ["--remount-ro", "/", "--chdir", self.top, "--", *self._limits(), *call.argv]
        variables = self.activated(self.spec.host_variables()) | {"TMPDIR": "/tmp"}
        variables |= caches.build_variables(variables, self.top, self.scratch_folder)
        if not self.absorbs_writes(caches.gradle_home() / "caches") and self._gradle_modules:
            variables["GRADLE_RO_DEP_CACHE"] = str(self.scratch_folder / "gradle")
        return list(map(str, arguments)), variables | call.variables(call.exchange)

    def finish(self, call: Call) -> None:
        self._layers.release(call)
        super().finish(call)

    def absorbs_writes(self, folder: Path) -> bool:
        return self._layers.can_cover(folder)

    def _mounts(self, call: Call) -> Iterator[Mount]:
        """In order: each covers what came before it."""
        around: list[Mount] = []
        for *options, path in (*self._machine(call), *self._caches(call), *self._exceptions):
            place = Path(path) if options[0] == "--symlink" else self._place(Path(path))
            if not place.is_relative_to(self.top):
                around.append((*options, place))
        around.append(("--bind", self.scratch_folder, self.scratch_folder))
        around += [
            ("--ro-bind-try", *pair) for pair in self.checkout.history.mounts(self.objects_at)
        ]
        # So the rule for the deepest path holds, and among equals the last.
        yield from sorted(around, key=lambda mount: len(Path(mount[-1]).parts))
        yield "--bind", self.checkout.path, self.top
        yield "--bind", call.exchange, call.exchange
        shared = list(self.read_only())
        for path in shared:
            if self.absorbs_writes(path):
                yield self._layers.mount(path, path, call)
            else:
                yield "--ro-bind", path, path
        for path in self.scratch([path for path in shared if not self.absorbs_writes(path)]):
            yield "--tmpfs", path
        for inner in (path / ".git" for path in shared):
            if inner.is_dir() and not inner.is_symlink():
                yield "--tmpfs", inner
        yield from self._finders(call, shared)
        for target, place in (self._cargo_outputs or {}).items():
            if target.is_dir():
                yield self._layers.mount(target, place, call)

    def _finders(self, call: Call, shared: list[Path]) -> Iterator[Mount]:
        """Over the user's environments that hold a copy of the project."""
        covered = set()
        for copy in self.spec.installed:
            packages = Path(copy.packages)
            is_users = not packages.is_relative_to(self.top) and self._is_shown(packages)
            is_users = is_users or any(map(packages.is_relative_to, shared))
            if is_users and self.absorbs_writes(packages):
                if packages not in self._has_finders:
                    layer = self._layers.writes(packages)
                    own_code.add_finder(layer, copy, self.top, is_whole=False)
                covered.add(packages)
        self._has_finders |= covered
        for packages in covered:
            yield self._layers.mount(packages, packages, call)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.checkout.folder)

    @cached_property
    def _homes(self) -> dict[Path, Path]:
        """The private folder that stands for each."""
        homes = sorted({self._place(Path.home()), self._place(caches.account_home())} - {Path("/")})
        usable = (home for home in homes if home.is_dir() and home not in SYSTEM)
        private = {home: self.checkout.folder / f"home-{n}" for n, home in enumerate(usable)}
        for folder in private.values():
            folder.mkdir()
        return private

    @cached_property
    def _tools(self) -> list[Path]:
        root = self.project.root
        # Our own interpreter counts: a gate may name it by its full path.
        programs = [*map(Path, self.spec.path.split(os.pathsep)), Path(sys.executable).parent]
        programs += [root / path / "bin" for path in self.spec.start.ignored]
        tools = toolchains(programs, [*self.linked(), Path("/etc/resolv.conf")], root)
        return [path for path in tools if not path.resolve().is_relative_to(root)]

    def _machine(self, call: Call) -> Iterator[Mount]:
        yield from [("--proc", "/proc"), ("--dev", "/dev")]
        for folder in SYSTEM:
            if folder.is_symlink():
                yield "--symlink", folder.readlink(), folder
            else:
                yield "--ro-bind-try", folder, folder
        yield from [("--tmpfs", "/tmp"), ("--tmpfs", "/var/tmp")]
        yield from [("--bind", private, home) for home, private in self._homes.items()]
        yield from [("--ro-bind", path, path) for path in self._tools]

    def _is_shown(self, place: Path) -> bool:
        return not self._shown.isdisjoint((place, *place.parents))

    @cached_property
    def _shown(self) -> set[Path]:
        return {*SYSTEM, *self._tools, *self.linked(), *self.neighbours(), *self.readable()}

    def _place(self, path: Path) -> Path:
        """Where a mount must go for commands to find it at `path`."""
        return path

    @cached_property
    def _exceptions(self) -> list[Mount]:
        """What must be hidden among the things shown, and what the user wants shown besides."""
        mounts: list[Mount] = []
        for path in dict.fromkeys(Path(os.path.realpath(path)) for path in self._secrets()):
            if os.path.isdir(path) and self._is_shown(path):
                mounts.append(("--tmpfs", path))
            elif os.path.exists(path) and self._is_shown(path):
                mounts.append(("--ro-bind", self._file(b""), path))
        mounts += [("--ro-bind", self._file(text), path) for path, text in cleaned_settings()]
        mounts += self._granted()
        # Under another name, the user's own files would be tested instead of the checkout.
        for alias in Interpreters(self.project.root, self.spec).aliases():
            if not self._is_shown(alias):
                mounts.append(("--symlink", self.top, alias))
        return mounts

    def _file(self, content: bytes) -> Path:
        file = self.checkout.folder / f"file-{os.urandom(6).hex()}"
        file.write_bytes(content)
        return file

    def _granted(self) -> Iterator[Mount]:
        for path in self.readable():
            yield "--ro-bind", path, path

    def _secrets(self) -> Iterator[Path]:
        """What the machine's mounts may show, and should not: ~/.cargo holds a token, for one."""
        yield from out_of_sight(self.project, self.spec.hidden)
        yield self.checkout.folder.parent
        for folder in (*self._tools, *self.neighbours()):
            with contextlib.suppress(OSError):
                yield from [path for path in folder.iterdir() if is_private(path.name)]

    def _users_caches(self) -> list[caches.Cache]:
        linked = [path for path in self.linked() if is_dependencies(path)]
        return caches.users_caches() + [caches.Cache(p) for p in (*linked, *self.neighbours())]

    def _caches(self, call: Call) -> Iterator[Mount]:
        for kept in self._users_caches():
            folder = kept.folder
            if self.absorbs_writes(folder):
                yield self._layers.mount(folder, folder, call)
            elif not kept.must_be_writable:
                yield "--ro-bind", folder, folder
            else:
                own = self._layers.writes(folder)
                # Gradle's wrapper cannot fetch Gradle again, and needs its lock file.
                is_needed = folder.name == "wrapper" and (self.top / "gradlew").exists()
                if is_needed and not any(own.iterdir()):
                    copying.copy(folder, own, copying.Moves({}))
                yield "--bind", own, folder
        if self._gradle_modules and not self.absorbs_writes(self._gradle_modules.parent):
            yield "--ro-bind", self._gradle_modules, self.scratch_folder / "gradle/modules-2"

    @cached_property
    def _gradle_modules(self) -> Path | None:
        modules = caches.gradle_home() / "caches/modules-2"
        return modules if os.path.isdir(modules) else None

    def _link_cargo_outputs(self) -> dict[Path, Path]:
        """The user's `target` folders. Each is behind a link, which `cargo clean` can remove."""
        places = {}
        for number, path in enumerate(self.spec.start.ignored):
            target, link = self.top / path, self.checkout.path / path
            is_free = is_direct(self.checkout.path, path) and not os.path.lexists(link)
            if is_free and caches.is_cargo_output(target) and self.absorbs_writes(target):
                with contextlib.suppress(OSError):  # the user is cleaning it, so start cold
                    writes = self._layers.writes(target)
                    caches.freeze_fingerprints(target, writes, self.checkout.made_ns)
                    places[target] = self.scratch_folder / f"target-{number}"
                    copying.link(places[target], link)
        return places

    def _clear_the_way(self, place: Path) -> None:
        """A link that a command left in a folder that lasts must not steer a later mount."""
        lasting = {**self._homes, self.scratch_folder: self.scratch_folder}
        for seen, folder in lasting.items():
            if place.is_relative_to(seen):
                for part in place.relative_to(seen).parts:
                    if (folder := folder / part).is_symlink():
                        remove(folder)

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


@cache
def _refusal_of(bwrap: str) -> str | None:
    probe = [bwrap, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    done = subprocess.run(probe, capture_output=True)
    return (done.stderr.decode(errors="replace").strip() or "bwrap") if done.returncode else None
