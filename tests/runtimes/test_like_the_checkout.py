"""A command finds what it would find in the user's checkout with the change applied."""

import subprocess
import sysconfig
import venv
from dataclasses import replace

import pytest

from agentsam.runtimes.spec import make_spec
from agentsam.runtimes.workspace import Workspace
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots
from tests.runtimes.sample import only, output_of, site_of, workspace_on
from tests.support import git, make_repository, write_files

pytestmark = pytest.mark.anyio
HERE = only("local", "sandbox", pytest.param("srt", marks=pytest.mark.slow))
WITH_GIT = only(
    "local", "sandbox", *(pytest.param(n, marks=pytest.mark.slow) for n in ("srt", "box"))
)


def edited(project, site, files):
    return Snapshots(project, "run").with_files(site.start.tree, files)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files if "agentsam" not in file.parts}


@only("local", "sandbox", pytest.param("box", marks=pytest.mark.slow))
async def test_git_sees_the_change_of_each_tree_that_is_restored(root, runtime):
    project, site = site_of(root, runtime)
    ask = "git diff --name-status HEAD; git diff --cached --name-only | wc -l; git diff --quiet"
    async with Workspace(project, site) as workspace:
        await workspace.restore(edited(project, site, {"a.txt": b"2", "c": b"", "sub/b.txt": None}))
        assert await output_of(workspace, ask) == "M\ta.txt\nA\tc\nD\tsub/b.txt\n3"
        await output_of(workspace, "git commit -qm hidden")
        await workspace.restore(edited(project, site, {"a.txt": b"3"}))
        assert await output_of(workspace, ask) == "M\ta.txt\n1"


@WITH_GIT
async def test_history_and_tags_are_there_with_no_copy_and_no_credentials(root, runtime):
    git(root, "tag", "-a", "v1.0", "-m", "First")
    git(root, "commit", "--allow-empty", "-m", "Second")
    git(root, "remote", "add", "origin", "https://me:private@forge.test/shop.git")
    git(root, "config", "http.extraHeader", "Authorization: private")
    git(root, "update-ref", "refs/remotes/origin/main", "v1.0^{}")
    git(root, "branch", "agentsam/another-run")
    write_files(root, {"a.txt": "uncommitted\n"})
    questions = [
        "describe --dirty",
        "log --format=%s origin/main..",
        "blame -s sub/b.txt",
        "branch --show-current",
        "diff --name-only HEAD",
    ]
    expected = "".join(git(root, *question.split()) for question in questions)
    before = contents(root / ".git")
    async with workspace_on(root, runtime) as workspace:
        assert not any(workspace.path.glob(".git/objects/pack/*"))
        asked = await output_of(workspace, " && ".join(f"git {text}" for text in questions))
        assert asked == expected.strip()
        seen = await output_of(workspace, "git config -l; git branch")
        assert "https://forge.test/shop.git" in seen
        assert "private" not in seen and "another-run" not in seen
        await output_of(workspace, "git commit -qm x; git tag -d v1.0; git gc -q --prune=now")
        await workspace.run("rm -rf .git/objects/*")
    assert contents(root / ".git") == before


@only("sandbox")
@pytest.mark.parametrize("way", ["stashed", "popped", "hidden"])
async def test_git_gives_no_secret_or_hidden_gate_that_was_once_stashed(root, runtime, way):
    git(root, "tag", "v1")
    write_files(root, {"vendor/exam/check" if way == "hidden" else ".env": "private words\n"})
    git(root, "stash", "--all")
    git(root, "gc", "-q")
    if way != "stashed":
        git(root, "stash", "pop")
    async with workspace_on(root, runtime, hidden=[str(root / "vendor/exam")]) as workspace:
        seen = await output_of(workspace, "git cat-file --batch-all-objects --batch | grep -a .")
        assert "one" in seen and "private words" not in seen
        assert await output_of(workspace, "git describe --tags --dirty") == "v1"


@only("local")
async def test_head_is_the_starting_commit_wherever_the_user_has_gone(root, runtime):
    project, site = site_of(root, runtime)
    git(root, "commit", "--allow-empty", "-m", "Later")
    async with Workspace(project, site) as workspace:
        assert await output_of(workspace, "git rev-parse HEAD; git status -s") == site.start.head
    lost = replace(site, start=replace(site.start, head="1" * 40))
    async with Workspace(project, lost) as workspace:
        await workspace.restore(edited(project, site, {"a.txt": b"2"}))
        assert await output_of(workspace, "git diff --name-only HEAD") == "a.txt"


@only("sandbox")
async def test_a_shallow_worktree_with_converted_files_shows_no_false_change(
    root, runtime, tmp_path
):
    write_files(root, {".gitattributes": "a.txt filter=loud\nsub/* eol=crlf\n"})
    git(root, "add", "-A")
    git(root, "commit", "-m", "Attributes")
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "clone")
    git(tmp_path / "clone", "config", "filter.loud.smudge", "tr a-z A-Z")
    git(tmp_path / "clone", "config", "filter.loud.clean", "tr A-Z a-z")
    git(tmp_path / "clone", "worktree", "add", "../second")
    async with workspace_on(tmp_path / "second", runtime) as workspace:
        seen = await output_of(workspace, "cat a.txt; git status -s; git log --format=%s")
    assert seen == "ONE\nAttributes"


@only("sandbox")
async def test_settings_that_a_command_gives_git_never_run_outside(root, runtime, tmp_path):
    project, site = site_of(root, runtime)
    async with Workspace(project, site) as workspace:
        await output_of(workspace, f"git config filter.x.clean 'touch {tmp_path}/ran; cat'")
        await workspace.restore(edited(project, site, {".gitattributes": b"* filter=x"}))
        await output_of(workspace, "git status")
    assert not (tmp_path / "ran").exists()


@WITH_GIT
async def test_a_submodule_is_a_repository_at_its_commit(root, runtime, tmp_path):
    library = make_repository(tmp_path / "library", {"lib.txt": "shared\n"})
    git(library, "tag", "v2")
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", library, "libs/one")
    git(root, "commit", "-m", "Add the library")
    ask = "git submodule update --init; git status -s; cd libs/one; git describe --tags; cat *"
    async with workspace_on(root, runtime) as workspace:
        first = await workspace.snapshot()
        status = await output_of(workspace, "git submodule status")
        assert status == git(root, "submodule", "status").strip()
        assert (await output_of(workspace, f"({ask}) 2>/dev/null")).split() == ["v2", "shared"]
        assert await workspace.snapshot() == first


async def test_a_dependency_beside_the_repository_is_there_and_safe(root, runtime, tmp_path):
    common = make_repository(tmp_path / "common", {"go.mod": "replace b => ../base\n", "f": "1\n"})
    write_files(tmp_path, {"base/go.mod": "", "base/f": "2\n", "common/.env": "private\n"})
    write_files(tmp_path, {"keys/f": "private\n", "later/go.mod": "", "later/f": "private\n"})
    write_files(root, {"sub/go.mod": "replace common => ../../common\nreplace k => ../../keys\n"})
    project, site = site_of(root, runtime)
    unseen = "../common/.env ../common/.git/config ../later/f ../keys/f"
    async with Workspace(project, site) as workspace:
        await workspace.restore(edited(project, site, {"go.mod": b"replace l => ../later"}))
        seen = await output_of(workspace, f"cat ../common/f ../base/f {unseen} 2>/dev/null; :")
        await workspace.run("echo 0 >../base/f; rm -rf ../common/*")
    assert seen == "1\n2"
    assert [(folder / "f").read_text() for folder in (common, tmp_path / "base")] == ["1\n", "2\n"]


def test_a_commit_outside_the_users_history_brings_no_folder_into_sight(tmp_path):
    write_files(tmp_path, {"common/go.mod": "", "private/go.mod": ""})
    root = make_repository(tmp_path / "repo", {"go.mod": "replace a => ../common\n"})
    git(root, "checkout", "-qb", "other")
    write_files(root, {"go.mod": "replace a => ../common\nreplace b => ../private\n"})
    git(root, "commit", "-qam", "Name another")
    git(root, "checkout", "-q", "main")

    def shown():
        start = Snapshots(Project(root), "run").capture_commit("other")
        return make_spec(Project(root), "run", start, "local").neighbours

    assert shown() == ["../common"]
    git(root, "merge", "-q", "other")
    write_files(root, {"go.mod": ""})
    assert shown() == ["../common", "../private"]


@HERE
@pytest.mark.parametrize("place", ["shop/.venv", "elsewhere"])
async def test_an_installed_copy_never_stands_in_for_the_snapshot(
    tmp_path, runtime, monkeypatch, place
):
    source = {"shop/__init__.py": "WHO = 'installed'\n", "till.py": ""}
    files = {".gitignore": ".venv/", "pyproject.toml": '[project]\nname = "The-Shop"\n'}
    root = make_repository(tmp_path / "shop", files | {f"src/{n}": t for n, t in source.items()})
    venv.create(tmp_path / place, symlinks=True)
    packages = tmp_path / place / f"lib/python{sysconfig.get_python_version()}/site-packages"
    source["shop/_version.py"] = "NUMBER = 7\n"
    record = "".join(f"{name},,\n" for name in source)
    write_files(packages, source | {"the_shop-1.dist-info/RECORD": record})
    monkeypatch.setenv("PATH", str(tmp_path / place / "bin"), prepend=":")
    program = "'import shop._version as v, shop; print(shop.WHO, v.NUMBER)'"
    project, site = site_of(root, runtime)
    change = {"src/shop/__init__.py": b"WHO = 'snapshot'\n", "src/till.py": None}
    async with Workspace(project, site) as workspace:
        await workspace.restore(edited(project, site, change))
        seen = await output_of(workspace, f"python -c {program}; python -I -c {program}")
        assert seen == "snapshot 7\nsnapshot 7"
        assert "No module named 'till'" in (await workspace.run("python -c 'import till'")).output
    assert subprocess.check_output(f"python -c {program}", shell=True) == b"installed 7\n"


@only("local", "sandbox")
async def test_nor_does_a_copy_that_setup_installed_from_an_earlier_tree(tmp_path, runtime):
    files = {".gitignore": ".venv/", "setup.py": "setup(name='shop')", "src/shop.py": "print(1)"}
    root = make_repository(tmp_path / "shop", files)
    setup = "python3 -m venv --without-pip .venv && cp src/shop.py .venv/lib/*/site-packages"
    project, site = site_of(root, runtime, setup=setup)
    async with Workspace(project, site) as workspace:
        assert await output_of(workspace, "python -m shop") == "1"
        await workspace.restore(edited(project, site, {"src/shop.py": b"print(2)"}))
        assert await output_of(workspace, "python -m shop") == "2"


@only("local", "sandbox")
async def test_an_ignored_link_may_lead_through_another(root, runtime, tmp_path):
    write_files(tmp_path, {"store/table": "rows\n"})
    (tmp_path / "current").symlink_to("store")
    (root / ".git/info/exclude").write_text("data\nalias\n")
    (root / "data").symlink_to(tmp_path / "current")
    (root / "alias").symlink_to("sub")
    async with workspace_on(root, runtime) as workspace:
        assert await output_of(workspace, "cat data/table alias/b.txt") == "rows\ntwo"
