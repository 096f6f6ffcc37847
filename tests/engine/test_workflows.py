import asyncio

import pytest

from agentsam import AgentsamError
from agentsam.engine.app import host_of
from agentsam.engine.host import current_host

deployed = {}


def deploy_status(wheel):
    return deployed.get(wheel)


def test_a_release_goes_through_every_kind_of_wait_and_repeats_no_step(app, clock):
    built = []
    deployed.clear()

    def build(version):
        built.append(version)
        return f"app-{version}.whl"

    @app.workflow
    async def write_notes(run, version):
        return f"Notes for {version}"

    @app.workflow
    async def release(run, version: str) -> str:
        wheel = await run.step("build", build, version)
        assert await run.wait_for_event("ci.finished", timeout=3600) == {"ok": True}
        await run.approval("ship", f"Ship {wheel}?")
        await run.poll("deployed", deploy_status, wheel)
        await run.sleep("soak", 600)
        return await run.join(await run.spawn("notes", write_notes, version))

    def status():
        app.work(until_idle=True)
        return app.get(run_id).status

    run_id = app.start(release, "1.2.0", run_id="release-1.2.0")
    assert status() == "waiting_external"
    app.signal(run_id, "ci.finished", {"ok": True})
    assert status() == "awaiting_approval"
    app.approve(run_id)
    assert status() == "waiting_external"
    deployed["app-1.2.0.whl"] = "live"
    clock.advance(5)
    assert status() == "sleeping"
    clock.advance(600)
    assert status() == "completed"
    assert app.result(run_id) == "Notes for 1.2.0"
    assert built == ["1.2.0"]
    assert [event.seq for event in app.events(run_id)] == list(range(len(app.events(run_id))))


def test_a_run_suspends_only_when_its_other_branches_have_come_to_rest(app):
    done = []

    async def slow_branch(run):
        await asyncio.sleep(0.05)
        await run.step("late", done.append, "late")

    @app.workflow
    async def both(run):
        async with asyncio.TaskGroup() as group:
            group.create_task(run.wait_for_event("go"))
            group.create_task(slow_branch(run))

    run_id = app.start(both)
    app.work(until_idle=True)
    assert (app.get(run_id).status, done) == ("waiting_external", ["late"])


def test_the_earlier_of_two_settled_waits_wins_a_race(app, clock):
    @app.workflow
    async def race(run):
        return await run.first("race", go=run.wait_for_event("go"), late=run.sleep("late", 60))

    run_id = app.start(race)
    app.work(until_idle=True)
    clock.advance(61)
    app.signal(run_id, "go")
    app.work(until_idle=True)
    assert app.result(run_id) == ["late", None]


def test_a_transient_failure_is_retried_and_then_dead_lettered(app, clock):
    def unreachable():
        raise ConnectionError("refused")

    @app.workflow
    async def fetch(run):
        await run.step("fetch", unreachable)

    run_id = app.start(fetch)
    for expected in ("retry_scheduled", "retry_scheduled", "failed"):
        app.work(until_idle=True)
        assert app.get(run_id).status == expected
        clock.advance(60)
    with pytest.raises(AgentsamError, match="ConnectionError: refused"):
        app.result(run_id)
    assert "run.dead_lettered" in [event.type for event in app.events(run_id)]


def test_a_decision_keeps_its_details_whichever_way_it_goes(app):
    @app.workflow
    async def gate(run):
        yes = await run.approval("one", "First?")
        try:
            await run.approval("two", "Second?")
        except AgentsamError as no:
            return [yes.details, no.details["details"]]

    run_id = app.start(gate)
    app.work(until_idle=True)
    app.approve(run_id, details={"score": 5})
    app.work(until_idle=True)
    app.reject(run_id, details={"findings": ["too slow"]})
    app.work(until_idle=True)
    assert app.result(run_id, 0) == [{"score": 5}, {"findings": ["too slow"]}]


def test_a_step_can_reach_the_host_that_executes_it(app):
    @app.workflow
    async def look(run):
        return await run.step("look", lambda: current_host() is host_of(app))

    run_id = app.start(look)
    app.work(until_idle=True)
    assert app.result(run_id, 0) is True
    with pytest.raises(AgentsamError, match="only in code that a worker"):
        current_host()
