import asyncio

from tests.engine.driving import refused, types, work


def test_scenario_07_parallel_questions_each_get_their_own_answer(app):
    @app.workflow
    async def branch(run):
        return await run.ask("colour", "Which colour?")

    @app.workflow
    async def survey(run):
        children = [await run.spawn(name, branch) for name in "ab"]
        return await asyncio.gather(*map(run.join, children), run.ask("own", "Which colour?"))

    def open_ids():
        root, *children = app.tree(run_id)
        return [w.id for run in (*children, root) for w in run.waits if w.kind == "input"]

    run_id = app.start(survey)
    work(app)
    ids = open_ids()
    with refused("wait_ambiguous") as raised:
        app.answer(run_id, "any")
    assert sorted(raised.value.details["open"]) == sorted(ids)
    assert all(wait_id in raised.value.message for wait_id in ids)
    for number in (2, 1, 0):
        app.answer(run_id, f"colour {number}", ids[number])
        work(app)
        assert open_ids() == ids[:number]
    assert app.result(run_id, 0) == ["colour 0", "colour 1", "colour 2"]
    with refused("input_already_given"):
        app.answer(run_id, "again", ids[0])


def test_scenario_08_only_a_decision_on_this_very_action_approves_it(app):
    deployed, target = [], "staging"

    @app.workflow
    async def deploy(run):
        asking = run.approval("ship", "Deploy?", action={"to": target})
        await asyncio.gather(asking, run.wait_for_event("nudge"))
        await run.step("deploy", deployed.append, target)

    run_id = app.start(deploy)
    work(app)
    app.signal(run_id, "nudge")
    assert work(app, run_id) == "awaiting_approval"
    (for_staging,) = app.get(run_id).waits
    app.approve(run_id)
    target = "prod"
    assert (work(app, run_id), deployed) == ("awaiting_approval", [])
    assert "approval.superseded" in types(app, run_id)
    with refused("wait_not_found"):
        app.approve(run_id, for_staging.id)
    assert [app.approve(run_id), app.approve(run_id)] == [True, False]
    with refused("approval_already_decided"):
        app.reject(run_id)
    assert (work(app, run_id), deployed) == ("completed", ["prod"])


def test_a_rejection_carries_its_note_and_an_expired_approval_takes_no_answer(app, clock):
    @app.workflow
    async def ship(run):
        await run.approval("ship", "Ship?", timeout="1h")

    rejected, forgotten = app.start(ship), app.start(ship)
    work(app)
    app.reject(rejected, by="sam", note="not on a Friday")
    clock.advance("1h")
    with refused("approval_expired"):
        app.approve(forgotten)
    work(app)
    with refused("approval_denied", "not on a Friday"):
        app.result(rejected, 0)
    assert app.get(forgotten).error.code == "external_wait_timeout"


def test_an_approval_loses_a_race_to_a_timer_that_fell_due_with_no_worker(app, clock):
    @app.workflow
    async def race(run):
        return await run.first("race", yes=run.approval("ok", "OK?"), late=run.sleep("late", 60))

    run_id = app.start(race)
    work(app)
    clock.advance(61)
    app.approve(run_id)
    work(app)
    assert app.result(run_id, 0)[0] == "late"
