"""Seeded odd repositories, edited at random by an agent and then by the user."""

import os
import random
import shutil
import stat
import subprocess
import sys

import pytest

from agentsam import AgentsamError
from agentsam.system.project import Project
from agentsam.trees.applying import apply
from agentsam.trees.checkout import Checkout
from agentsam.trees.delivery import branch_holds, publish_branch
from agentsam.trees.snapshots import Snapshots
from tests.support import git, make_repository, write_files

NAMES = ["a", "b c", "-d", "é", "q\"'\\", "two\nlines", "*", ":x", "dir/e", "dir/f", "x/y/z"]
if sys.platform == "linux":
    NAMES.append(os.fsdecode(b"caf\xe9"))
IN_LIBRARY = "lib/code"


def text(dice):
    return "".join(f"{dice.random()}\n" for _ in range(12))


def state(root, with_git=False):
    """Each file's bytes and whether it is executable, or a link's target."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in (*folders, *files):
            file = root / folder / name
            path, mode = str(file.relative_to(root)), file.lstat().st_mode
            if ".git" in path.split("/") and not (with_git and name in ("index", "HEAD", "config")):
                continue
            if stat.S_ISLNK(mode):
                found[path] = os.readlink(file)
            elif stat.S_ISREG(mode):
                found[path] = file.read_bytes(), bool(mode & stat.S_IXUSR)
    return found


def edit(dice, root, times, spared=()):
    for _ in range(times):
        paths = [p for p in state(root) if not p.startswith((".git", "lib/", *spared))]
        file, fresh = root / dice.choice(sorted(paths)), root / f"new{dice.randrange(4)}/file"
        kind = dice.choice(["line"] * 4 + ["mode", "link", "rename", "delete", "add", "folder"])
        if kind == "line" and not file.is_symlink():
            lines = file.read_text().splitlines(keepends=True)
            lines[dice.randrange(len(lines))] = f"{dice.random()}\n"
            file.write_text("".join(lines))
        elif kind == "mode" and not file.is_symlink():
            file.chmod(file.stat().st_mode ^ 0o111)
        elif kind in ("link", "delete", "folder"):
            file.unlink()
            if kind == "link":
                file.symlink_to(f"nowhere{dice.random()}")
            elif kind == "folder":
                write_files(file, {"inside": text(dice)})
        elif kind in ("rename", "add") and not os.path.lexists(fresh):
            fresh.parent.mkdir(exist_ok=True)
            if kind == "rename":
                file.rename(fresh)
            else:
                fresh.write_text(text(dice))


def odd_repository(dice, folder):
    files = {name: text(dice) for name in (*dice.sample(NAMES, 8), "private")}
    root = make_repository(folder / "project", files | {".gitignore": "*.log\n"})
    if dice.random() < 0.5:
        library = make_repository(folder / "library", {"code": text(dice)})
        git(root, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    for then in (["commit", "-qm", "Odd", "--allow-empty"], ["status"]):  # the second stays staged
        edit(dice, root, 2, spared=["private"])
        git(root, "add", "-A")
        git(root, *then)
    edit(dice, root, dice.randrange(3), spared=["private"])
    git(root, "update-index", dice.choice(["--skip-worktree", "--assume-unchanged"]), "private")
    write_files(root, {"private": "mine\n", "junk.log": "junk\n", ".env": "KEY=1\n"})
    return root


def flattened(root, revision, folder):
    """A fresh checkout, with the files of its submodule."""
    git(root, "clone", "-q", "--no-checkout", ".", folder)
    git(folder, "checkout", "-q", git(root, "rev-parse", revision).strip())
    if (root / IN_LIBRARY).exists():
        commit = git(root, "rev-parse", f"{revision}:lib").strip()
        write_files(folder, {IN_LIBRARY: git(root / "lib", "show", f"{commit}:code")})
    return state(folder)


def merged_by_git(folder, base, ours, theirs):
    """None on a conflict."""

    def commit(files):
        for child in set(folder.iterdir()) - {folder / ".git"}:
            shutil.rmtree(child) if stat.S_ISDIR(child.lstat().st_mode) else child.unlink()
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                (folder / path).symlink_to(content)
            else:
                (folder / path).write_bytes(content[0])
                (folder / path).chmod(0o755 if content[1] else 0o644)
        git(folder, "add", "-Af")
        git(folder, "commit", "-qm", "Side", "--allow-empty")

    make_repository(folder, {}, commit=False)
    commit(base)
    git(folder, "checkout", "-qb", "theirs")
    commit(theirs)
    git(folder, "checkout", "-q", "main")
    commit(ours)
    merging = ["git", "-c", "user.name=T", "-c", "user.email=t@t", "merge", "--no-edit", "theirs"]
    done = subprocess.run(merging, cwd=folder, capture_output=True)
    return None if done.returncode else state(folder)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))]
)
def test_nothing_changes_until_apply_which_merges_the_tested_tree_as_git_does(tmp_path, seed):
    dice = random.Random(seed)
    root = odd_repository(dice, tmp_path)
    project, untouched = Project(root), state(root, with_git=True)
    start = Snapshots(project, "run").capture()
    agent, gate = Checkout(project, "run", start), Checkout(project, "run", start)
    try:
        agent.restore(start.tree)
        base = state(agent.path)
        edit(dice, agent.path, 4, spared=["private"])
        if IN_LIBRARY in base and dice.random() < 0.5:
            write_files(agent.path, {IN_LIBRARY: text(dice)})
        tree = agent.snapshot()
        gate.restore(tree)
        tested = state(gate.path)
        assert tested == state(agent.path)
    finally:
        agent.discard()
        gate.discard()
    publish_branch(project, start, tree, "agentsam/run", "Edit")
    after = state(root, with_git=True)
    assert {path: after[path] for path in after if "/agentsam/" not in path} == untouched
    assert flattened(root, "agentsam/run", tmp_path / "clone") == tested
    assert branch_holds(project, "agentsam/run", start, tree)
    assert ".env" not in tested
    assert tested["private"] != untouched["private"]

    edit(dice, root, 3, spared=["private", "junk.log", ".env"])
    ours = state(root)
    if (expected := merged_by_git(tmp_path / "oracle", base, ours, tested)) is None:
        with pytest.raises(AgentsamError, match="Nothing was applied"):
            apply(project, start, tree)
    else:
        apply(project, start, tree)
    assert state(root) == (expected or ours)
