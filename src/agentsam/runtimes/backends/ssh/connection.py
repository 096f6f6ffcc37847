"""One ssh connection to an enrolled machine, with `helper` at its other end."""

import contextlib
import json
import os
import re
import shlex
from functools import cache
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.runtimes.backends.lifeline import Lifeline
from agentsam.runtimes.backends.ssh import helper
from agentsam.runtimes.backends.ssh.hosts import Machine

_IMPORT = re.compile(r"(?m)^from (agentsam[\w.]*) import (\([^)]*\)|.*)")
_PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(15, 10, -1)))
_LOGGED_IN = b"agentsam-has-logged-in"
_FIND_PYTHON = f"""echo; echo {_LOGGED_IN.decode()}; \
for python in "$@"; do "$python" -I -S -c "import tomllib" 2>/dev/null \
&& exec "$python" -I -S -B -c "import json, sys; exec(json.loads(sys.stdin.buffer.readline()))"; \
done; echo "it has no Python 3.11 or later on its PATH; name one with --python." >&2; exit 1"""
_UNPACK = """\
import pathlib, tempfile
with tempfile.TemporaryDirectory(prefix="agentsam-program-") as folder:
    for name, source in json.loads(sys.stdin.buffer.readline()).items():
        pathlib.Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path(folder, name).write_text(source, "utf-8")
    sys.path.insert(0, folder)
    from agentsam.runtimes.backends.ssh.helper import Helper
    Helper().serve()
"""
# Nothing of this machine is forwarded, whatever the user's configuration says.
_OPTIONS = (
    "-T",
    "-a",
    "-x",
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
    "-oBatchMode=yes",
    "-oConnectTimeout=15",
    "-oServerAliveInterval=15",
    "-oControlPersist=no",
    "-oLogLevel=ERROR",
)
_LONGEST_SOCKET_PATH = 85  # ssh adds a suffix, and macOS allows 104 bytes


class Connection:
    def __init__(self, machine: Machine, folder: Path | None = None) -> None:
        """Later sessions share the connection, through a socket in `folder`."""
        self._machine = machine
        socket = str(folder / "ssh") if folder else "none"
        is_short = len(os.fsencode(socket)) <= _LONGEST_SOCKET_PATH
        self._socket = socket.replace("%", "%%") if is_short else "none"
        pythons = [machine.python] if machine.python else _PYTHONS
        # A login shell, for the PATH that the machine's profile sets.
        self._lifeline = Lifeline(
            self.argv(["sh", "-lc", _FIND_PYTHON, "sh", *pythons], is_first=True)
        )
        self._lifeline.write_line(_program())
        has_logged_in = False
        try:
            while (line := self._read_line().strip()) != helper.READY:
                has_logged_in |= line == _LOGGED_IN
        except AgentsamError as error:
            error.details["loggedIn"] = has_logged_in
            self.close()
            raise

    def argv(self, command: list[str], *, is_first: bool = False) -> list[str]:
        machine = self._machine
        options = [*_OPTIONS, "-S", self._socket, f"-oControlMaster={'auto' if is_first else 'no'}"]
        options += ["-F", machine.ssh_config] if machine.ssh_config else []
        options += ["-i", machine.identity, "-oIdentitiesOnly=yes"] if machine.identity else []
        return ["ssh", *options, "--", machine.destination, f"exec {shlex.join(command)}"]

    def ask(self, request: str, **arguments: Any) -> Any:
        self._lifeline.write_line(json.dumps([request, arguments]).encode())
        reply = json.loads(self._read_line())
        if "error" in reply:
            raise AgentsamError("execution_failed", f"On {self._machine.name}: {reply['error']}")
        return reply["result"]

    def close(self) -> None:
        self._lifeline.close()

    def _read_line(self) -> bytes:
        if (line := self._lifeline.read_line()).endswith(b"\n"):
            return line
        name, destination = self._machine.name, self._machine.destination
        message = (
            f"The machine {name} ({destination}) cannot be used: {self._lifeline.last_words()}"
        )
        raise AgentsamError("runtime_unavailable", message)


def describe_machine(machine: Machine) -> dict[str, Any]:
    with contextlib.closing(Connection(machine)) as connection:
        facts: dict[str, Any] = connection.ask("describe")
    for program in ("git", "tar"):
        if program not in facts["programs"]:
            raise invalid(f"The machine {machine.name} has no {program}; install it there.")
    return facts


@cache
def _program() -> bytes:
    """The helper, with every module of ours that it imports."""
    top, sources = Path(__file__).parents[4], {"agentsam/__init__.py": ""}
    pending = [helper.__name__]
    while pending:
        file = pending.pop().replace(".", "/") + ".py"
        if file not in sources and (top / file).is_file():
            sources[file] = (top / file).read_text("utf-8")
            for module, names in _IMPORT.findall(sources[file]):
                pending += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))]
    return f"{json.dumps(_UNPACK)}\n{json.dumps(sources)}".encode()
