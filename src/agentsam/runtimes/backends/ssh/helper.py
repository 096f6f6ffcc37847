"""The half of the ssh runtime that runs on the other machine, where agentsam is not installed.

It is sent there with the modules that it imports, so none of them may need more than the standard
library. It answers one JSON line with another, and cleans up when its input closes.
"""

import contextlib
import fcntl
import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import threading
import uuid
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.runtimes.exchange import collect_files, put_files
from agentsam.runtimes.secrets import inheritable
from agentsam.system import supervisor
from agentsam.system.project import Project
from agentsam.trees.checkout import Checkout
from agentsam.trees.objects import Objects
from agentsam.trees.paths import remove
from agentsam.trees.snapshots import Start, prune_snapshots

READY = b"agentsam-is-ready"
_DYING_SECONDS = 10
_RECEIVING = """[receive]
denyCurrentBranch = ignore
denyDeleteCurrent = ignore
shallowUpdate = true
autogc = false
[core]
hooksPath = /dev/null
"""
# Each command has an ssh session of its own. It learns what to run from a socket, so that secrets
# are in no argument or file, and that socket is then its supervisor's lifeline.
_STARTER = """\
import json, os, socket, sys
os.chdir(os.path.dirname(__file__))
line = socket.socket(socket.AF_UNIX)
line.connect(sys.argv[1])
order = json.loads(line.makefile("rb").readline())
line.set_inheritable(True)
os.chdir(order["cwd"])
supervise = [sys.executable, "-I", "-S", order["supervisor"], str(line.fileno())]
os.execve(sys.executable, supervise + order["argv"], order["env"])
"""


class _Command:
    def __init__(self, name: str, order: dict[str, Any]) -> None:
        self._name = name
        self._lifeline: socket.socket | None = None
        self._is_over = False
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(name)  # relative, because the path of a socket must be short
        self._listener.listen()
        self._greeter = threading.Thread(target=self._greet, args=(order,), daemon=True)
        self._greeter.start()

    def end(self) -> None:
        """Returns when its supervisor has killed all that it started."""
        if self._is_over:
            return
        self._is_over = True
        with socket.socket(socket.AF_UNIX) as knock:
            knock.connect(self._name)
            self._greeter.join(_DYING_SECONDS)
        self._listener.close()
        os.unlink(self._name)
        if self._lifeline:
            with self._lifeline, contextlib.suppress(OSError):
                self._lifeline.settimeout(_DYING_SECONDS)
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.recv(1)

    @property
    def has_started(self) -> bool:
        return self._lifeline is not None

    def _greet(self, order: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):
            connection = self._listener.accept()[0]
            if not self._is_over:
                self._lifeline = connection
                connection.sendall(json.dumps(order).encode() + b"\n")


class Helper:
    """Its public methods are the requests."""

    _project: Project
    _objects: Objects
    _checkout: Checkout

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._history_lock = self._cleanup.enter_context(contextlib.ExitStack())
        self._keep = uuid.uuid4().hex
        self._commands: dict[str, _Command] = {}
        self._stamps: dict[str, int | None] = {}

    def describe(self) -> dict[str, Any]:
        programs = [name for name in ("git", "tar", "docker", "nvidia-smi") if shutil.which(name)]
        return {"system": platform.system(), "machine": platform.machine(), "programs": programs}

    def open(self, key: str, name: str) -> list[str]:
        """Returns the trees that an earlier workspace left, which need not be sent again."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._project = Project(cache / "agentsam/remote" / key / name)
        _init(self._project.root)
        self._objects = Objects(self._project, self._keep)
        self._cleanup.callback(prune_snapshots, self._project)
        self._cleanup.callback(self._objects.release)
        return [self._objects.keep(tree) for tree in Objects(self._project, "latest").kept()]

    def store(self, pack: str, trees: list[str]) -> None:
        self._objects.unpack(b64decode(pack), trees)

    def expect_history(self, repositories: dict[str, dict[str, str]]) -> dict[str, list[str]]:
        """Returns the command that receives each. Other workspaces wait until `furnish` is over."""
        lock = self._history_lock.enter_context((self._project.root / ".git/pushing").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        receivers = {}
        for folder, files in repositories.items():
            own = _init(self._project.root / folder)
            for name, text in files.items():
                more = _RECEIVING if name == "config" else ""
                (own / name).write_bytes(os.fsencode(text + more))
            receivers[folder] = [shutil.which("git") or "git", "receive-pack", str(own)]
        return receivers

    def furnish(
        self, start: dict[str, Any], secrets: dict[str, str], archive: str, depth: int
    ) -> dict[str, Any]:
        latest = Objects(self._project, "latest")
        if latest.kept() != [start["tree"]]:
            with contextlib.suppress(OSError):  # another workspace is doing the same
                latest.release()
                latest.keep(start["tree"])
        self._checkout = checkout = Checkout(
            self._project, self._keep, Start(**start), secrets, depth
        )
        self._cleanup.callback(checkout.discard)
        self._cleanup.callback(self._end_commands)
        with self._history_lock:
            _ = checkout.history  # it copies the refs while they are still ours
        checkout.restore(start["tree"])
        subprocess.run(
            ["tar", "-xof", "-"], input=b64decode(archive), cwd=checkout.folder, check=True
        )
        checkout.adopt_untracked()
        os.chdir(checkout.folder)
        starter = checkout.folder / "start.py"
        starter.write_text(_STARTER)
        return {"top": str(checkout.path), "starter": [sys.executable, "-I", "-S", str(starter)]}

    def take(self, agreed: str) -> dict[str, Any]:
        """The files as they are now, and those that were written to, even if to no effect."""
        tree = self._checkout.snapshot()
        touched = [path for path, stamp in self._stamps.items() if self._stamp(path) != stamp]
        pack = b64encode(self._objects.pack([tree], [agreed])).decode() if tree != agreed else ""
        return {"tree": tree, "pack": pack, "touched": touched}

    def put(self, tree: str, committed: str | None) -> None:
        checkout = self._checkout
        if committed and committed != checkout.committed:
            checkout.move_to(committed)
            checkout.make_repository()
        if tree != checkout.tree:
            checkout.move_to(tree)
        self._stamps = {path: self._stamp(path) for path in self._objects.entries(tree)}

    def begin(
        self, name: str, argv: list[str], env: dict[str, str], files: dict[str, str], setup: bool
    ) -> None:
        top, exchange = self._checkout.path, self._checkout.folder / name
        exchange.mkdir()
        put_files(exchange, {file: b64decode(content) for file, content in files.items()})
        variables = inheritable()
        if setup and (top / ".venv/pyvenv.cfg").exists():
            path = f"{top}/.venv/bin:{variables.get('PATH', os.defpath)}"
            variables |= {"VIRTUAL_ENV": f"{top}/.venv", "PATH": path}
        variables |= {n: value.replace("{exchange}", str(exchange)) for n, value in env.items()}
        order = {"argv": argv, "env": variables, "cwd": str(top), "supervisor": supervisor.__file__}
        self._commands[name] = _Command(f"{name}.socket", order)

    def interrupt(self, name: str) -> None:
        self._commands[name].end()

    def end(self, name: str, collect: list[str], is_setup: bool) -> dict[str, Any]:
        command, exchange = self._commands.pop(name), self._checkout.folder / name
        command.end()
        files = {
            n: b64encode(data).decode() for n, data in collect_files(exchange, collect).items()
        }
        remove(exchange)
        if is_setup:
            self._checkout.adopt_environment(self._checkout.tree)
            self.put(self._checkout.tree, None)
        return {"has_started": command.has_started, "files": files}

    def left_behind(self) -> list[str]:
        return self._checkout.left_behind()

    def serve(self) -> None:
        with self._cleanup:
            _say(b"\n" + READY)
            for line in sys.stdin.buffer:
                request, arguments = json.loads(line)
                try:
                    reply = {"result": getattr(self, request)(**arguments)}
                except (AgentsamError, OSError, subprocess.CalledProcessError) as error:
                    reply = {"error": str(error)}
                _say(json.dumps(reply).encode())

    def _end_commands(self) -> None:
        for command in self._commands.values():
            command.end()

    def _stamp(self, path: str) -> int | None:
        try:
            return os.lstat(self._checkout.path / path).st_ctime_ns
        except OSError:
            return None


def _init(top: Path) -> Path:
    """An empty repository there, unless it has one."""
    for name in ("objects", "refs"):
        (top / ".git" / name).mkdir(parents=True, exist_ok=True)
    if not (head := top / ".git/HEAD").exists():
        head.write_text("ref: refs/heads/main\n")
    return top / ".git"


def _say(line: bytes) -> None:
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()
