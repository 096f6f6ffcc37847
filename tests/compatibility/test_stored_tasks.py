"""Tasks that a released version left waiting for a person or a forge are finished by this one."""

import contextlib

import pytest

from agentsam import App
from agentsam.control.local import LocalControl
from agentsam.control.wiring import with_built_ins
from tests.compatibility.stored import archives, restored
from tests.compatibility.tasks_asleep import (
    FOR_A_PERSON,
    FORGE,
    FORGE_FOLDER,
    PULLS,
    REQUEST,
    STORES,
    forge_variables,
)
from tests.support import agentsam, git
from tests.support.github import GitHubRepository


@pytest.fixture(params=archives(STORES))
def root(request, tmp_path, monkeypatch):
    with restored(request.param, tmp_path / "old", monkeypatch) as root:
        yield root


@pytest.fixture
def site(root, monkeypatch):
    with contextlib.closing(GitHubRepository(FORGE_FOLDER)) as site:
        for name, value in forge_variables(site).items():
            monkeypatch.setenv(name, value)
        site.url = FORGE
        site.load()
        yield site


@pytest.fixture
def control(root, site, clock):
    with contextlib.closing(with_built_ins(App(project=root, clock=clock))) as app:
        clock.advance("10m")  # the time that passed while they were stored
        yield LocalControl(app)


def later(control, clock):
    clock.advance("15m")
    control.app.work(until_idle=True)


def test_tasks_that_wait_for_a_person_or_a_limit_are_finished(root, control, clock):
    asked = {
        run_id: control.get(run_id)["waits"][0]["request"]["summary"] for run_id in FOR_A_PERSON
    }
    assert "test_odd" in asked["expectation"] and "test_old" in asked["old_failure"]
    for run_id in FOR_A_PERSON:
        control.approve(run_id)
    control.answer("conflict", "a")
    retried = control.retry("revision_limit", note="Say right")
    later(control, clock)
    calls = dict.fromkeys((*FOR_A_PERSON, "conflict", retried, "usage_limit"))
    for run_id in calls:
        work = control.receipt(run_id)["work"]
        assert work["stopReason"] == "accepted", control.get(run_id)
        assert git(root, "show", f"{work['result']['branch']}:value") == "right\n"
        calls[run_id] = work["budget"]["modelCalls"]
    assert {calls[run_id] for run_id in FOR_A_PERSON if run_id != "attempts"} == {1}


@pytest.mark.slow
def test_pull_requests_are_followed_to_their_merge(root, site, control, clock):
    site.comment("reviewer", 1, REQUEST)
    for run_id in ("revising", "at_its_limit"):
        control.approve(run_id)
    later(control, clock)
    notes = [git(site.bare, "show", f"{pull['head']['ref']}:note") for pull in site.pulls()]
    assert notes == ["\n", "\n", "\n\n"]
    git(site.bare, "branch", "start", "main")
    for number in range(1, len(PULLS) + 1):
        git(site.bare, "branch", "-f", "main", "start")  # since their notes would conflict
        site.merge(number)
    later(control, clock)
    assert {control.get(run_id)["status"] for run_id in PULLS} == {"completed"}


@pytest.mark.slow
def test_the_receipts_of_a_task_and_a_check_still_verify(root, control):
    (check,) = (run["id"] for run in control.runs() if run["metadata"].get("check"))
    for run_id in ("accepted", check):
        agentsam("run", "verify", run_id, "--rerun", cwd=root)
