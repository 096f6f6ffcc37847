"""Commands test the snapshot, however the environment points at the user's own files."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from agentsam.runtimes.workspace import Workspace
from agentsam.trees.snapshots import Snapshots
from tests.runtimes.sample import only, output_of, site_of
from tests.support import make_repository, require_program, write_files

pytestmark = [pytest.mark.anyio, only("local", "sandbox")]

PACKAGES = f"lib/python{sysconfig.get_python_version()}/site-packages"
FINDER = """\
import sys
from importlib.util import spec_from_file_location
MAPPING = {'shop': %r}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + '/__init__.py')
def install():
    if Finder not in sys.meta_path:
        sys.meta_path.append(Finder)
"""


@pytest.fixture
def shop(tmp_path):
    files = {".gitignore": ".venv/\n", "src/shop/__init__.py": "WHO = 'original'\n"}
    return make_repository(tmp_path / "my shop", files)


def install_editable(prefix, python, root, style):
    """As setuptools and hatchling record it."""
    pointers = {
        "path": {"_shop.pth": f"{root}/src\n"},
        "finder": {
            "__editable__.shop-1.pth": "import __editable___shop_finder as f; f.install()\n",
            "__editable___shop_finder.py": FINDER % f"{root}/src/shop",
        },
    }
    write_files(prefix / PACKAGES, pointers[style])
    start = f"#!/bin/sh\n'''exec' '{python}' \"$0\"\n' '''" if " " in str(python) else f"#!{python}"
    write_files(prefix, {"bin/check": f"{start}\nimport shop\nprint(shop.WHO)\n"})
    (prefix / "bin/check").chmod(0o755)


def put_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def in_the_users_shell(root, command):
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # stale bytecode is part of the trap
    return subprocess.check_output(command, shell=True, cwd=root, env=variables, text=True).split()


async def on_an_edited_snapshot(root, runtime, command, files=None):
    project, site = site_of(root, runtime)
    files = files or {"src/shop/__init__.py": b"WHO = 'snapshot'\n"}
    async with Workspace(project, site) as workspace:
        await workspace.restore(Snapshots(project, "run").with_files(site.start.tree, files))
        return (await output_of(workspace, command)).split()


@pytest.mark.parametrize("style", ["path", "finder"])
@pytest.mark.parametrize("place", ["inside", "outside", "linked"])
async def test_an_editable_install_leads_to_the_snapshot(shop, runtime, monkeypatch, style, place):
    named = shop
    if place == "linked":
        named = shop.parent / "shortcut"
        named.symlink_to(shop)
    prefix = shop.parent / "environments/shop" if place == "outside" else named / ".venv"
    venv.create(prefix, symlinks=True)
    install_editable(prefix, prefix / "bin/python", named, style)
    put_on_path(monkeypatch, prefix / "bin")
    command = f"check; python -c 'import shop; print(shop.WHO)'; '{prefix}/bin/check'"
    assert in_the_users_shell(shop, "check") == ["original"]
    assert await on_an_edited_snapshot(shop, runtime, command) == ["snapshot"] * 3
    assert in_the_users_shell(shop, "check") == ["original"]


@pytest.mark.parametrize("style", ["path", "finder"])
async def test_so_does_one_in_no_virtual_environment(shop, runtime, monkeypatch, tmp_path, style):
    """As with conda, pyenv or `pip install --user`."""
    prefix, python = tmp_path / "home/.local", Path(sys.executable).resolve()
    monkeypatch.setenv("HOME", str(prefix.parent))
    install_editable(prefix, python, shop, style)
    (prefix / "bin/python3").symlink_to(python)
    put_on_path(monkeypatch, prefix / "bin")
    program = "-c 'import shop; print(shop.WHO)'"
    command = f"check; python3 {program}; '{python}' {program}"
    assert in_the_users_shell(shop, command) == ["original"] * 3
    assert await on_an_edited_snapshot(shop, runtime, command) == ["snapshot"] * 3


async def test_a_workspace_package_in_node_modules_leads_to_the_snapshot(tmp_path, runtime):
    require_program("node")
    root = make_repository(
        tmp_path / "web app",
        {".gitignore": "node_modules\n", "packages/ui/index.js": "exports.who = 'original'"},
    )
    runner = "#!/usr/bin/env node\nconsole.log(require('relative').who, require('absolute').who)"
    write_files(root, {"node_modules/runner/cli.js": runner, "node_modules/.bin/.keep": ""})
    (root / "node_modules/runner/cli.js").chmod(0o755)
    (root / "node_modules/.bin/runner").symlink_to("../runner/cli.js")
    (root / "node_modules/relative").symlink_to("../packages/ui")
    (root / "node_modules/absolute").symlink_to(root / "packages/ui")
    command = "node_modules/.bin/runner; rm node_modules/runner/cli.js 2>/dev/null; :"
    edit = {"packages/ui/index.js": b"exports.who = 'snapshot'"}
    assert await on_an_edited_snapshot(root, runtime, command, edit) == ["snapshot"] * 2
    assert in_the_users_shell(root, "node_modules/.bin/runner") == ["original"] * 2


async def test_a_toolchain_in_home_works(shop, runtime, monkeypatch, tmp_path):
    home = tmp_path / "home"
    monkeypatch.setenv("HOME", str(home))
    shim = '#!/bin/sh\ncat "$HOME/.toolenv/versions/1/greeting"\n'
    write_files(home, {".toolenv/shims/tool": shim, ".toolenv/versions/1/greeting": "hello"})
    (home / ".toolenv/shims/tool").chmod(0o755)
    put_on_path(monkeypatch, home / ".toolenv/shims")
    assert await on_an_edited_snapshot(shop, runtime, "tool") == ["hello"]


async def test_git_in_a_workspace_has_no_link_to_the_users_repository(shop, runtime):
    before = shutil.copytree(shop / ".git", shop.parent / "before")
    command = "git log --format=%s; git status -s; git commit -qm x --allow-empty; git branch other"
    assert await on_an_edited_snapshot(shop, runtime, command) == [
        "Start",
        "M",
        "src/shop/__init__.py",
    ]
    assert subprocess.run(["diff", "-r", "-x", "agentsam", before, shop / ".git"]).returncode == 0


async def test_a_changed_manifest_gets_a_private_environment(shop, runtime):
    write_files(shop, {".venv/pyvenv.cfg": "", ".venv/installed": "old\n"})
    project, site = site_of(shop, runtime, setup="echo new >>.venv/installed")
    async with Workspace(project, site) as workspace:
        assert await output_of(workspace, "cat .venv/installed; : >requirements.txt") == "old"
        assert await output_of(workspace, "cat .venv/installed") == "old\nnew"
    assert (shop / ".venv/installed").read_text() == "old\n"


async def test_an_environment_that_nobody_ignored_is_no_part_of_the_snapshot(shop, runtime):
    (shop / ".gitignore").unlink()
    venv.create(shop / "env", symlinks=True)
    (shop / "env/.gitignore").unlink(missing_ok=True)
    install_editable(shop / "env", shop / "env/bin/python", shop, "path")
    assert site_of(shop)[1].start.dirty == [".gitignore"]
    assert await on_an_edited_snapshot(shop, runtime, "env/bin/check") == ["snapshot"]
