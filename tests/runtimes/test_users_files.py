"""Nothing that a command does by a relative path reaches the user's files."""

import pytest

from agentsam.runtimes.environments import copying
from agentsam.runtimes.workspace import Workspace
from agentsam.trees.snapshots import Snapshots
from tests.runtimes.sample import only, output_of, site_of, workspace_on
from tests.support import write_files

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("place", ["inside", "behind a link", "behind an inner link"])
async def test_a_large_ignored_folder_cannot_be_emptied_or_rewritten(
    root, runtime, tmp_path, monkeypatch, place
):
    monkeypatch.setattr(copying, "_LARGE_BYTES", 10)
    real = root / "generated/data" if place == "inside" else tmp_path / "disk/data"
    write_files(real, {"expected": "42\n", "table": "rows\n"})
    if place == "behind a link":
        (root / ".git/info/exclude").write_text("generated\n")
        (root / "generated").symlink_to(real.parent)
    if place == "behind an inner link":
        (root / "generated").mkdir()
        (root / "generated/data").symlink_to(real)
    async with workspace_on(root, runtime) as workspace:
        if runtime == "local" or (runtime != "box" and place != "behind an inner link"):
            assert await output_of(workspace, "cat generated/data/expected") == "42"
        await workspace.run("echo 0 >generated/data/expected; rm -rf generated/data/* generated/*")
    assert {f.name: f.read_text() for f in real.iterdir()} == {
        "expected": "42\n",
        "table": "rows\n",
    }


@only("local", "sandbox", pytest.param("srt", marks=pytest.mark.slow))
async def test_nor_can_what_a_link_in_the_tree_leads_to(root, runtime, tmp_path):
    write_files(tmp_path, {"disk/table": "rows\n"})
    (root / "data").symlink_to(tmp_path / "disk")
    (root / "inner").symlink_to(root / "sub")
    project, site = site_of(root, runtime)
    edited = Snapshots(project, "run").with_files(site.start.tree, {"a.txt": b"edited"})
    async with Workspace(project, site) as workspace:
        assert await output_of(workspace, "cat inner/b.txt") == "two"
        if runtime != "sandbox":
            assert await output_of(workspace, "cat data/table") == "rows"
        assert await workspace.snapshot() == site.start.tree
        await workspace.restore(edited)
        await workspace.run("rm -f data/* inner/*")
        changes = Snapshots(project, "run").changes(edited, await workspace.snapshot())
    assert [change.path for change in changes] == ["sub/b.txt"]
    assert (tmp_path / "disk/table").exists() and (root / "sub/b.txt").exists()


@only("local")
async def test_a_folder_too_large_to_copy_is_named_when_a_command_fails(root, runtime, monkeypatch):
    monkeypatch.setattr(copying, "MOST_COPIED_BYTES", 10)
    monkeypatch.setattr(copying, "_clone", lambda *_: False)
    write_files(root, {"generated/table": "rows\n"})
    async with workspace_on(root, runtime) as workspace:
        assert await output_of(workspace, "cat a.txt") == "one"
        ran = await workspace.run("cat generated/table")
    assert "generated is not in this workspace" in ran.output
