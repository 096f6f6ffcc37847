"""`apply` merges as git does, and is all or nothing beside signals and other applies."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentsam import AgentsamError
from agentsam.control.changes import apply_files, export_files
from agentsam.trees.applying import apply
from tests.support import agentsam, git, write_files
from tests.trees.sample import LINES, Change, files_on_disk

SIGNALLED_APPLY = """
import os, signal, sys
from agentsam.system.project import Project
from agentsam.trees.applying import apply
from agentsam.trees.snapshots import Start

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
number, old, new = sys.argv[1:]
def signal_halfway(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith("/new/many/5"):
        os.kill(os.getpid(), int(number))
sys.addaudithook(signal_halfway)
apply(Project.find(), Start(old, None, []), new)
"""


def interrupted(repo, number):
    added = {f"many/{n}": b"new" for n in range(10)}
    job = Change(repo, **added, **{"a": f"top\n{LINES}".encode(), "sub dir/b": None})
    command = [sys.executable, "-c", SIGNALLED_APPLY, str(int(number)), job.start.tree, job.tree]
    assert subprocess.run(command, cwd=repo, capture_output=True).returncode == -number


def leftovers(repo):
    pins = repo.glob(".git/agentsam/snapshots.git/refs/keep/applying*")
    return [*pins, *repo.glob(".agentsam"), *repo.glob(".git/agentsam/applying*.json")]


def test_applies_at_the_same_time_both_count(repo):
    texts = (f"top\n{LINES}", f"{LINES}end\n", LINES.replace("5", "five"))
    jobs = [Change(repo, a=text.encode()) for text in texts]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(Change.apply, jobs)) == [["a"]] * 3
    assert (repo / "a").read_text() == f"top\n{LINES}end\n".replace("5", "five")
    assert not leftovers(repo)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_rolls_it_back(repo, number):
    before = files_on_disk(repo)
    interrupted(repo, number)
    assert files_on_disk(repo) == before
    assert not (repo / "many").exists()
    assert not leftovers(repo)


def test_after_a_kill_the_next_command_says_so_and_finishes_it(repo):
    interrupted(repo, signal.SIGKILL)
    assert len(os.listdir(repo / "many")) == 5
    git(repo, "clean", "-qxdff", "--exclude=many")
    write_files(repo, {"a": f"top\n{LINES}since\n"})
    assert "has now been finished" in agentsam("run", "list", cwd=repo).stderr
    assert len(os.listdir(repo / "many")) == 10
    assert (repo / "a").read_text() == f"top\n{LINES}since\n"
    assert not (repo / "sub dir").exists()
    assert not leftovers(repo)


@pytest.fixture(params=["git", "git before 2.38"])
def any_git(request, tmp_path, monkeypatch):
    if request.param != "git":
        refusal = 'case "$*" in *"merge-tree --write-tree"*) exit 129;; esac'
        write_files(tmp_path, {"old/git": f'#!/bin/sh\n{refusal}\nexec {shutil.which("git")} "$@"'})
        (tmp_path / "old/git").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "old"), prepend=":")


@pytest.mark.parametrize("is_committed", [False, True])
def test_an_edit_follows_a_file_that_the_user_renamed(repo, any_git, is_committed):
    job = Change(repo, a=f"top\n{LINES}".encode())
    (repo / "a").rename(repo / "renamed")
    if is_committed:
        git(repo, "add", "-A")
        git(repo, "commit", "-qm", "Rename")
    assert job.apply() == ["renamed"]
    assert (repo / "renamed").read_text() == f"top\n{LINES}"


def test_the_users_merge_attributes_apply(repo, any_git):
    write_files(repo, {".gitattributes": "a merge=union\n"})
    job = Change(repo, a=f"{LINES}theirs\n".encode())
    write_files(repo, {"a": f"{LINES}mine\n"})
    job.apply()
    assert (repo / "a").read_text() == f"{LINES}mine\ntheirs\n"


def test_a_file_that_is_saved_during_the_check_is_not_overwritten(repo):
    job = Change(repo, a=b"theirs\n", new=b"")
    with pytest.raises(AgentsamError, match="you changed a"):
        apply(job.project, job.start, job.tree, lambda _: write_files(repo, {"a": "mine\n"}))
    assert (repo / "a").read_text() == "mine\n"
    assert not (repo / "new").exists()


def test_a_conflict_in_a_file_that_they_renamed_keeps_ours(repo, any_git):
    job = Change(repo, a=LINES.replace("0", "mine").encode())
    moved = {"a": None, "moved": LINES.replace("0", "x").encode()}
    theirs = job.snapshots.with_files(job.start.tree, moved)
    merge = job.snapshots.merge(job.start.tree, job.tree, theirs)
    assert (merge.conflicts, merge.tree) == (["a", "moved"], job.tree)
    assert b"<<<<<<<" in job.snapshots.read(merge.marked, "moved")


def test_files_from_a_server_are_not_merged_into_one_that_only_looks_alike(repo):
    write_files(repo, {"twin": LINES})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Twin")
    job = Change(repo, a=f"top\n{LINES}".encode())
    (repo / "a").unlink()
    with pytest.raises(AgentsamError, match="conflict with the run's in a"):
        apply_files(job.project, export_files(job.project, job.start.tree, job.tree))
