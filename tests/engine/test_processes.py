"""Real workers, real signals and the real clock."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agentsam.contracts.limits import MAX_CRASHES
from agentsam.knowledge import Repository
from tests.engine.driving import claim, database, sql, types
from tests.support import (
    AGENTSAM,
    agentsam,
    agentsam_json,
    eventually,
    is_alive,
    make_repository,
)

on_sqlite = pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)


@pytest.fixture
def clock():
    return None


@pytest.fixture
def launch(tmp_path, database_url, monkeypatch):
    """Starts a process in a project that has flows.py. What is left of it is killed."""
    shutil.copy(Path(__file__).with_name("flows.py"), tmp_path)
    monkeypatch.setenv("AGENTSAM_DATABASE_URL", database_url)
    started = []

    def launch(*command, **options):
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **options))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def worker(launch):
    return lambda *options: launch(*AGENTSAM, "worker", "--app", "flows:app", *options)


def calls(folder):
    text = (folder / "calls").read_text() if (folder / "calls").exists() else ""
    return [(name, int(pid)) for name, pid in map(str.split, text.splitlines())]


def reaches_the_middle(process, folder):
    eventually(lambda: ("middle", process.pid) in calls(folder))
    return process


@pytest.mark.slow
def test_scenario_13_a_third_worker_finishes_what_two_killed_ones_left(app, worker, tmp_path):
    run_id = app.start("relay", dedupe_key="relay")
    killed = []
    for _ in range(2):
        killed.append(reaches_the_middle(worker("--lease", "1"), tmp_path))
        killed[-1].kill()
        assert app.start("relay", dedupe_key="relay") == run_id
    (tmp_path / "go").touch()
    third = worker("--until-idle")
    assert third.wait() == 0
    assert app.result(run_id, 0) == [killed[0].pid, third.pid, third.pid]
    assert [name for name, _ in calls(tmp_path) if name != "middle"] == ["first", "last"]


@pytest.mark.slow
def test_a_step_that_kills_its_worker_takes_no_other_run_with_it(app, worker, tmp_path):
    healthy = [app.start("bystander") for _ in range(2)]
    guilty = app.start("poison")
    healthy.append(app.start("bystander"))
    deaths = 0
    while worker("--lease", "0.5", "--until-idle").wait() == -signal.SIGKILL:
        deaths += 1
        assert deaths <= MAX_CRASHES
        eventually(lambda: not claim(app, slots=0) and not app.runs(statuses=["running"]))
    assert [app.get(run_id).status for run_id in healthy] == ["completed"] * 3
    assert app.get(guilty).error.code == "process_crashed"
    assert sql(app, "SELECT run_id FROM dead_letters") == [(guilty,)]


def test_scenario_12_a_frozen_worker_that_comes_back_changes_nothing(app, worker, tmp_path):
    def freeze(tx):
        # With the write lock held here, the worker cannot be frozen with it.
        frozen.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, frozen.pid, os.WSTOPPED | os.WNOWAIT)

    run_id = app.start("relay")
    frozen = reaches_the_middle(worker("--lease", "1"), tmp_path)
    database(app).write(freeze)
    (tmp_path / "go").touch()
    rescuer = worker("--until-idle")
    assert rescuer.wait() == 0
    journal = app.events(run_id)
    frozen.send_signal(signal.SIGCONT)
    assert app.result(app.start("job", 1), 60) == 1, "it goes on as a worker"
    frozen.terminate()
    assert frozen.wait() == 0
    assert app.result(run_id, 0) == [frozen.pid, rescuer.pid, rescuer.pid]
    assert app.events(run_id) == journal
    assert ("last", frozen.pid) not in calls(tmp_path)


@on_sqlite
@pytest.mark.slow
def test_scenario_19_eight_processes_share_one_new_file(open_app, launch, tmp_path):
    program = (
        "import sys, flows; print(flush=True); first = int(input())\n"
        "flows.app.start_many(flows.job, [[n] for n in range(first, first + 250)])\n"
        "flows.app.work(until_idle=True)"
    )
    sources = {f"m{n}.py": f"def f{n}():\n    return {n}\n" for n in range(300)}
    make_repository(tmp_path, sources | {".gitignore": "runs-*\ncalls\n"})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [launch(sys.executable, "-c", program, **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for number, process in enumerate(processes):
        print(number * 250, file=process.stdin, flush=True)
    Repository(tmp_path).index()
    assert [(process.stderr.read(), process.wait()) for process in processes] == [("", 0)] * 8
    app = open_app()
    assert sorted(int(output) for (output,) in sql(app, "SELECT output FROM runs")) == [
        *range(2000)
    ]
    assert len(calls(tmp_path)) == 2000
    assert sql(app, "SELECT 1 FROM events WHERE type = 'timeout.lease_timeout'") == []


@on_sqlite
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_stopped_worker_finishes_its_step_and_hands_the_run_back(app, worker, tmp_path, stop):
    run_id = app.start("relay")
    process = reaches_the_middle(worker(), tmp_path)
    listeners = next(tmp_path.glob("*-listeners"))
    process.send_signal(stop)
    eventually(lambda: not list(listeners.glob("work-*")))
    (tmp_path / "go").touch()
    assert process.wait() == 0
    assert types(app, run_id)[-2:] == ["step.completed", "run.queued"]
    assert [name for name, _ in calls(tmp_path)] == ["first", "middle"]
    assert sql(app, "SELECT id FROM workers") == []


@on_sqlite
@pytest.mark.parametrize("end", ["kill", "cancel"])
def test_a_command_dies_with_its_worker_or_its_run(app, worker, tmp_path, end):
    run_id = app.start("command")
    process = worker()
    eventually((tmp_path / "pid").exists)
    pid = int((tmp_path / "pid").read_text())
    assert is_alive(pid)
    process.kill() if end == "kill" else app.cancel(run_id)
    eventually(lambda: not is_alive(pid))


@on_sqlite
def test_a_poller_that_a_script_began_is_checked_by_another_worker(app, launch, worker, tmp_path):
    assert launch(sys.executable, "flows.py").wait() == 0
    assert app.get("watch").status == "waiting_external"
    (tmp_path / "go").touch()
    worker()
    assert app.result("watch", 60) is None


@on_sqlite
def test_an_operator_sees_a_dead_letter_and_redrives_it(app, worker, tmp_path):
    run_id = app.start("upload")
    assert worker("--until-idle").wait() == 0
    (row,) = [line for line in agentsam("queue", cwd=tmp_path).stdout.splitlines() if "dlq" in line]
    assert row.split()[-2] == "1"
    assert "ConnectionError: refused" in agentsam("queue", "dead-letters", cwd=tmp_path).stdout
    redriven = agentsam_json("queue", "redrive", run_id[5:13], cwd=tmp_path)["redriven"]
    assert app.get(redriven[run_id]).retry_of == run_id


@on_sqlite
def test_a_schedule_is_added_listed_and_removed(app, launch, tmp_path):
    add = "schedule", "add", "nightly", "30 2 * * *", "--app", "flows:app"
    assert "Did you mean 'job'" in agentsam(*add, "jobs", cwd=tmp_path, status=2).stderr
    agentsam(*add, "job", "7", "--timezone", "Asia/Tokyo", cwd=tmp_path)
    (listed,) = agentsam_json("schedule", "list", cwd=tmp_path)["schedules"]
    assert (listed["arguments"], listed["nextAt"] % 86_400_000) == ([7], 17.5 * 3_600_000)
    agentsam("schedule", "remove", "nightly", cwd=tmp_path)
    assert app.schedules() == []
