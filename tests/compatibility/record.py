"""Stores a version's sleeping runs on SQLite and PostgreSQL.

    python -m tests.compatibility.record [REVISION]

Without a revision it is the working tree's version. An archive that exists is left alone, since a
released one is never made again.
"""

import getpass
import importlib
import io
import lzma
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
from pathlib import Path

from tests.compatibility.stored import DUMP, FOLDER, HOSTNAME, PROJECT
from tests.support.postgres import shared_server

TOP = Path(__file__).parents[2]
FIRST_VERSIONS = {"sleepers": (0, 1), "agents_asleep": (0, 1), "tasks_asleep": (0, 2)}
_FILL = f"""\
import importlib, os, pathlib, socket, sys
real = os.uname()
os.uname = lambda: os.uname_result((real[0], {HOSTNAME!r}, *real[2:]))
socket.gethostname = lambda: {HOSTNAME!r}
importlib.import_module(sys.argv[1]).fill(pathlib.Path({str(PROJECT)!r}))
"""
# These are for psql, or for a server as new as this pg_dump.
_NOT_PORTABLE = re.compile(rb"(?m)^(\\(un)?restrict |SET transaction_timeout ).*\n")


def record(revision=None):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    try:
        version = _install(revision)
        for name, first in FIRST_VERSIONS.items():
            module = importlib.import_module(f"tests.compatibility.{name}")
            for suffix in ("", "-postgres"):
                archive = module.STORES / f"{version}{suffix}.tar.xz"
                if tuple(map(int, version.split(".")[:2])) >= first and not archive.exists():
                    _fill(module.__name__, on_postgres=bool(suffix))
                    _pack(archive)
                    print(archive.relative_to(TOP))
    finally:
        shutil.rmtree(FOLDER)


def _install(revision):
    """A copy and an interpreter under FOLDER, since runs name both. Returns the version."""
    unwanted = shutil.ignore_patterns("__pycache__", "*.xz")
    shutil.copytree(TOP / "tests", FOLDER / "tests", ignore=unwanted)
    if revision:
        command = ["git", "archive", revision, "src", "pyproject.toml"]
        with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command, cwd=TOP))) as files:
            files.extractall(FOLDER, filter="data")
    else:
        shutil.copytree(TOP / "src", FOLDER / "src", ignore=unwanted)
        shutil.copy(TOP / "pyproject.toml", FOLDER)
    version = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]["version"]
    metadata = FOLDER / f"src/agentsam-{version}.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Name: agentsam\nVersion: {version}\n")
    venv.create(FOLDER / "env", symlinks=True)
    (packages,) = FOLDER.glob("env/lib/*/site-packages")
    (packages / "stored.pth").write_text(
        f"{FOLDER}/src\n{FOLDER}\n{sysconfig.get_path('purelib')}\n"
    )
    return version


def _fill(module, on_postgres):
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir()
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(FOLDER), "GIT_TEMPLATE_DIR": ""}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    if on_postgres:
        env["AGENTSAM_DATABASE_URL"] = url = shared_server().new_database()
    command = [FOLDER / "env/bin/python", "-c", _FILL, module]
    subprocess.run(command, cwd=PROJECT, env=env, check=True)
    if on_postgres:
        dump = [shared_server().programs / "pg_dump", "--inserts", "--no-owner", url]
        (PROJECT / DUMP).write_bytes(_NOT_PORTABLE.sub(b"", subprocess.check_output(dump)))


def _pack(archive):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if entry.isfifo() else entry

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as packed:
        packed.add(PROJECT, ".", filter=anonymous)
    own = [f"{TOP}/", f"{sys.prefix}/", f"{Path.home()}/"]
    for text in (*own, f"{getpass.getuser()}@{socket.gethostname()}", f"{socket.gethostname()}:"):
        if any(
            form in content.getvalue() for form in (text.encode(), text.encode().hex().encode())
        ):
            sys.exit(f"{archive.name} would hold {text}, which is this machine's.")
    archive.parent.mkdir(exist_ok=True)
    archive.write_bytes(lzma.compress(content.getvalue()))


if __name__ == "__main__":
    record(*sys.argv[1:2])
