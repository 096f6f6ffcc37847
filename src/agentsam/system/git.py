"""Runs git with hooks off and with no repository inherited from the caller's environment."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from agentsam.contracts.errors import AgentsamError

# Set when agentsam is started from a git hook or alias; they would redirect every call.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
)
UNWATCHED = ("S", "s", "h")
"""How `git ls-files -v` tags skip-worktree and assume-unchanged."""
_ALWAYS = (
    "-c",
    f"core.hooksPath={os.devnull}",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.splitIndex=false",  # or a temporary index would leave files in .git
)


def try_git(
    *arguments: str | Path,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """For commands whose exit status is an answer."""
    environment = {
        name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES
    }
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    try:
        return subprocess.run(
            ["git", *_ALWAYS, *arguments],
            cwd=cwd,
            input=stdin,
            env=environment | dict(env or {}),
            capture_output=True,
            timeout=timeout,
        )
    except OSError as error:
        raise AgentsamError("git_failed", f"git cannot be started in {cwd}: {error}.") from None


def git(
    *arguments: str | Path,
    cwd: Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
) -> bytes:
    done = try_git(*arguments, cwd=cwd, stdin=stdin, env=env)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise AgentsamError("git_failed", f"git {arguments[0]} failed: {reason}")
    return done.stdout


@contextlib.contextmanager
def git_meanwhile(
    *arguments: str | Path, cwd: Path, env: Mapping[str, str] | None = None
) -> Iterator[Callable[[], bytes]]:
    """As `git`, while the block goes on. It is given a function that waits for the output."""
    ends: list[bytes | Exception] = []

    def run() -> None:
        try:
            ends.append(git(*arguments, cwd=cwd, env=env))
        except Exception as error:
            ends.append(error)

    def output() -> bytes:
        thread.join()
        if isinstance(ends[0], Exception):
            raise ends[0]
        return ends[0]

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield output
    finally:
        thread.join()


def setting(root: Path, name: str, default: bool = False) -> bool:
    return git("config", "--type=bool", f"--default={default}", name, cwd=root) == b"true\n"


def split_paths(output: bytes) -> list[str]:
    """The entries of a `-z` listing."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    """The input of a `-z --stdin` command."""
    return os.fsencode("".join(f"{path}\0" for path in paths))
