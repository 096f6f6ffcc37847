"""What the sandbox and containers keep from a command."""

import socket
import sys

import pytest

from agentsam.runtimes.backends.bubblewrap import Sandbox
from agentsam.runtimes.environments import copying
from tests.runtimes.sample import only, output_of, workspace_on
from tests.support import write_files

pytestmark = pytest.mark.anyio


@only("sandbox", "container")
async def test_only_the_workspace_is_in_sight_and_writable(root, runtime, tmp_path, monkeypatch):
    home = tmp_path / "home"
    private = [home / ".ssh/id_ed25519", home / ".cargo/credentials.toml", tmp_path / "neighbour"]
    private += [root / ".env", root / "generated/deploy.pem", root / ".git/agentsam/runs.db"]
    public = [root / "generated/version", root / "vendor/node_modules/left-pad.js"]
    write_files("/", {**dict.fromkeys(private, "private\n"), **dict.fromkeys(public, "public\n")})
    write_files(root, {".agentsam/.gitignore": "*\n"})
    write_files(home, {".cargo/bin/cargo": "", ".cargo/registry/index": ""})
    if runtime == "sandbox":
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("PATH", f"{home}/.cargo/bin", prepend=":")
    read = " ".join(f"'{path}'" for path in (*private, *public))
    async with workspace_on(root, runtime) as workspace:
        assert await output_of(workspace, f"cat {read} 2>/dev/null; :") == "public\npublic"
        attempts = "/bin/agentsam-test /agentsam-test a.txt /tmp/scratch"
        written = await output_of(
            workspace, f'for f in {attempts}; do (echo x >"$f") 2>/dev/null && echo "$f"; done; :'
        )
        assert written.split() == ["a.txt", "/tmp/scratch"]
        assert "CapEff:\t0000000000000000" in await output_of(workspace, "cat /proc/self/status")
    assert (root / "a.txt").read_text() == "one\n"


@only("sandbox", "container")
async def test_a_named_secret_file_and_a_granted_folder_can_be_read(root, runtime, tmp_path):
    write_files(tmp_path, {"data/table": "granted\n", root / ".env": "exposed\n"})
    settings = root / "agentsam.toml"
    before = settings.read_text() if settings.exists() else "[runtimes]\n"
    settings.write_text(f'{before}readable = ["../data"]\n')
    async with workspace_on(root, runtime, expose=[".env"]) as workspace:
        ran = await workspace.run("cat .env ../data/table; echo x >../data/table")
    assert ran.output.startswith("exposed\ngranted\n")
    assert (tmp_path / "data/table").read_text() == "granted\n"


@only("sandbox")
async def test_the_network_is_there_only_when_granted(root, runtime):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()!r})"
        for network in (False, True):
            async with workspace_on(root, runtime, network=network) as workspace:
                ran = await workspace.run(f'"{sys.executable}" -S -c "{connect}"')
            assert ("ConnectionRefusedError" in ran.output, ran.exit_code) == (
                (False, 0) if network else (True, 1)
            )


@only("container")
async def test_a_container_has_no_network_but_its_limits(root, runtime):
    with (root / "agentsam.toml").open("a") as settings:
        settings.write("memory_mb = 100\nprocesses = 50\n")
    limits = "memory.max pids.max memory/memory.limit_in_bytes pids/pids.max"
    async with workspace_on(root, runtime) as workspace:
        seen = await output_of(
            workspace, f"ls /sys/class/net; cd /sys/fs/cgroup; cat {limits} 2>/dev/null; :"
        )
    assert seen.split() == ["lo", str(100 * 1024 * 1024), "50"]


@only("sandbox")
async def test_the_sandbox_limits_memory_and_processes(root, runtime):
    write_files(root, {"agentsam.toml": "[runtimes]\nmemory_mb = 100\nprocesses = 500\n"})
    program = "import resource as r; print(*r.getrlimit(r.RLIMIT_NPROC)); bytearray(200 << 20)"
    async with workspace_on(root, runtime) as workspace:
        ran = await workspace.run(f'"{sys.executable}" -uS -c "{program}"')
    assert ran.output.startswith("500 500\n")
    assert "MemoryError" in ran.output


@pytest.mark.parametrize(
    ("runtime", "way"),
    [("sandbox", "best"), ("sandbox", "copied"), ("sandbox", "large"), ("container", "copied")],
    indirect=["runtime"],
)
async def test_tools_can_write_their_caches_and_never_the_users_dependencies(
    root, runtime, way, monkeypatch
):
    write_files(root, {"node_modules/a.js": "a\n", "env/pyvenv.cfg": "a\n"})
    if way != "best":
        monkeypatch.setattr(Sandbox, "absorbs_writes", lambda *_: False)
    if way == "large":
        monkeypatch.setattr(copying, "is_large", lambda _: True)
    async with workspace_on(root, runtime) as workspace:
        seen = await output_of(
            workspace,
            "mkdir -p node_modules/.cache/nyc && cat node_modules/a.js >node_modules/.cache/nyc/b"
            " && cat node_modules/.cache/nyc/b",
        )
        assert seen == "a"
        await workspace.run("echo b | tee node_modules/a.js env/pyvenv.cfg")
    assert [(root / f).read_text() for f in ("node_modules/a.js", "env/pyvenv.cfg")] == ["a\n"] * 2
    made = [path.name for path in (root / "node_modules").rglob("*") if path.name != "a.js"]
    assert made == ([".cache"] if way == "large" else [])
