"""The stores that 0.1.0 kept in each worktree's `.agentsam/` become one, inside `.git`."""

import itertools
import os
import shutil
import signal
import sys
import tarfile
from contextlib import closing

import apsw
import pytest

from agentsam import App
from agentsam.store.sqlite import importing
from agentsam.system import former_state
from agentsam.tasks import start_task, task_receipt, work_task
from tests.compatibility.sleepers import STORES, open_app
from tests.support import git, make_repository, write_files

TABLES = ("runs", "steps", "events", "signals", "blobs", "artifacts", "schedules", "releases")


def unpacked(folder):
    with tarfile.open(STORES / "0.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def counts(file):
    with closing(apsw.Connection(str(file))) as store:
        return {name: store.execute(f"SELECT count(*) FROM {name}").get for name in TABLES}


def run_ids(root):
    with closing(App(project=root)) as app:
        return [run.id for run in app.runs()]


def snapshot_files(folder):
    found = (folder / "snapshots.git").rglob("*")
    return {path.relative_to(folder) for path in found if path.is_file()}


@pytest.fixture
def root(tmp_path):
    return unpacked(tmp_path / "old")


@pytest.mark.parametrize("tidying", ["clean -xdff", "stash --all"])
def test_a_moved_store_survives_tidying(root, clock, tidying):
    before = run_ids(root)
    git(root, *tidying.split())
    assert not (root / ".agentsam").exists()
    assert run_ids(root) == before
    with closing(open_app(root, clock)) as app:
        app.approve("task")
        assert git(root, "show", f"{work_task(app, 'task').result.branch}:value") == "right\n"


def test_a_run_works_in_its_own_worktree_and_outlives_it(tmp_path):
    root, linked = make_repository(tmp_path / "main", {"value": "wrong\n"}), tmp_path / "linked"
    git(root, "worktree", "add", "-q", linked)
    write_files(root, {".git/info/exclude": "answer\n"})
    write_files(linked, {"answer": "right\n"})
    flags = {"agent_command": "cp answer value", "gates": ["grep right value"], "runtime": "local"}
    with closing(App(project=linked)) as app:
        run_id = start_task(app, "Mend the value", approve=True, **flags)
    with closing(App(project=root)) as app:
        work_task(app, run_id)
        git(root, "worktree", "remove", "--force", linked)
        app.approve(run_id)
        assert git(root, "show", f"{work_task(app, run_id).result.branch}:value") == "right\n"


def test_the_stores_of_several_worktrees_are_joined(root, tmp_path, clock, caplog):
    linked, signals = tmp_path / "linked", counts(root / ".agentsam/runs.db")["signals"]
    git(root, "worktree", "add", "-q", linked)
    shutil.copytree(root / ".agentsam", linked / ".agentsam")
    # Each store keeps some of the runs, and both have one that is called "input".
    for top, others in ((root, "IN"), (linked, "NOT IN")):
        with closing(apsw.Connection(str(top / ".agentsam/runs.db"))) as store:
            theirs = f"root_id {others} ('task', 'event') AND root_id <> 'input'"
            importing._drop_runs(store, "main", f"IN (SELECT id FROM runs WHERE {theirs})")
            store.execute(
                "INSERT INTO signals VALUES (9, '', ?, NULL, ?, 'null')",
                ("go" if top == linked else "other", clock.now_ms() + 1),
            )
            store.execute("UPDATE schedules SET cron = ?", (f"{len(top.name)} 0 * * *",))
        with closing(apsw.Connection(str(top / ".agentsam/knowledge/memory.db"))) as notes:
            notes.execute("INSERT INTO memories VALUES (?, '', '[]', 0, '')", (f"note_{top.name}",))
    assert sorted(run_ids(linked)) == sorted(run_ids(unpacked(tmp_path / "whole")))
    git(root, "worktree", "remove", "--force", linked)
    assert counts(root / ".git/agentsam/runs.db")["signals"] == 2 * (signals + 1)

    with closing(open_app(root, clock)) as app:
        app.approve("task")
        assert work_task(app, "task").stop_reason == task_receipt(app, "accepted").stop_reason
        assert sorted(schedule.cron for schedule in app.schedules()) == ["3 0 * * *", "6 0 * * *"]
    with closing(apsw.Connection(str(root / ".git/agentsam/knowledge/memory.db"))) as notes:
        assert notes.execute("SELECT count(*) FROM memories WHERE id GLOB 'note_*'").get == 2
    with closing(App(caplog.text.split("AGENTSAM_DATABASE_URL=")[1].strip(), project=root)) as app:
        assert [run.id for run in app.runs()] == ["input"]


def test_a_process_that_has_the_old_store_open_loses_nothing_that_it_was_told_is_stored(root):
    signals = counts(root / ".agentsam/runs.db")["signals"]
    with closing(apsw.Connection(str(root / ".agentsam/runs.db"))) as worker:
        worker.execute("INSERT INTO signals VALUES (9, 'event', 'go', NULL, 0, 'null')")
        run_ids(root)
        with pytest.raises(apsw.ConstraintError, match="upgrade agentsam"):
            worker.execute("UPDATE runs SET updated_at = 0")
        write_files(root, {".agentsam/snapshots.git/objects/info/late": ""})
    assert counts(root / ".git/agentsam/runs.db")["signals"] == signals + 1
    assert (root / ".git/agentsam/snapshots.git/objects/info/late").exists()


def test_what_users_keep_there_stays_and_a_url_of_the_old_place_follows_the_move(root):
    write_files(root, {".agentsam/hooks.json": "{}", ".agentsam/hidden/test_it.py": ""})
    with closing(App(f"sqlite:///{root}/.agentsam/runs.db", project=root)) as app:
        assert [run.id for run in app.runs()] == run_ids(root) != []
    assert (root / ".agentsam/hooks.json").exists()
    assert (root / ".agentsam/hidden/test_it.py").exists()
    assert git(root, "status", "--porcelain") == ""


def move_until_killed(root, lines):
    """False if the move needs fewer lines. Of a loop, only the first two rounds count."""
    watched, seen = {importing.__file__, former_state.__file__}, []

    def trace(frame, event, _):
        if frame.f_code.co_filename not in watched:
            return None
        place = frame.f_code, frame.f_lineno
        if event == "line" and seen.count(place) < 2:
            seen.append(place)
            if len(seen) == lines:
                os.kill(os.getpid(), signal.SIGKILL)
        return trace

    if (child := os.fork()) == 0:
        try:
            sys.settrace(trace)
            run_ids(root)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("stride", [23, pytest.param(1, marks=pytest.mark.slow)])
def test_a_move_that_is_killed_anywhere_is_finished_by_the_next_command(root, tmp_path, stride):
    rows, files = counts(root / ".agentsam/runs.db"), snapshot_files(root / ".agentsam")
    for lines in itertools.count(1, stride):
        copy = shutil.copytree(root, tmp_path / "copy")
        if not move_until_killed(copy, lines):
            break
        run_ids(copy)
        assert counts(copy / ".git/agentsam/runs.db") == rows, lines
        assert snapshot_files(copy / ".git/agentsam") == files, lines
        assert (copy / ".git/agentsam/knowledge/memory.db").exists(), lines
        assert not (copy / ".agentsam/runs.db").exists(), lines
        shutil.rmtree(copy)
    assert lines > 100
