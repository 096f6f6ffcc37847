import os

import pytest

from agentsam import AgentsamError
from agentsam.system.project import Project
from agentsam.trees.delivery import branch_holds, commit_tree
from agentsam.trees.snapshots import Snapshots
from tests.runtimes.sample import tree_files
from tests.support import git, make_repository, require_program, write_files
from tests.trees.sample import LINES, Change, files_on_disk


def test_a_snapshot_is_what_git_tracks_as_it_is_on_disk_plus_new_files(repo):
    write_files(repo, {"kept.log": "tracked\n", ".gitattributes": "a export-ignore\n* text\n"})
    git(repo, "add", "-f", "kept.log")
    write_files(repo, {"a": b"crlf\r\n", "new\né": "", "junk.log": "", "__pycache__/m.pyc": ""})
    (repo / "sub dir/b").unlink()
    job = Change(repo)
    files = tree_files(job.project, job.start.tree)
    assert set(files) == {".gitattributes", ".gitignore", "a", "kept.log", "new\né"}
    assert files["a"] == b"crlf\r\n"
    assert job.start.ignored == ["junk.log"]


def test_a_dirty_start_is_its_own_commit_and_nothing_of_the_users_changes(repo):
    write_files(repo, {"staged": "1\n", ".git/hooks/reference-transaction": "#!/bin/sh\n: >ran\n"})
    git(repo, "add", "staged")
    (repo / ".git/hooks/reference-transaction").chmod(0o755)
    write_files(repo, {"staged": "2\n", "untracked": ""})
    before = files_on_disk(repo)
    job = Change(repo / "sub dir", a=b"fixed\n")
    tip = job.publish()
    assert files_on_disk(repo) == before
    log = git(repo, "log", "--format=%s", "--name-only", "main..agentsam/run").split("\n")
    assert [line for line in log if line] == [
        "Do it",
        "a",
        "Uncommitted changes at the start of the run",
        "staged",
        "untracked",
    ]
    assert git(repo, "show", f"{tip}:staged") == "2\n"
    assert branch_holds(job.project, "agentsam/run", job.start, job.tree)
    assert not branch_holds(job.project, "agentsam/run", job.start, job.start.tree)


def test_a_repository_with_no_commit_and_no_identity_gets_its_branch(tmp_path):
    root = make_repository(tmp_path / "new", {"a": "1\n"}, commit=False)
    git(root, "config", "user.useConfigOnly", "true")
    job = Change(root, a=b"2\n")
    assert git(root, "log", "--format=%an", job.publish()).split() == ["agentsam"] * 2
    assert job.apply() == ["a"]
    assert (root / "a").read_text() == "2\n"
    assert git(root, "status", "--porcelain") == "?? a\n"


def test_publishing_twice_is_harmless_and_other_work_is_never_overwritten(repo):
    git(repo, "config", "user.name", "Ada")
    git(repo, "config", "user.email", "ada@example.invalid")
    job = Change(repo, a=b"fixed\n")
    loose = commit_tree(job.project, job.start, job.tree, "Try")
    assert git(repo, "branch", "--contains", loose) == ""
    assert git(repo, "show", f"{loose}:a") == "fixed\n"
    tip = job.publish()
    assert git(repo, "log", "--format=%an", f"main..{tip}") == "Ada\n"
    assert job.publish() == tip
    with pytest.raises(AgentsamError, match="holds other work"):
        Change(repo, a=b"other\n").publish()


def test_a_linked_worktree_and_a_sha256_repository_work(repo, tmp_path):
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    git(tmp_path, "init", "-q", "--object-format=sha256", "modern")
    write_files(tmp_path / "modern", {"a": "1\n"})
    for root in (tmp_path / "linked", tmp_path / "modern"):
        assert git(root, "show", f"{Change(root, a=b'fixed').publish()}:a") == "fixed"


def test_outside_a_repository_the_error_says_what_to_do(tmp_path):
    with pytest.raises(AgentsamError, match="git init"):
        Snapshots(Project(tmp_path), "run").capture()


def test_the_branch_stores_line_endings_as_git_would(repo):
    git(repo, "config", "core.autocrlf", "true")
    tip = Change(repo, a=LINES.replace("5", "five").replace("\n", "\r\n").encode()).publish()
    assert git(repo, "diff", "--numstat", "main", tip) == "1\t1\ta\n"


def test_a_file_in_lfs_is_whole_in_the_snapshot_and_a_pointer_on_the_branch(repo):
    require_program("git-lfs")
    git(repo, "lfs", "install", "--local", "--skip-repo")
    write_files(repo, {".gitattributes": "big filter=lfs -text\n", "big": "old content"})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Big")
    job = Change(repo, big=b"new content")
    assert job.snapshots.read(job.start.tree, "big") == b"old content"
    tip = job.publish()
    assert git(repo, "show", f"{tip}:big").startswith("version https://git-lfs")
    assert git(repo, "cat-file", "--filters", f"{tip}:big") == "new content"


def test_an_untouched_submodule_keeps_its_commit(repo):
    inner = make_repository(repo / "lib", {"code": "1"})
    git(repo, "add", "lib")
    git(repo, "commit", "-qm", "Library")
    job = Change(repo, a=b"fixed\n")
    assert (job.start.ignored, job.snapshots.read(job.tree, "lib/code")) == ([], b"1")
    assert git(repo, "rev-parse", f"{job.publish()}:lib") == git(inner, "rev-parse", "HEAD")


def test_apply_merges_with_later_edits_and_keeps_permissions(repo):
    job = Change(repo, **{"a": f"top\n{LINES}".encode(), "sub dir/b": None, "new/c": b"c"})
    write_files(repo, {"a": f"{LINES}bottom\n"})
    (repo / "a").chmod(0o600)
    assert job.apply() == ["a", "new/c", "sub dir/b"]
    assert (repo / "a").read_text() == f"top\n{LINES}bottom\n"
    assert (repo / "a").stat().st_mode & 0o777 == 0o600
    assert not (repo / "sub dir").exists()
    assert git(repo, "diff", "--cached") == ""
    assert job.apply() == []


@pytest.mark.parametrize("obstacle", ["edit", "file", "link"])
def test_apply_changes_nothing_when_anything_conflicts(repo, tmp_path, obstacle):
    job = Change(repo, **{"a": b"theirs\n", "new/c": b"c", "sub dir/b": None})
    if obstacle == "link":
        (repo / "new").symlink_to(tmp_path)
    else:
        write_files(repo, {"a" if obstacle == "edit" else "new": "mine\n"})
    before = files_on_disk(repo)
    with pytest.raises(AgentsamError, match="Nothing was applied") as raised:
        job.apply()
    assert raised.value.details["paths"] == (["a"] if obstacle == "edit" else ["new", "new/c"])
    assert files_on_disk(repo) == before
    assert not (tmp_path / "c").exists()


def test_apply_puts_everything_back_when_a_write_fails(repo, monkeypatch):
    job = Change(repo, **{"a": b"theirs\n", "new/c": b"c", "sub dir/b": None, "z": b""})
    before, replace = files_on_disk(repo), os.replace

    def full_disk(source, target):
        if target == repo / "z":
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(AgentsamError, match="z cannot be written"):
        job.apply()
    assert files_on_disk(repo) == before
    assert not (repo / "new").exists()


def test_a_merge_reports_a_file_against_a_folder_as_a_conflict(repo):
    job = Change(repo, x=b"file", a=f"top\n{LINES}".encode())
    theirs = job.snapshots.with_files(job.start.tree, {"x/y": b"", "a": f"{LINES}end\n".encode()})
    merge = job.snapshots.merge(job.start.tree, job.tree, theirs)
    assert merge.conflicts == ["x", "x/y"]
    assert job.snapshots.read(merge.tree, "x") == b"file"
    assert job.snapshots.read(merge.tree, "a") == f"top\n{LINES}end\n".encode()
