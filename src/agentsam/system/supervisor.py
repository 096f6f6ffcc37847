"""Runs one command and leaves none of its descendants behind.

    python -I -S supervisor.py LIFELINE_FD PROGRAM [ARGUMENT...]

Everything is killed when the command ends, on SIGTERM, or when the lifeline (a pipe whose other
end the caller holds) closes, as it does when the caller dies. It imports nothing of ours, so that
it starts in milliseconds and can be sent to another machine.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36
CANNOT_START = 127


def main(lifeline: int, command: list[str]) -> int:
    if sys.platform == "linux":
        # Orphans, even those that left the process group, become our children.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    signalled, on_signal = os.pipe()
    os.set_blocking(on_signal, False)
    signal.set_wakeup_fd(on_signal)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        leader = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_START
    try:
        return _wait(leader, lifeline, signalled)
    finally:
        _kill_everything(leader)


def _wait(leader: int, lifeline: int, signalled: int) -> int:
    poll = select.poll()
    poll.register(lifeline, select.POLLIN)
    poll.register(signalled, select.POLLIN)
    while True:
        if lifeline in dict(poll.poll()) or signal.SIGTERM in os.read(signalled, 512):
            return 128 + signal.SIGKILL
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == leader:
                status = os.waitstatus_to_exitcode(ended[1])
                return status if status >= 0 else 128 - status


def _kill_everything(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in _children():
                    with contextlib.suppress(PermissionError):
                        os.kill(child, signal.SIGKILL)
                os.wait()


def _children() -> list[int]:
    children = []
    for entry in os.listdir("/proc") if sys.platform == "linux" else ():
        if entry.isdigit():
            with contextlib.suppress(OSError), open(f"/proc/{entry}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(entry))
    return children


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
