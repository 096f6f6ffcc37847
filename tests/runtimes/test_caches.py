"""Builds start warm from the user's caches, stay warm in a workspace, and are never stale."""

import subprocess
import sys
import time

import pytest

from agentsam.runtimes.backends.bubblewrap import Sandbox
from agentsam.runtimes.environments import bytecode, caches
from agentsam.runtimes.workspace import Workspace
from agentsam.trees.snapshots import Snapshots
from tests.runtimes.sample import only, output_of, site_of, workspace_on
from tests.support import make_repository, require_program, write_files

pytestmark = pytest.mark.anyio


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(caches, "account_home", lambda: home)
    monkeypatch.setattr("agentsam.runtimes.environments.tool_settings.account_home", lambda: home)
    for name in ("GOCACHE", "XDG_CACHE_HOME", "GRADLE_USER_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@only("sandbox")
@pytest.mark.parametrize("has_overlays", [True, False])
async def test_writes_to_home_and_caches_last_for_one_workspace(
    root, runtime, home, monkeypatch, has_overlays
):
    write_files(home, {".cache/go-build/a": "built\n", ".m2/repository/b": "fetched\n"})
    if not has_overlays:
        monkeypatch.setattr(Sandbox, "absorbs_writes", lambda *_: False)
    read = "cat ~/.m2/repository/b ~/.cache/go-build/a ~/note 2>/dev/null; :"
    at_first = "fetched\nbuilt" if has_overlays else "fetched"
    async with workspace_on(root, runtime) as workspace:
        assert await output_of(workspace, read) == at_first
        await output_of(workspace, "echo mine | tee ~/note ~/.cache/go-build/a")
        assert await output_of(workspace, read) == "fetched\nmine\nmine"
        async with workspace.process(["sh", "-c", "echo; cat"]) as process:
            await process.stdout.readline()
            assert await output_of(workspace, read) == "fetched\nmine\nmine"
    async with workspace_on(root, runtime) as workspace:
        assert await output_of(workspace, read) == at_first
    assert (home / ".cache/go-build/a").read_text() == "built\n"
    assert not (home / "note").exists()


@only("sandbox")
async def test_build_tools_get_their_mirrors_and_not_their_passwords(root, runtime, home):
    files = {
        ".m2/settings.xml": "<settings><servers><server><username>private</username></server>"
        "</servers><url>https://me:private@maven.test/</url><gpg.passphrase>private"
        "</gpg.passphrase></settings>",
        ".gradle/gradle.properties": "mirror=gradle.test\nsigning.password=a\\\n private\n",
        ".npmrc": "registry=https://npm.test/\n//npm.test/:_authToken=private\n",
    }
    write_files(home, files)
    async with workspace_on(root, runtime) as workspace:
        seen = await output_of(workspace, f"cd; cat {' '.join(files)}")
    assert "private" not in seen
    assert all(mirror in seen for mirror in ("https://maven.test/", "gradle.test", "npm.test"))


@only("local", "sandbox")
async def test_maven_never_finds_the_output_of_another_tree(tmp_path, runtime):
    root = make_repository(tmp_path / "app", {".gitignore": "target/", "pom.xml": "", "a.txt": ""})
    write_files(root, {"target/classes/old.txt": ""})
    project, site = site_of(root, runtime)
    edit = Snapshots(project, "run").with_files
    async with Workspace(project, site) as workspace:
        await output_of(workspace, "mkdir target && cp a.txt target")
        await workspace.restore(edit(site.start.tree, {"a.txt": b"edited"}))
        assert await output_of(workspace, "ls target") == "a.txt"
        await workspace.restore(edit(site.start.tree, {"a.txt": None}))
        await output_of(workspace, "test ! -e target")


@pytest.mark.slow
@only("local", "sandbox")
@pytest.mark.parametrize("is_shared", [False, True])
async def test_cargo_builds_the_tree_whatever_the_user_builds_meanwhile(
    tmp_path, runtime, monkeypatch, is_shared
):
    require_program("cargo")
    if is_shared:
        monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "all-targets"))
    program = 'fn main() { println!("%s"); }'
    files = {"Cargo.toml": '[package]\nname = "a"\nedition = "2021"', ".gitignore": "target/"}
    root = make_repository(tmp_path / "crate", files | {"src/main.rs": program % "start"})

    def users_build():
        return subprocess.check_output(["cargo", "run", "-q"], cwd=root, text=True).strip()

    assert users_build() == "start"
    project, site = site_of(root, runtime)
    async with Workspace(project, site) as workspace:
        for word in ("one", "two", "one"):
            edit = {"src/main.rs": (program % word).encode()}
            await workspace.restore(Snapshots(project, "run").with_files(site.start.tree, edit))
            if runtime == "sandbox" and not is_shared:
                await output_of(workspace, "test -x target/debug/a")
            write_files(root, {"src/main.rs": program % "user"})
            assert users_build() == "user"
            assert await output_of(workspace, "cargo run -q") == word
        assert "Compiling" not in await output_of(workspace, "cargo build")
        await output_of(workspace, "cargo clean")
    assert users_build() == "user"


LOADS = """\
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
import os
for name in ("calc.py", "tool"):
    os.utime(name, (1e9, 1e9))  # as if each version were written within one second
import calc, alias, steady
tool = SourceFileLoader("tool", "tool").load_module()
print(calc.N, alias.N, tool.N, bool(find_spec("added") and __import__("added")))
"""


@only("sandbox")
async def test_bytecode_lasts_between_restores_and_hides_no_change(root, runtime):
    write_files(root, {"calc.py": "N = 1", "tool": "N = 1", "steady.py": "", "loads.py": LOADS})
    (root / "alias.py").symlink_to("calc.py")
    project, site = site_of(root, runtime)
    edits = {"calc.py": b"N = 2", "tool": b"N = 2", "added/__init__.py": b""}
    changed = Snapshots(project, "run").with_files(site.start.tree, edits)
    loads, stamps = f"{sys.executable} -W ignore loads.py", set()
    async with Workspace(project, site, is_edited=False) as workspace:
        for tree, printed in [(site.start.tree, "1 1 1 False"), (changed, "2 2 2 True")] * 2:
            await workspace.restore(tree)
            assert await output_of(workspace, loads) == printed
            [compiled] = workspace.path.glob("__pycache__/steady.*")
            stamps.add(compiled.stat().st_mtime_ns)
    assert len(stamps) == 1


@only("local", "sandbox")
async def test_no_bytecode_is_written_where_files_are_edited_or_the_user_could_get_it(
    root, runtime
):
    write_files(root, {"calc.py": ""})
    async with Workspace(*site_of(root, runtime), is_edited=runtime == "sandbox") as workspace:
        await output_of(workspace, f"{sys.executable} -c 'import calc'")
        assert not (workspace.path / "__pycache__").exists()


@only("sandbox")
async def test_a_link_in_the_place_of_bytecode_deletes_nothing_elsewhere(root, runtime, tmp_path):
    write_files(tmp_path, {"mine/a.txt": "kept"})
    write_files(root, {"calc.py": ""})
    project, site = site_of(root, runtime)
    changed = Snapshots(project, "run").with_files(site.start.tree, {"a.txt": b"other"})
    async with Workspace(project, site, is_edited=False) as workspace:
        await output_of(workspace, f"ln -s '{tmp_path}/mine' __pycache__")
        (tmp_path / "mine/new.cpython-311.pyc").touch()
        await workspace.restore(changed)
    assert (tmp_path / "mine/new.cpython-311.pyc").exists()


@only("sandbox")
async def test_what_a_gate_installed_a_while_ago_keeps_its_bytecode(root, runtime, monkeypatch):
    write_files(root, {"calc.py": ""})
    project, site = site_of(root, runtime)
    install = "mkdir vendor; cd vendor; touch plain.py shipped.pyc; touch -t 200101010000 pinned.py"
    async with Workspace(project, site, is_edited=False) as workspace:
        await output_of(workspace, f"{install}; {sys.executable} -c 'import plain, pinned'")
        monkeypatch.setattr(bytecode, "file_clock", lambda _: time.time_ns() + 3 * 10**9)
        await workspace.restore(site.start.tree)
        left = {file.name.partition(".")[0] for file in workspace.path.rglob("*.pyc")}
    assert left == {"plain", "shipped"}
