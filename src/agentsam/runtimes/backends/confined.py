"""The sandbox as an outside agent has it: the user's whole machine, read-only, less its secrets.

Home and the temporary folders are private ones in which each entry of the real one is mounted. So
a program finds its scripts there and can make lock files beside them, and a workspace that is
opened later never appears.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentsam.runtimes import confinement
from agentsam.runtimes.agent_settings import AgentSettings
from agentsam.runtimes.backends.backend import Call
from agentsam.runtimes.backends.bubblewrap import Sandbox
from agentsam.runtimes.backends.layers import Mount
from agentsam.runtimes.environments import caches
from agentsam.runtimes.environments.caches import Cache
from agentsam.runtimes.environments.tool_settings import cleaned_for_agents
from agentsam.trees.temporary import PARENT_PREFIX

# Our own temporary folders, and those with the sockets or notes of the user's other sessions.
_OTHER_SESSIONS = re.compile(
    r"agentsam-\w{8}|(ssh|tmux|claude|codex|gemini|dbus|vscode)-.*|\..*-unix|krb5cc.*"
)
_MOST_TEMPORARY_ENTRIES = 100  # each mount makes the next one slower
_NAMES_COMMANDS = (".claude.json",)


class Confined(Sandbox):
    def finish(self, call: Call) -> None:
        self._settings.put_back()
        super().finish(call)

    def _machine(self, call: Call) -> Iterator[Mount]:
        yield from [("--ro-bind", "/", "/"), ("--proc", "/proc"), ("--dev", "/dev")]
        named = " ".join([*call.argv, *call.env.values(), *self.spec.host_variables().values()])
        for folder in {Path("/tmp"), Path("/var/tmp"), self.checkout.folder.parents[1]}:
            if folder.is_dir():
                yield "--tmpfs", folder
                yield from map(_shown, _temporary_entries(folder.resolve(), named))
        for home, private in self._homes.items():
            yield "--bind", private, home
            for entry in _entries(home):
                if entry.name in _NAMES_COMMANDS and entry in self._state:
                    if not os.path.lexists(private / entry.name):
                        shutil.copy(entry, private)
                elif not entry.name.startswith(PARENT_PREFIX):
                    yield _shown(entry)

    def _is_shown(self, place: Path) -> bool:
        return True

    def _place(self, path: Path) -> Path:
        return Path(os.path.realpath(path))

    @cached_property
    def _tools(self) -> list[Path]:
        return []

    @cached_property
    def _state(self) -> list[Path]:
        assert self.spec.confinement
        return confinement.own_state(self.spec.confinement)

    @cached_property
    def _settings(self) -> AgentSettings:
        assert self.spec.confinement
        return AgentSettings(self.spec.confinement)

    def _granted(self) -> Iterator[Mount]:
        yield from [("--ro-bind", self._file(text), path) for path, text in cleaned_for_agents()]
        yield from super()._granted()
        for path in (*self._state, *self.places(self.spec.settings.writable)):
            if path.name not in _NAMES_COMMANDS:
                yield "--bind", path, path
        for path in self._settings.read_only:
            yield "--ro-bind", path, path

    def _users_caches(self) -> list[Cache]:
        home = Path.home()
        written = [Cache(home / ".cache"), Cache(home / ".npm", must_be_writable=True)]
        written.append(Cache(caches.gradle_home(), must_be_writable=True))
        return [cache for cache in written if cache.folder.is_dir()] + super()._users_caches()


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [entry for entry in folder.iterdir() if not confinement.is_socket(entry)]
    return []


def _temporary_entries(folder: Path, named: str) -> list[Path]:
    """Those that the command or its variables name, and then the user's latest."""
    ranked = []
    for entry in _entries(folder):
        with contextlib.suppress(OSError):
            status = entry.lstat()
            rests = named.split(str(entry))[1:]
            is_named = any(not re.match(r"[\w.-]", rest) for rest in rests)
            is_own = status.st_uid == os.getuid() and not _OTHER_SESSIONS.fullmatch(entry.name)
            if (is_own or is_named) and not entry.name.startswith(PARENT_PREFIX):
                ranked.append((is_named, status.st_mtime, entry))
    return [entry for *_, entry in sorted(ranked, reverse=True)[:_MOST_TEMPORARY_ENTRIES]]


def _shown(entry: Path) -> Mount:
    if entry.is_symlink():
        return "--symlink", entry.readlink(), entry
    return "--ro-bind-try", entry, entry
