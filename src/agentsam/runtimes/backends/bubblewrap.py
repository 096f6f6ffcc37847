"""Commands under bubblewrap. They see the system, their toolchains and the checkout, no more.

Home is a private folder that lasts as long as the workspace, and /tmp is new for each command.
"""

import contextlib
import os
import resource
import shutil
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentsam.runtimes.backends.backend import Call, Launch
from agentsam.runtimes.backends.layers import Layers, Mount
from agentsam.runtimes.backends.mounted import Mounted
from agentsam.runtimes.environments import caches, copying
from agentsam.runtimes.environments.interpreters import Interpreters
from agentsam.runtimes.environments.tool_settings import cleaned_settings
from agentsam.runtimes.environments.toolchains import SYSTEM, toolchains
from agentsam.system.project import STATE_FOLDER
from agentsam.system.redaction import is_secret_file
from agentsam.trees.paths import is_direct, remove

_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# Root's commands own these, and so could read them with no capability at all.
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")


class Sandbox(Mounted):
    def furnish(self, *, private: bool) -> None:
        super().furnish(private=private)
        self._cargo_outputs  # noqa: B018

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
        yield from self._machine
        yield "--bind", self.scratch_folder, self.scratch_folder
        yield from self._caches(call)
        yield from self._exceptions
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
        for target, place in self._cargo_outputs.items():
            if target.is_dir():
                yield self._layers.mount(target, place, call)

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self.checkout.folder)

    @cached_property
    def _homes(self) -> dict[Path, Path]:
        """The private folder that stands for each."""
        homes = sorted({Path.home(), caches.account_home()} - {Path("/")})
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

    @cached_property
    def _machine(self) -> list[Mount]:
        mounts: list[Mount] = [("--proc", "/proc"), ("--dev", "/dev")]
        for folder in SYSTEM:
            if folder.is_symlink():
                mounts.append(("--symlink", folder.readlink(), folder))
            else:
                mounts.append(("--ro-bind-try", folder, folder))
        mounts += [("--tmpfs", "/tmp"), ("--tmpfs", "/var/tmp")]
        mounts += [("--bind", private, home) for home, private in self._homes.items()]
        return mounts + [("--ro-bind", path, path) for path in self._tools]

    def _is_shown(self, place: Path) -> bool:
        return any(place.is_relative_to(folder) for folder in (*SYSTEM, *self._tools))

    @cached_property
    def _exceptions(self) -> list[Mount]:
        """What must be hidden among the things shown, and what the user wants shown besides."""
        mounts: list[Mount] = []
        for path in self._secrets():
            if self._is_shown(path) and os.path.exists(path) and not path.is_symlink():
                mounts.append(
                    ("--tmpfs", path) if path.is_dir() else ("--ro-bind", os.devnull, path)
                )
        for number, (path, content) in enumerate(cleaned_settings()):
            cleaned = self.checkout.folder / f"settings-{number}"
            cleaned.write_bytes(content)
            mounts.append(("--ro-bind", cleaned, path))
        mounts += [("--ro-bind", path, path) for path in self.granted()]
        # Under another name, the user's own files would be tested instead of the checkout.
        for alias in Interpreters(self.project.root, self.spec).aliases():
            if not self._is_shown(alias) and not any(map(alias.is_relative_to, self.granted())):
                mounts.append(("--symlink", self.top, alias))
        return mounts

    def _secrets(self) -> Iterator[Path]:
        """What the machine's mounts would show, and should not: ~/.cargo holds a token, for one."""
        yield from map(Path, _SYSTEM_SECRETS)
        for folder in self._tools:
            with contextlib.suppress(OSError):
                yield from [path for path in folder.iterdir() if _is_private(path.name)]
        url = os.environ.get("AGENTSAM_DATABASE_URL", "")
        if url.startswith("sqlite:///"):
            store = Path(url.removeprefix("sqlite:///")).resolve()
            yield from store.parent.glob(f"{store.name}*")

    def _caches(self, call: Call) -> Iterator[Mount]:
        for cache in caches.users_caches():
            folder = cache.folder
            if folder.is_relative_to(self.top):
                continue
            if self.absorbs_writes(folder):
                yield self._layers.mount(folder, folder, call)
            elif not cache.must_be_writable:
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

    @cached_property
    def _cargo_outputs(self) -> dict[Path, Path]:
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


def _is_private(name: str) -> bool:
    return is_secret_file(name) or name == STATE_FOLDER
