import os

import pytest

from agentsam import AgentsamError
from agentsam.runtimes.workspace import Workspace
from tests.runtimes.sample import output_of, site_of, tree_files, workspace_on
from tests.support import make_repository, write_files

pytestmark = pytest.mark.anyio


async def test_ignored_files_that_a_command_made_are_named(tmp_path):
    root = make_repository(tmp_path / "repo", {".gitignore": "build/\n*.gen\nnode_modules/\n*.pyc"})
    write_files(root, {"build/old": "", "old.gen": ""})
    async with workspace_on(root) as workspace:
        await output_of(
            workspace,
            "mkdir -p new/__pycache__ only node_modules/a; touch build/new new/kept new/x.gen"
            " only/y.gen new/__pycache__/m.pyc node_modules/a/index.js",
        )
        expected = ["build/new", "new/x.gen", "node_modules/", "only/y.gen"]
        assert await workspace.left_behind() == expected
        await output_of(workspace, "for n in $(seq 200); do : > build/$n; done")
        assert len(await workspace.left_behind()) == 50


async def test_a_file_of_the_start_that_comes_back_ignored_is_in_the_snapshot(tmp_path):
    root = make_repository(tmp_path / "repo", {"a": "1", "b": "1"})
    async with workspace_on(root) as workspace:
        await output_of(workspace, "rm a; echo a > .gitignore")
        without = await workspace.snapshot()
        assert await workspace.snapshot() == without
        await output_of(workspace, "printf 2 > a")
        assert await workspace.snapshot() != without
        await workspace.restore(without)
        assert not (workspace.path / "a").exists()


async def test_a_path_cannot_leave_the_workspace(tmp_path):
    root = make_repository(tmp_path / "repo", {"sub/a": ""})
    async with workspace_on(root) as workspace:
        await output_of(workspace, f"ln -s '{tmp_path}' out; ln -s .git g; ln -s sub inner")
        for path in ("../x", "sub/../../x", "out/x", str(tmp_path), ".GIT/config", "g/hooks", "\0"):
            with pytest.raises(AgentsamError, match=r"outside the workspace|not a path"):
                workspace.resolve(path)
        for path in ("sub/a", "inner/a", f"{root}/sub/a", f"{workspace.path}/sub/a"):
            assert workspace.resolve(path) == workspace.path / "sub/a"


async def test_nothing_that_a_command_does_to_git_hides_a_file_from_the_snapshot(tmp_path):
    root = make_repository(tmp_path / "repo", {"a": "1"})
    project, site = site_of(root)
    async with Workspace(project, site) as workspace:
        await output_of(
            workspace,
            "git update-index --assume-unchanged a; echo 2 >a; echo a >.gitignore;"
            " git init -q nested; echo 3 >nested/b; echo c >>.git/info/exclude; echo 4 >c",
        )
        files = tree_files(project, await workspace.snapshot())
        assert files == {".gitignore": b"a\n", "a": b"2\n", "c": b"4\n", "nested/b": b"3\n"}
        await workspace.restore(site.start.tree)
        assert tree_files(project, await workspace.snapshot()) == {"a": b"1"}


async def test_a_failed_setup_is_the_result_and_the_command_does_not_run(tmp_path):
    root = make_repository(tmp_path / "repo", {})
    async with workspace_on(root, setup="echo no such package; exit 3") as workspace:
        ran = await workspace.run(": >ran")
        assert not workspace.resolve("ran").exists()
    assert ran.exit_code == 3
    assert ran.output.startswith("The setup command failed")
    assert ran.output.endswith("no such package\n")


async def test_the_folder_of_a_killed_worker_is_swept_and_a_live_one_is_not(tmp_path, monkeypatch):
    root = make_repository(tmp_path / "repo", {"a": "1"})
    parent = tmp_path / f"agentsam-workspaces-{os.getuid()}"
    write_files(parent, {"abandoned/checkout/a": ""})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    async with workspace_on(root) as first, workspace_on(root) as second:
        folders = {workspace.path.parents[1] for workspace in (first, second)}
        assert set(parent.iterdir()) == folders
    assert not parent.exists()


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("chmod 000 a sub", {"a": b"1", "sub/b": b"1"}),
        ("echo 2 >sub/b; chmod 555 sub", {"a": b"1", "sub/b": b"2\n"}),
        ('rm -rf "$PWD"', {}),
    ],
)
async def test_a_workspace_survives_a_command_that_wrecks_it(tmp_path, command, left):
    project, site = site_of(make_repository(tmp_path / "repo", {"a": "1", "sub/b": "1"}))
    async with Workspace(project, site) as workspace:
        await output_of(workspace, command)
        assert tree_files(project, await workspace.snapshot()) == left
        await workspace.restore(site.start.tree)
        assert await output_of(workspace, "cat a sub/b") == "11"
