"""What a released version stored opens, whole, in this one."""

import os
import re
import subprocess
from contextlib import closing

import apsw
import pytest

from agentsam import App
from agentsam.system.project import Project
from agentsam.tasks import task_receipt, work_task
from tests.compatibility.sleepers import STORES, WAITS, open_app
from tests.compatibility.stored import archives, restored
from tests.support import agentsam, git
from tests.support.postgres import shared_server


@pytest.fixture(params=archives(STORES))
def root(request, tmp_path, monkeypatch):
    with restored(request.param, tmp_path / "old", monkeypatch) as root:
        yield root


def test_runs_asleep_in_every_kind_of_wait_are_finished(root, clock):
    app = open_app(root, clock)
    assert {wait.reason for kind in WAITS for wait in app.get(kind).waits} == {
        "external",
        "scheduled",
        "input",
        "approval",
        "child_run",
        "rate_limit",
        "retry",
    }
    assert [schedule.name for schedule in app.schedules()] == ["daily"]
    app.signal("event", "go")
    app.answer("input", "green")
    app.approve("approval")
    (root / "arrived").touch()
    clock.advance("2h")
    app.work(until_idle=True)
    assert {app.result(kind, timeout=0) for kind in WAITS} == {"recorded by the old version"}
    app.close()


@pytest.mark.slow
def test_stored_tasks_are_finished_and_a_stored_receipt_still_verifies(root, clock):
    app = open_app(root, clock)
    assert task_receipt(app, "accepted").stop_reason == "accepted"
    app.approve("task")
    app.publish("ci")
    for run_id in ("task", "graph"):
        receipt = work_task(app, run_id)
        assert git(root, "show", f"{receipt.result.branch}:value") == "right\n"
        assert receipt.budget.model_calls == 1
    app.close()
    agentsam("run", "verify", "accepted", "--rerun", cwd=root)


def schema_of(folder):
    with closing(App(project=folder)) as app:
        app.runs()
    if url := os.environ.get("AGENTSAM_DATABASE_URL"):
        dump = [shared_server().programs / "pg_dump", "--schema-only", url]
        return re.sub(rb"(?m)^\\.*", b"", subprocess.check_output(dump))
    with closing(apsw.Connection(str(Project(folder).state / "runs.db"))) as store:
        return list(store.execute("SELECT name, sql FROM sqlite_schema ORDER BY name"))


def test_a_migrated_store_has_the_schema_of_a_fresh_one(root, tmp_path, monkeypatch):
    migrated = schema_of(root)
    if "AGENTSAM_DATABASE_URL" in os.environ:
        monkeypatch.setenv("AGENTSAM_DATABASE_URL", shared_server().new_database())
    assert migrated == schema_of(tmp_path)
