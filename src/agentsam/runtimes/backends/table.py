"""The built-in runtimes. To add one, write its `Runtime` in a file here and give it a line."""

from agentsam.runtimes.backends.backend import Runtime
from agentsam.runtimes.backends.bubblewrap import Sandbox
from agentsam.runtimes.backends.confined import Confined
from agentsam.runtimes.backends.container import Container
from agentsam.runtimes.backends.local import Local
from agentsam.runtimes.backends.srt import Srt

BACKENDS: dict[str, type[Runtime]] = {
    "local": Local,
    "sandbox": Sandbox,
    "container": Container,
    "srt": Srt,
}
CONFINING: dict[str, type[Runtime]] = {"sandbox": Confined, "srt": Srt}
"""How each holds an outside agent. The first of these that works is the default runtime."""


def installed() -> list[str]:
    return [name for name, backend in BACKENDS.items() if backend.is_installed()]


def default_sandbox() -> str | None:
    return next((name for name in CONFINING if BACKENDS[name].is_installed()), None)
