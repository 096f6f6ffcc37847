"""Commands that outlive their worker, each under a detached supervisor with a folder of its own.

The supervisor holds a lock on the folder for as long as it lives, so no process id is ever
trusted. It leaves `result` there when the command ends, and stops when `stop` is written to.
"""

import asyncio
import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.system.process import CommandResult, run_command
from agentsam.system.supervisor import CANNOT_START


def start(folder: Path, **command: Any) -> None:
    """Takes the arguments of `run_command`. Starting the same folder again does nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as lock:
        if lock is None or (folder / "stop").exists():
            return
        # The command goes through a pipe, because its environment may hold secrets.
        launcher = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(folder)],
            input=json.dumps(command).encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
    if launcher.returncode:
        message = f"The supervisor of a background command exited with {launcher.returncode}."
        raise AgentsamError("process_spawn_failed", message)


def result(folder: Path) -> CommandResult | None:
    """None while the command runs."""
    try:
        with _locked(folder, fcntl.LOCK_SH | fcntl.LOCK_NB) as lock:
            if lock is None:
                return None
            return CommandResult(**json.loads((folder / "result").read_bytes()))
    except (FileNotFoundError, json.JSONDecodeError):
        raise AgentsamError(
            "supervisor_lost",
            "The supervisor of a background command is gone and left no exit status;"
            " it was killed, or its machine restarted.",
        ) from None


def remove(folder: Path) -> None:
    """Returns once the command and all its descendants are dead."""
    with contextlib.suppress(OSError):  # nothing is listening
        pipe = os.open(folder / "stop", os.O_WRONLY | os.O_NONBLOCK)
        os.write(pipe, b"\n")
        os.close(pipe)
    with contextlib.suppress(FileNotFoundError), _locked(folder, fcntl.LOCK_EX):
        shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[int | None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, mode)
        except BlockingIOError:
            yield None
        else:
            yield descriptor
    finally:
        os.close(descriptor)


async def _supervise(folder: Path, stop: int, command: dict[str, Any]) -> None:
    running = asyncio.create_task(run_command(**command))
    loop = asyncio.get_running_loop()

    def stopped() -> None:
        loop.remove_reader(stop)
        running.cancel()

    loop.add_reader(stop, stopped)
    try:
        ended = await running
    except AgentsamError as error:
        ended = CommandResult(CANNOT_START, error.message, 0)
    (folder / "result").write_text(json.dumps(vars(ended)))


def _detach(folder: Path) -> None:
    command = json.load(sys.stdin)
    os.mkfifo(folder / "stop")
    stop = os.open(folder / "stop", os.O_RDWR)
    if os.fork() == 0:
        asyncio.run(_supervise(folder, stop, command))


if __name__ == "__main__":
    _detach(Path(sys.argv[1]))
