"""What snapshots cost on disk, and results that are too large."""

import os
import random
import resource
import subprocess

import pytest

from agentsam.control import queues
from agentsam.system.project import Project
from agentsam.trees import screening
from agentsam.trees.checkout import Checkout
from agentsam.trees.objects import Objects
from agentsam.trees.snapshots import Snapshots, prune_snapshots
from tests.support import AGENTSAM, git, make_repository, write_files
from tests.support.tasks import IS_FIXED
from tests.trees.sample import Change

MEND = "sed -i 's/a - b/a + b/' calc.py"
MEBIBYTE = 1024 * 1024


def on_disk(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def test_the_first_snapshot_is_no_larger_than_git_and_outlives_its_objects(tmp_path):
    shared = random.Random(0).randbytes(20_000)
    root = make_repository(tmp_path, {f"{n % 40}/{n}": shared + bytes(n) for n in range(400)})
    git(root, "gc", "-q")
    before, snapshots = on_disk(root / ".git"), Snapshots(Project(root), "run")
    tree = snapshots.capture().tree
    assert on_disk(root / ".git") - before <= before
    for pack in root.glob(".git/objects/pack/*"):
        pack.unlink()
    assert len(snapshots.read_many(tree, snapshots.paths(tree))) == 400


@pytest.mark.slow
def test_an_oversized_file_is_refused_before_it_is_stored_and_in_little_memory(sample):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * MEBIBYTE, 400 * MEBIBYTE))

    flags = ["--gate", IS_FIXED, "--runtime", "local", "--max-revisions", "0", "--approve"]
    agent = f"{MEND}; truncate -s 3G big"
    command = [*AGENTSAM, "run", "start", "Make add add", "--agent-command", agent, *flags]
    done = subprocess.run(
        command, cwd=sample.root, preexec_fn=cap_memory, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    assert "big held 3,221,225,472 bytes, where a result may have 104,857,600" in done.stdout
    assert on_disk(sample.root / ".git") < 2 * MEBIBYTE
    assert git(sample.root, "branch") == "* main\n"


def test_the_limits_count_the_whole_result_but_not_what_was_only_moved(repo, monkeypatch):
    monkeypatch.setattr(screening, "MAX_RESULT_BYTES", 1000)
    monkeypatch.setattr(screening, "MAX_NEW_FILES", 5)
    write_files(repo, {"large": bytes(5000)})
    job = Change(repo)
    checkout = Checkout(job.project, "run", job.start)

    def withheld():
        found = screening.stand_ins(Objects(job.project, ""), job.start.tree, checkout.snapshot())
        return [path for path, _ in found]

    checkout.restore(job.start.tree)
    os.rename(checkout.path / "large", checkout.path / "moved")
    write_files(checkout.path, {"first": bytes(600)})
    assert withheld() == []
    write_files(checkout.path, {"second": bytes(601), "small": "1"})
    assert withheld() == withheld() == ["second"]
    checkout.restore(job.start.tree)
    write_files(checkout.path, {f"out/{number}": "" for number in range(6)})
    assert withheld() == ["out/0"]
    checkout.restore(job.start.tree)
    assert not list(checkout.path.glob("out/*"))
    checkout.discard()


def test_pruning_frees_the_snapshots_and_the_pin_at_once(sample):
    agent = f"{MEND}; head -c 3000000 /dev/urandom > data"
    sample.run(agent_command=agent, gates=[IS_FIXED])
    snapshots = Project(sample.root).snapshots
    assert on_disk(snapshots / "objects") > 2 * MEBIBYTE
    assert queues.prune(sample.app, 0) == [sample.id]
    assert not [path for path in (snapshots / "objects").rglob("*") if path.is_file()]
    assert git(sample.root, "for-each-ref", "refs/agentsam") == ""


def test_pruning_shrinks_a_pack_that_another_run_still_needs(repo):
    noise = random.Random(0)
    write_files(repo, {f"data/{n}": noise.randbytes(6000) for n in range(300)})
    project = Project(repo)
    first, second = Snapshots(project, "first"), Snapshots(project, "second")
    first.capture()
    git(repo, "clean", "-qfd")
    tree = second.capture().tree
    first.release()
    prune_snapshots(project)
    assert on_disk(project.snapshots) < MEBIBYTE / 4
    assert second.read(tree, "sub dir/b") == b"b\n"
    assert git(repo, "for-each-ref", "refs/agentsam")


def test_pruning_shrinks_the_store(sample):
    async def large(run):
        return random.Random(0).randbytes(MEBIBYTE).hex()

    sample.app.start(sample.app.workflow(large))
    sample.app.work(until_idle=True)
    queues.prune(sample.app, 0)
    assert on_disk(Project(sample.root).state) < MEBIBYTE


def test_a_large_untracked_file_is_environment(repo):
    (repo / "dump").touch()
    os.truncate(repo / "dump", 300 * MEBIBYTE)
    job = Change(repo)
    assert (job.start.ignored, job.start.dirty) == (["dump"], [])
    assert "dump" not in job.snapshots.paths(job.start.tree)
