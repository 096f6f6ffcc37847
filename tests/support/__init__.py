"""What tests of several packages share."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

AGENTSAM = [sys.executable, "-m", "agentsam"]
ALL_TESTS = bool(os.environ.get("AGENTSAM_TESTS_ALL"))
"""Otherwise tests marked `slow` are left out, and so is most of the shared suite on PostgreSQL."""
NOT_INSTALLED = " is not installed"


def agentsam(*arguments, cwd, status=0, env=None, stdin=""):
    """Run the real command and check its exit status."""
    done = subprocess.run(
        [*AGENTSAM, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def agentsam_json(*arguments, **options):
    return json.loads(agentsam(*arguments, "--json", **options).stdout)


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout


def write_files(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def make_repository(root, files, commit=True):
    root.mkdir(parents=True, exist_ok=True)
    write_files(root, files)
    git(root, "init", "-q", "-b", "main")
    if commit:
        git(root, "add", "-A")
        git(root, "commit", "-q", "--allow-empty", "-m", "Start")
    return root


def require_program(name, path=None):
    """Skips the test where the program is missing, except in CI."""
    return shutil.which(name, path=path) or lack(name)


def lack(name):
    if os.environ.get("AGENTSAM_TESTS_REQUIRE_PROGRAMS"):
        pytest.fail(f"{name} is not installed")
    return pytest.skip(f"{name}{NOT_INSTALLED}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """For what another process does. The limit only keeps a failing test from hanging."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.02)
    return value


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")
