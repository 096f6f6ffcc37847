"""What a released version stored opens, whole, in this one."""

import tarfile

import apsw
import pytest

from agentsam import App
from agentsam.system.project import Project
from agentsam.tasks import task_receipt, work_task
from tests.compatibility.sleepers import STORES, WAITS, open_app
from tests.support import agentsam, git


@pytest.fixture(params=sorted(STORES.iterdir()), ids=lambda path: path.name)
def root(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    monkeypatch.chdir(tmp_path / "old")
    return tmp_path / "old"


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


def test_a_migrated_store_has_the_schema_of_a_fresh_one(root, tmp_path):
    schemas = []
    for folder in (root, tmp_path):
        app = App(project=folder)
        app.runs()
        app.close()
        store = apsw.Connection(str(Project(folder).state / "runs.db"))
        schemas.append(list(store.execute("SELECT name, sql FROM sqlite_schema ORDER BY name")))
        store.close()
    assert schemas[0] == schemas[1]
