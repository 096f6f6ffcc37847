"""Commands under @anthropic-ai/sandbox-runtime: Seatbelt on macOS, and bubblewrap on Linux.

It cannot show one folder at another's path, so the checkout is furnished as on `local`. It can
narrow the network to a list of hosts, through a proxy of its own.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from agentsam.runtimes import confinement
from agentsam.runtimes.agent_settings import AgentSettings
from agentsam.runtimes.backends.backend import Call, Launch
from agentsam.runtimes.backends.bubblewrap import Sandbox
from agentsam.runtimes.backends.local import Local
from agentsam.runtimes.environments import caches, copying
from agentsam.runtimes.environments.tool_settings import cleaned_for_agents, cleaned_settings
from agentsam.runtimes.settings import RuntimeSettings

if TYPE_CHECKING:
    from agentsam.runtimes.spec import RuntimeSpec

# The user's own are read-only here, and these tools must write theirs.
_PRIVATE_CACHES = ("GOCACHE", "GRADLE_USER_HOME", "UV_CACHE_DIR", "npm_config_cache")


class Srt(Local):
    is_isolated = True
    filters_hosts = True
    facts: ClassVar = {"substrate": "sandbox", "capabilities": {"isolation": True, "git": True}}

    @classmethod
    def problem(cls, settings: RuntimeSettings) -> str | None:
        if not _library() or not shutil.which("node"):
            return "The srt runtime needs `npm install -g @anthropic-ai/sandbox-runtime`."
        needed = ("rg", "socat") if sys.platform == "linux" else ("rg",)
        if missing := [program for program in needed if not shutil.which(program)]:
            return f"The srt runtime needs {' and '.join(missing).replace('rg', 'ripgrep')}."
        return Sandbox.problem(settings) if sys.platform == "linux" else None

    @classmethod
    def walls(cls, spec: RuntimeSpec) -> str:
        return "sandbox-runtime"

    def launch(self, call: Call) -> Launch:
        argv, variables = super().launch(call)
        own = {name: str(self.scratch_folder / name) for name in _PRIVATE_CACHES}
        if (modules := caches.gradle_home() / "caches/modules-2").is_dir():
            own["GRADLE_RO_DEP_CACHE"] = str(modules.parent)
        wrapper, copy = caches.gradle_home() / "wrapper", Path(own["GRADLE_USER_HOME"], "wrapper")
        if (
            (self.top / "gradlew").exists()
            and wrapper.is_dir()
            and not os.path.lexists(copy.parent)
        ):
            copying.copy(wrapper, copy, copying.Moves({}))
        (temporary := self.scratch_folder / "tmp").mkdir(exist_ok=True)
        # The workspace ends it with a signal, so what it leaves must go with the workspace.
        (outside := self.checkout.folder / "srt").mkdir(exist_ok=True)
        own["TMPDIR"] = str(outside)
        inner = ["env", f"TMPDIR={temporary}", f"CLAUDE_CODE_TMPDIR={temporary}", *argv]
        if any(host.startswith(("localhost", "127.")) for host in self._hosts):
            # On Linux its loopback is its own, and only the proxy leads to the machine's.
            inner[1:1] = ["NO_PROXY=", "no_proxy="]
        order = {
            "library": str(_library()),
            "outside": str(outside),
            "config": {"network": self._network(call), "filesystem": self._filesystem(call)},
            "command": f"cd {shlex.quote(str(self.top))} && exec {shlex.join(inner)}",
        }
        file = self.checkout.folder / f"{call.exchange.name}.json"
        file.write_text(json.dumps(order))
        script = Path(__file__).with_name("srt.mjs")
        return [shutil.which("node") or "node", str(script), str(file)], variables | own

    def finish(self, call: Call) -> None:
        self._settings.put_back()
        super().finish(call)

    @cached_property
    def _settings(self) -> AgentSettings:
        return AgentSettings(self.spec.confinement or confinement.Confinement())

    def _network(self, call: Call) -> dict[str, Any]:
        rules: dict[str, Any] = {"deniedDomains": [], "allowLocalBinding": True}
        if call.network and (call.is_setup or not self._hosts):
            return rules
        return rules | {"allowedDomains": self._hosts}

    @property
    def _hosts(self) -> list[str]:
        return self.spec.confinement.hosts if self.spec.confinement else []

    def _filesystem(self, call: Call) -> dict[str, list[str]]:
        settings, own = self.spec.settings, self.spec.confinement
        state = confinement.own_state(own) if own else []
        writable = [self.top, self.scratch_folder, call.exchange]
        writable += [*state, *self.places(settings.writable)] if own else []
        hidden = [self.project.root, self.checkout.folder.parent]
        hidden += confinement.out_of_sight(self.project, self.spec.hidden)
        hidden += [file for file, text in cleaned_settings() if text != file.read_bytes()]
        hidden += [file for file, _ in cleaned_for_agents()]
        # Part by part: on Linux, a readable folder would cover the writable ones in it.
        parts = [*self.checkout.folder.iterdir(), *self.parts_of_neighbours().values()]
        readable = [part for part in parts if part.exists() and not self.top.is_relative_to(part)]
        readable += [*writable, *self.readable()]
        rules = {
            "denyRead": [path for path in hidden if os.path.exists(path)],
            "allowRead": [*readable, *self.checkout.history.borrowed],
            "allowWrite": writable,
            "denyWrite": self._settings.read_only,
        }
        return {name: [os.path.realpath(path) for path in paths] for name, paths in rules.items()}


def _library() -> Path | None:
    """Another program is also called srt, and converts subtitles."""
    for folder in os.get_exec_path():
        program = Path(os.path.realpath(Path(folder, "srt")))
        if "sandbox-runtime" in program.parts:
            return program.with_name("index.js")
    return None
