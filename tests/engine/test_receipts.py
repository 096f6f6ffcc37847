import asyncio

import pytest

from agentsam import Usage, current_step
from agentsam.contracts.activity import PHASES, to_activity
from tests.engine.driving import ONCE, claim, fast_forward, types, unreachable, work

checks = []


def third_time():
    checks.append(1)
    return len(checks) == 3


@pytest.mark.parametrize(
    ("timeout", "setting", "status"),
    [
        ("model_call_timeout", 0.01, "failed"),
        ("tool_call_timeout", 0.01, "failed"),
        ("step_timeout", 0.01, "failed"),
        ("lease_timeout", 30, "completed"),
        ("external_wait_timeout", 60, "failed"),
        ("run_deadline", 60, "timed_out"),
    ],
)
def test_each_timeout_has_its_event_and_its_entry(open_app, clock, timeout, setting, status):
    app = open_app(f"[timeouts]\n{timeout} = {setting}")
    reserves = {
        "model_call_timeout": Usage(model_calls=1),
        "tool_call_timeout": Usage(tool_calls=1),
    }

    @app.workflow
    async def slow(run):
        if setting < 1:
            await run.step("call", asyncio.sleep, 60, reserve=reserves.get(timeout), retry=ONCE)
        elif setting == 60:
            await run.wait_for_event("never")

    run_id = app.start(slow)
    if timeout == "lease_timeout":
        claim(app)
        clock.advance(30)
    assert fast_forward(app, clock, run_id) == status
    assert f"timeout.{timeout}" in types(app, run_id)
    receipt = app.receipt(run_id)
    assert [entry["type"] for entry in receipt["timeouts"]] == [timeout]
    assert status == "completed" or receipt["error"]["code"] == timeout


def test_retention_is_the_seventh_timeout_and_says_what_it_pruned(open_app, clock):
    app = open_app('[timeouts]\nidle_retention_ttl = "30d"')

    @app.workflow
    async def quick(run):
        pass

    run_id = app.start(quick)
    work(app)
    clock.advance("29d")
    assert work(app, run_id) == "completed"
    clock.advance("1d")
    work(app)
    (record,) = app.runs()
    assert [entry["type"] for entry in app.receipt(record.id)["timeouts"]] == ["idle_retention_ttl"]
    assert app.result(record.id, 0) == [run_id]


def test_metrics_add_up_what_the_journals_say(app, clock):
    checks.clear()

    async def tool():
        current_step().attach("log", "text")
        clock.advance(2)
        return current_step().attempt > 1 or unreachable()

    @app.workflow
    async def child(run):
        await run.step("tool", tool, reserve=Usage(tool_calls=1))

    @app.workflow
    async def parent(run):
        await run.step("model", asyncio.sleep, 0.02, reserve=Usage(model_calls=1))
        await run.sleep("nap", 100)
        await run.join(await run.spawn("child", child))
        await run.poll("up", third_time)

    run_id = app.start(parent)
    clock.advance(5)
    fast_forward(app, clock, run_id)
    receipt = app.receipt(run_id)
    waiting, queue, effectiveness = receipt["metrics"].values()
    assert waiting["modelActiveMs"] >= 15
    assert waiting["suspendedMs"] > 100_000
    assert [waiting[key] for key in ("wakeups", "pollerJobs", "pollerChecks")] == [4, 1, 3]
    assert queue == {
        "waitMs": 5000,
        "processingMs": 4000,
        "processingMsByCostClass": {"standard": 4000},
        "attempts": 6,
        "delayedRetries": 1,
        "deadLetters": 0,
        "peakConcurrency": 1,
        "peakBacklog": 1,
    }
    counted = ("childRuns", "stepsCompleted", "toolReceipts", "artifacts")
    assert [effectiveness[key] for key in counted] == [1, 2, 2, 2]


def test_progress_comes_from_real_points_and_never_from_time(app, clock):
    @app.workflow
    async def plan(run):
        await run.step("one", int)
        await run.wait_for_event("a")
        await run.progress(3, 8, basis="plan-points")
        await run.step("two", lambda: current_step().progress(50, 100))
        await run.wait_for_event("b")

    run_id = app.start(plan)
    work(app)
    clock.advance("1d")
    assert app.receipt(run_id)["progress"] == {"current": 1, "total": None, "basis": "unknown"}
    app.signal(run_id, "a")
    work(app)
    assert app.receipt(run_id)["progress"] == {"current": 3, "total": 8, "basis": "plan-points"}


def test_every_journal_entry_projects_to_activity(app):
    @app.workflow
    async def flow(run):
        await run.step("build", int)
        await run.record("note", "my.own", "Mine", {"phase": "verify", "size": 3})
        await run.approval("ship", "Ship?")

    run_id = app.start(flow, metadata={"progress": "mine"})
    work(app)
    app.approve(run_id)
    work(app)
    activity = [to_activity(event) for event in app.events(run_id)]
    assert [entry["seq"] for entry in activity] == list(range(len(activity)))
    assert all(entry["phase"] in PHASES for entry in activity)
    found = {entry["evidence"]["run_event_type"]: entry for entry in activity}
    assert {name: (found[name]["event"], found[name]["phase"]) for name in found}.items() >= {
        "step.completed": ("step.completed", "execute"),
        "my.own": ("step.progress", "verify"),
        "run.suspended": ("phase.changed", "waiting"),
        "run.completed": ("run.completed", "complete"),
    }.items()
    assert found["my.own"]["evidence"]["size"] == 3
    assert found["run.created"]["progress"] is None
