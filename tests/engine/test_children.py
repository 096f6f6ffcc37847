import asyncio
import threading

import pytest

from agentsam import AgentsamError, Budget, Usage, current_step
from agentsam.contracts.limits import MAX_TREE_DEPTH
from agentsam.store.queueing import claims
from tests.engine.driving import (
    ONCE,
    claim,
    database,
    fail,
    refused,
    types,
    unreachable,
    work,
    working,
)


def statuses(app, run_id):
    return {run.name: run.status for run in app.tree(run_id)[1:]}


def test_scenario_09_a_join_fires_once_in_declared_order(app, clock):
    reduced = []

    @app.workflow
    async def branch(run, steps):
        for number in range(steps):
            await run.sleep(f"pause {number}", 1)
        return steps or fail()

    @app.workflow
    async def fanout(run):
        children = [await run.spawn(f"branch {steps}", branch, steps) for steps in (3, 1, 0)]
        outcomes = await run.join_all("collect all", children)
        entries = [[o.status, o.value, o.error and o.error.message] for o in outcomes]
        await run.step("reduce", reduced.append, entries)

    run_id = app.start(fanout)
    for _ in range(4):
        work(app)
        clock.advance(1)
    assert reduced == [
        [["completed", 3, None], ["completed", 1, None], ["failed", None, "ValueError: broken"]]
    ]
    assert types(app, run_id).count("run.woken") == 1


@pytest.mark.parametrize(
    ("ending", "status", "code"),
    [
        ("success", "completed", None),
        ("error", "failed", "execution_failed"),
        ("cancel", "cancelled", "cancelled"),
        ("deadline", "timed_out", "run_deadline"),
        ("dead letter", "failed", "transport_unreachable"),
        ("budget", "failed", "budget_exhausted"),
    ],
)
def test_scenario_10_every_ending_wakes_the_parent_at_once(app, clock, ending, status, code):
    @app.workflow(queue="cad")
    async def child(run):
        await run.wait_for_event("go")
        function = {"error": fail, "dead letter": unreachable}.get(ending, dict)
        reserve = Usage(tool_calls=int(ending == "budget"))
        await run.step("work", function, retry=ONCE, reserve=reserve)

    @app.workflow
    async def parent(run):
        budget = Budget(max_tool_calls=0, deadline=60)
        (outcome,) = await run.join_all("join", [await run.spawn("child", child, budget=budget)])
        return outcome.status, outcome.error and outcome.error.code

    run_id = app.start(parent)
    assert work(app, run_id, concurrency=1) == "waiting_child"
    child_id = app.tree(run_id)[1].id
    assert app.get(child_id).status == "waiting_external"
    commits, write_each = [], database(app).write_each

    def watched(transitions):
        outcomes = write_each(transitions)
        commits.append((app.get(child_id).terminal, app.get(run_id).status == "queued"))
        return outcomes

    database(app).write_each = watched
    if ending == "cancel":
        app.cancel(child_id)
    elif ending == "deadline":
        clock.advance(60)
    else:
        app.signal(child_id, "go")
    work(app, queues=["cad"])
    assert (True, True) in commits
    assert set(commits) <= {(False, False), (True, True)}
    work(app, concurrency=1)
    assert app.result(run_id, 0) == [status, code]


def test_scenario_15_a_cancelled_run_does_not_come_back(app, clock):
    entered, failed = threading.Event(), threading.Event()

    def fail_when_cancelled():
        entered.set()
        assert current_step().cancelled.wait(60)
        failed.set()
        unreachable()

    @app.workflow
    async def child(run):
        await run.wait_for_event("never")

    @app.workflow
    async def parent(run):
        for name in "ab":
            await run.spawn(name, child)
        await run.step("call", fail_when_cancelled)

    run_id = app.start(parent)
    with working(app):
        assert entered.wait(60)
        assert [app.cancel(run_id), app.cancel(run_id)] == [True, False]
        assert failed.wait(60)
    clock.advance("1h")
    assert work(app, run_id) == "cancelled"
    assert statuses(app, run_id) == {"a": "cancelled", "b": "cancelled"}
    assert types(app, run_id)[-2:] == ["run.cancel_requested", "run.cancelled"]
    assert "step.retry_scheduled" not in types(app, run_id)


def test_scenario_21_a_tree_stays_within_its_root_budget(app):
    def think():
        current_step().report_usage(Usage(cost_usd=0.25))

    @app.workflow
    async def agent(run):
        await run.step("think", think, reserve=Usage(model_calls=1))
        for number in range(5):
            try:
                await run.spawn(f"helper {number}", agent)
            except AgentsamError as error:
                assert error.code == "budget_exhausted"
        await run.wait_for_event("never")

    run_id = app.start(agent, budget=Budget(max_child_runs=10))
    work(app)
    receipt = app.receipt(run_id)
    assert receipt["metrics"]["effectiveness"]["childRuns"] == 10
    assert (receipt["usage"]["modelCalls"], receipt["usage"]["costUsd"]) == (11, 2.75)
    app.cancel(run_id)
    assert [run.status for run in app.tree(run_id)] == ["cancelled"] * 11


def test_an_unjoined_child_is_awaited_if_required_and_cancelled_if_optional(app):
    @app.workflow
    async def child(run):
        return await run.wait_for_event("go") or fail()

    @app.workflow
    async def parent(run):
        await run.spawn("required", child)
        await run.spawn("optional", child, relationship="optional")
        return await run.spawn("detached", child, relationship="detached")

    good, bad = app.start(parent), app.start(parent)
    assert work(app, good) == "waiting_child"
    app.signal(app.tree(good)[1].id, "go", True)
    app.signal(app.tree(bad)[1].id, "go", False)
    work(app)
    assert statuses(app, good) == {"required": "completed", "optional": "cancelled"}
    assert app.get(app.result(good, 0)).status == "waiting_external"
    with refused("child_failed", "'required' is failed: ValueError"):
        app.result(bad, 0)


def test_a_join_that_has_its_quorum_cancels_the_rest(app, clock):
    @app.workflow
    async def child(run, seconds):
        await run.sleep("work", seconds)

    @app.workflow
    async def parent(run):
        children = [await run.spawn(str(seconds), child, seconds) for seconds in (9, 1, 2)]
        return [o.status for o in await run.join_all("two", children, until_successes=2)]

    run_id = app.start(parent)
    work(app)
    clock.advance(2)
    work(app)
    assert app.result(run_id, 0) == ["cancelled", "completed", "completed"]


def test_a_handoff_passes_its_context_and_records_the_link(app):
    @app.workflow
    async def specialist(run, context):
        return f"solved {context['bug']}"

    @app.workflow
    async def triage(run):
        return await run.handoff("expert", specialist, {"bug": 7})

    run_id = app.start(triage)
    work(app)
    assert app.result(run_id, 0) == "solved 7"
    successor = app.tree(run_id)[1]
    (link,) = [event for event in app.events(run_id) if event.type == "run.handed_off"]
    assert (link.data["childRunId"], successor.relationship) == (successor.id, "handoff")


def test_a_lane_admits_its_next_child_only_when_one_has_ended(app):
    @app.workflow
    async def child(run):
        await run.wait_for_event("go")

    @app.workflow
    async def parent(run):
        for name in "abc":
            await run.spawn(name, child, lane=("lane", 2))

    run_id = app.start(parent)
    work(app)
    assert statuses(app, run_id)["c"] == "queued"
    app.signal(app.tree(run_id)[1].id, "go")
    work(app)
    assert statuses(app, run_id)["c"] == "waiting_external"


@pytest.mark.parametrize("depth", [0, 1])
def test_a_limit_on_parallel_children_holds_across_workers_at_any_depth(app, depth):
    limit = Budget(max_parallel_children=2)

    @app.workflow(queue="cad")
    async def leaf(run):
        pass

    @app.workflow
    async def branch(run, depth):
        if depth:
            await run.spawn("branch", branch, 0, budget=limit)
        else:
            await asyncio.gather(*(run.spawn(str(number), leaf) for number in range(5)))

    run_id = app.start(branch, depth, budget=None if depth else limit)
    work(app, queues=["agent_runs"])
    bystander = app.start(leaf)
    first, second, third = claim(app, "one", slots=3)
    assert (third.run.id, claim(app, "two", slots=3)) == (bystander, [])
    for held in (first, second, third):
        database(app).write(claims.release, held.lease)
    assert work(app, run_id) == "completed"


def test_a_tree_deeper_than_the_limit_is_refused(app):
    @app.workflow
    async def deeper(run):
        await run.spawn("deeper", deeper)

    run_id = app.start(deeper)
    assert work(app, run_id) == "failed"
    assert len(app.tree(run_id)) == MAX_TREE_DEPTH + 1
    assert app.tree(run_id)[-1].error.code == "limit_exceeded"
