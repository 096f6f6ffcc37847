"""An sshd on loopback and a podman store, both the tests' own."""

import contextlib
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import eventually, require_program


@dataclass
class Sshd:
    config: str
    """A client configuration in which the host `box` is this server."""
    home: Path
    temporary: Path


@contextlib.contextmanager
def short_folder():
    """Sockets cannot live under pytest's long paths."""
    folder = Path(tempfile.mkdtemp(prefix="agentsam-test-")).resolve()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def running_sshd():
    program = require_program("sshd", f"/usr/sbin:{os.environ['PATH']}")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with short_folder() as top:
        for name in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", top / name]
            subprocess.run(keygen, check=True)
        for name in ("home", "tmp", "bin"):
            (top / name).mkdir()
        (top / "bin/python3").symlink_to(Path(sys.executable).resolve())
        (top / "home/.profile").write_text(f'echo Welcome\nPATH="{top}/bin:$PATH"\n')
        (top / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {top}/host\nPidFile {top}/pid\n"
            f"AuthorizedKeysFile {top}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"SetEnv HOME={top}/home TMPDIR={top}/tmp THERE_TOKEN=that-machines-own-key\n"
        )
        (top / "known").write_text(f"[127.0.0.1]:{port} {(top / 'host.pub').read_text()}")
        (top / "config").write_text(
            f"Host stranger\nUserKnownHostsFile {os.devnull}\n"
            f"Host *\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
            f"IdentityFile {top}/user\nIdentityAgent none\nUserKnownHostsFile {top}/known\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        server = subprocess.Popen([program, "-D", "-f", top / "sshd_config", "-E", top / "log"])
        try:
            eventually(lambda: (top / "pid").exists() or server.poll() is not None)
            assert server.poll() is None, (top / "log").read_text()
            yield Sshd(str(top / "config"), top / "home", top / "tmp")
        finally:
            server.terminate()
            server.wait()


@dataclass
class Podman:
    command: list[str]
    settings: str
    """For agentsam.toml."""

    def containers(self):
        listing = subprocess.run([*self.command, "ps", "-aq"], check=True, capture_output=True)
        return listing.stdout.split()


@contextlib.contextmanager
def podman_with_image():
    """The image is BusyBox alone: no Python, no git and nothing to download."""
    require_program("podman")
    busybox = require_program("busybox")
    with short_folder() as top:
        with tarfile.open(top / "image.tar", "w", dereference=True) as image:
            image.add(busybox, "bin/busybox")
            for name in set(subprocess.check_output([busybox, "--list"], text=True).split()):
                link = tarfile.TarInfo(f"bin/{name}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                if name != "busybox":
                    image.addfile(link)
        # What podman needs where the tests themselves run in a container.
        engine = [f"--{option}={top}/{option}" for option in ("root", "runroot", "tmpdir")]
        engine += ["--runtime=runc", "--storage-driver=vfs", "--cgroup-manager=cgroupfs"]
        engine += ["--events-backend=none"]
        run = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
        command = ["podman", *engine]
        subprocess.run(
            [*command, "import", top / "image.tar", "localhost/busybox"],
            check=True,
            capture_output=True,
        )
        try:
            yield Podman(
                command,
                '[runtimes]\nengine = "podman"\nimage = "localhost/busybox"\n'
                f"engine_arguments = {json.dumps(engine)}\n"
                f"run_arguments = {json.dumps(run)}\n",
            )
        finally:
            subprocess.run([*command, "rm", "-af", "-t0"], capture_output=True)
