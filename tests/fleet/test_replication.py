"""Tasks on hosts that share nothing but the database."""

import shutil
import subprocess

import pytest

from agentsam.contracts.requests import TaskRequest
from agentsam.control.local import LocalControl
from agentsam.control.wiring import with_built_ins
from agentsam.engine.app import App, host_of
from agentsam.runtimes.replication import replica
from agentsam.store.queueing import workers
from agentsam.testing import ScriptedModel
from tests.engine.driving import database, refused, sql, working
from tests.support import (
    agentsam_json,
    eventually,
    git,
    make_repository,
    require_program,
    write_files,
)
from tests.support.tasks import BROKEN, CALCULATOR, FIXED, IS_FIXED, shell, write

pytestmark = pytest.mark.slow

FIX = "sed -i.old 's/a - b/a + b/' calc.py && rm calc.py.old"


@pytest.fixture
def host(postgres_url, tmp_path, clock):
    opened = []

    def host(name, files=None):
        folder = tmp_path / name
        if files is not None:
            make_repository(folder, files)
        folder.mkdir(exist_ok=True)
        opened.append(with_built_ins(App(postgres_url, project=folder, clock=clock)))
        return LocalControl(opened[-1])

    yield host
    for app in opened:
        app.close()


@pytest.fixture
def remote(tmp_path):
    git(make_repository(tmp_path / "seed", CALCULATOR), "clone", "-q", "--bare", ".", "../calc.git")
    return tmp_path / "calc.git"


def start(control, **request):
    usual = {"objective": "Make add add", "runtime": "local"}
    if "task" not in request:
        usual |= {"agent_command": FIX, "gates": [IS_FIXED]}
    return control.start(TaskRequest.model_validate(usual | request))


def work(control, run_id):
    control.app.work(until_idle=True)
    return control.get(run_id)["status"]


def lose(control):
    control.app.close()
    shutil.rmtree(host_of(control.app).project.root)


def test_a_task_from_a_url_begins_on_one_host_and_is_pushed_by_a_third(host, remote, tmp_path):
    starter, first, second, reader = map(host, ("starter", "first", "second", "reader"))
    run_id = start(starter, repository=f"file://{remote}", approve=True)
    lose(starter)
    assert work(first, run_id) == "awaiting_approval"
    lose(first)
    base = git(remote, "rev-parse", "main")
    git(tmp_path / "seed", "commit", "-q", "--allow-empty", "-m", "Move on")
    git(tmp_path / "seed", "push", "-q", remote, "main")

    assert "+    return a + b" in reader.diff(run_id)["patch"]
    reader.approve(run_id)
    assert work(second, run_id) == "completed"
    assert git(remote, "show", f"agentsam/{run_id}:calc.py") == FIXED
    assert git(remote, "rev-parse", f"agentsam/{run_id}^") == base
    assert reader.verify(run_id, rerun=True)["ok"]
    git(remote, "branch", "-D", f"agentsam/{run_id}")
    assert not reader.verify(run_id)["ok"]


def test_a_task_from_a_dirty_checkout_is_done_elsewhere_and_its_branch_comes_home(host, tmp_path):
    laptop, elsewhere = host("laptop", CALCULATOR), host("elsewhere", {"other.txt": "unrelated"})
    root = tmp_path / "laptop"
    git(root, "commit", "-q", "--allow-empty", "-m", "History that stays at home")
    write_files(root, {"notes.txt": "not committed"})
    run_id = start(laptop)
    assert work(elsewhere, run_id) == "completed"
    assert git(tmp_path / "elsewhere", "branch", "--list", "agentsam/*") == ""

    result = laptop.receipt(run_id)["work"]["result"]
    assert laptop.verify(run_id)["ok"]
    assert git(root, "branch", "--list", "agentsam/*") == "", "reading makes no branch"
    laptop.attend(run_id, wait=False, on_change=lambda: None)
    assert git(root, "rev-parse", result["branch"]).strip() == result["commit"]
    assert git(root, "show", f"{result['branch']}:notes.txt") == "not committed"
    assert git(root, "rev-parse", f"{result['branch']}^^") == git(root, "rev-parse", "HEAD")
    git(root, "fsck", "--strict")
    assert laptop.verify(run_id)["ok"]
    assert (root / "calc.py").read_text() == BROKEN
    laptop.apply(run_id)
    assert (root / "calc.py").read_text() == FIXED
    git(root, "branch", "-D", result["branch"])
    laptop.apply(run_id)
    assert git(root, "branch", "--list", "agentsam/*") == ""


def test_a_parent_that_stays_on_its_worker_merges_what_children_made_on_another(host, remote):
    parent, other = host("parent"), host("other")
    nodes = [{"id": name, "kind": "transform", "execution": {"command": name}} for name in "ab"]
    task = {
        "objective": "Write two files",
        "execution": {"strategy": "map_reduce", "nodes": nodes},
        "commands": {name: f"echo {name} > {name}.txt" for name in "ab"},
    }
    run_id = start(parent, repository=str(remote), task=task, gates=["cat a.txt b.txt"])
    known = host_of(parent.app).registry.names()
    host_of(parent.app).registry.names = lambda: tuple(set(known) - {"agentsam.node"})
    host_of(other.app).registry.names = lambda: ("agentsam.node",)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agentsam.engine.execution.RunExecution._on_still", lambda _: None)
        with working(parent.app), working(other.app):
            parent.app.result(run_id, timeout=120)
    assert [event["eventType"] for event in parent.events(run_id)].count("run.started") == 1
    assert [git(remote, "show", f"agentsam/{run_id}:{name}.txt") for name in "ab"] == ["a\n", "b\n"]


def test_a_push_that_was_not_recorded_is_found_by_the_next_host(host, remote, monkeypatch):
    first, second = host("first"), host("second")
    run_id = start(first, repository=str(remote))
    publish = replica.Replica.publish

    def publish_and_fail(*arguments):
        monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z")
        publish(*arguments)
        monkeypatch.delenv("GIT_COMMITTER_DATE")
        monkeypatch.setattr(replica.Replica, "publish", publish)
        raise ConnectionError

    monkeypatch.setattr(replica.Replica, "publish", publish_and_fail)
    assert work(first, run_id) == "retry_scheduled"
    pushed = git(remote, "rev-parse", f"agentsam/{run_id}").strip()
    host_of(second.app)._clock.advance(60)
    assert work(second, run_id) == "completed"
    assert second.receipt(run_id)["work"]["result"]["commit"] == pushed


def test_a_retry_goes_on_at_another_host_and_pruning_empties_the_store(host, remote, tmp_path):
    first, second = host("first"), host("second")
    away = remote.with_name("away")
    run_id = start(first, repository=str(remote), approve=True)
    work(first, run_id)
    first.approve(run_id)
    remote.rename(away)
    assert work(second, run_id) == "failed"
    assert "git fetch" in second.get(run_id)["errorMessage"]
    away.rename(remote)
    retried = second.retry(run_id)
    assert work(second, retried) == "completed"
    assert git(remote, "show", f"agentsam/{retried}:calc.py") == FIXED

    second.app.prune(0)
    second.app.work(until_idle=True)
    for table in ("cargoes", "parcels", "blobs"):
        assert sql(second.app, f"SELECT count(*) FROM {table}") == [(0,)]
    later = start(first, repository=str(remote))
    work(first, later)
    kept = (tmp_path / "first").glob("**/repositories/*/*/.git/agentsam/*.git/refs/keep/*")
    assert [folder.name for folder in kept] == [later]


def test_tasks_on_one_commit_share_their_starting_snapshot(host):
    laptop = host("laptop", CALCULATOR)
    start(laptop), start(laptop)
    assert sql(laptop.app, "SELECT count(*), count(DISTINCT hash) FROM parcels") == [(4, 2)]


def test_a_worker_takes_only_tasks_whose_runtime_it_offers(host, remote):
    starter, lacking = host("starter"), host("lacking")
    host_of(lacking.app).fleet.offers = lambda: ("container",)
    run_id = start(starter, repository=str(remote))
    assert work(lacking, run_id) == "queued"
    with working(lacking.app, queues=["agent_runs"]):
        (profile,) = eventually(lambda: database(starter.app).read(workers.alive))
        assert (profile["runtimes"], profile["queues"]) == (["container"], ["agent_runs"])
        assert starter.get(run_id)["unattended"]
    assert work(starter, run_id) == "completed"


def test_a_repository_that_cannot_be_used_is_refused_before_a_run_exists(host, remote, monkeypatch):
    starter = host("starter")
    for repository, code, message in [
        (f"{remote}-absent", "transport_unreachable", "does not appear to be a git repository"),
        (f"{remote}#absent", "transport_unreachable", "couldn't find remote ref absent"),
        (f"{remote}#a:b", "input_invalid", "branch or tag"),
        ("--all", "input_invalid", "not a git URL"),
        ("https://me:hunter2@127.0.0.1/calc.git", "input_invalid", "credential helper"),
    ]:
        with refused(code, message) as raised:
            start(starter, repository=repository)
        assert "hunter2" not in raised.value.message
    monkeypatch.setattr(replica, "MAX_PACK_BYTES", 100)
    with refused("payload_too_large", "have git ignore"):
        start(starter, repository=str(remote))
    assert starter.runs() == []


def test_the_command_works_on_a_branch_of_a_url_with_the_projects_settings(remote, tmp_path):
    git(tmp_path / "seed", "switch", "-qc", "next")
    write_files(tmp_path / "seed", {"agentsam.toml": f'[task]\ngates = ["{IS_FIXED}"]\n'})
    git(tmp_path / "seed", "add", "-A")
    git(tmp_path / "seed", "commit", "-qm", "Name the gate")
    git(tmp_path / "seed", "push", "-q", remote, "next")
    write_files(tmp_path / "home", {"agentsam.toml": f'[agent]\ncommand = "{FIX}"\n'})
    flags = "--repository", "../calc.git#next", "--runtime", "local"
    receipt = agentsam_json("run", "start", "Make add add", *flags, cwd=tmp_path / "home")["work"]
    assert [item["status"] for item in receipt["criteria"] if item["id"] == "gate"] == ["pass"]
    assert git(remote, "diff", "--name-only", "next", receipt["result"]["branch"]) == "calc.py\n"


@pytest.mark.parametrize("runtime", ["local", "sandbox"])
def test_another_host_lacks_the_ignored_environment_and_builds_one_with_setup(
    host, tmp_path, runtime
):
    if runtime == "sandbox":
        require_program("bwrap")
    setup = (
        "mkdir -p .venv/bin; touch .venv/pyvenv.cfg;"
        " cp is-fixed.sh .venv/bin/is-fixed; chmod +x .venv/bin/is-fixed"
    )
    files = {".gitignore": ".venv/\n", "is-fixed.sh": f"#!/bin/sh\n{IS_FIXED}\n"}
    laptop = host("laptop", CALCULATOR | files | {"agentsam.toml": f'[task]\nsetup = "{setup}"'})
    subprocess.run(setup, shell=True, cwd=tmp_path / "laptop", check=True)
    run_id = start(laptop, gates=["is-fixed"], runtime=runtime)
    lose(laptop)
    assert work(host("elsewhere"), run_id) == "completed"


def test_the_built_in_agent_goes_on_mid_conversation_with_its_files_at_another_host(
    host, remote, tmp_path, clock
):
    first, second = host("first"), host("second")
    model = ScriptedModel(tmp_path / "script")
    script = model.write(
        write("calc.py", FIXED),
        ScriptedModel.call("wait", seconds=60),
        shell("cp calc.py twin.py"),
        "Done.",
    )
    run_id = start(first, repository=str(remote), agent_command=None, model=script)
    assert work(first, run_id) == "sleeping"
    lose(first)
    clock.advance(60)
    assert work(second, run_id) == "completed"
    assert git(remote, "show", f"agentsam/{run_id}:twin.py") == FIXED
    assert len(model.requests()) == 4


def test_work_on_a_folder_is_left_to_the_host_that_has_it(host):
    laptop, elsewhere = host("laptop", CALCULATOR), host("elsewhere")
    run_id = laptop.app.start("repository.embed")
    assert work(elsewhere, run_id) == "queued"
    assert work(laptop, run_id) != "queued"
