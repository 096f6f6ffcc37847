import asyncio
import gc
import threading
from datetime import UTC, datetime

import pytest

from agentsam import AgentsamError, Budget
from agentsam.contracts.states import Reason
from agentsam.store.waiting import signals, waits
from tests.engine.driving import fast_forward, refused, sql, types, work, working
from tests.support import eventually


def test_scenario_03_a_usage_limit_is_slept_through_without_a_slot(open_app, clock):
    app, calls = open_app("[queues.agent_runs]\nconcurrency = 1"), []

    class TooManyRequests(Exception):
        status_code, headers = 429, {"Retry-After": "18000"}

    def model(run_id):
        calls.append(run_id)
        if calls.count(run_id) == 1:
            raise TooManyRequests
        return "answer"

    @app.workflow
    async def ask(run):
        return await run.step("model", model, run.id)

    patient, hurried = app.start(ask), app.start(ask, budget=Budget(deadline="1h"))
    assert work(app, patient) == "sleeping"
    assert calls == [patient, hurried]
    suspension = app.get(patient).suspension()
    assert suspension["reason"] == "rate_limit"
    assert suspension["wakeAt"] == clock.now_ms() + 18_000_000
    clock.advance(17_999)
    assert (work(app, patient), app.get(hurried).status) == ("sleeping", "timed_out")
    clock.advance(1)
    assert work(app, patient) == "completed"
    assert calls == [patient, hurried, patient]


@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_scenario_04_an_event_is_never_lost_and_the_first_of_two_wins(app, when):
    def send():
        app.signal(run_id, "go", "first")
        app.signal(run_id, "go", "second")

    async def busy():
        # The wait is open by now, and the run not yet suspended.
        if when == "during":
            await asyncio.to_thread(send)

    @app.workflow
    async def listen(run):
        payload, _ = await asyncio.gather(run.wait_for_event("go"), later(run))
        return payload

    async def later(run):
        await run.record("opened", "note")
        await run.step("busy", busy)

    run_id = app.start(listen)
    if when == "before":
        send()
    elif when == "after":
        assert work(app, run_id) == "waiting_external"
        send()
    work(app)
    assert app.result(run_id, 0) == "first"
    assert types(app, run_id).count("event.delivered") == 1
    assert types(app, run_id).count("run.woken") == (when == "after")


def test_an_event_that_comes_just_before_the_suspension_keeps_the_run_going(app, monkeypatch):
    suspend = waits.suspend

    def overtaken(tx, lease, *rest):
        signals.send(tx, lease.run_id, "go", '"just in time"', "once")
        return suspend(tx, lease, *rest)

    @app.workflow
    async def listen(run):
        return await run.wait_for_event("go")

    monkeypatch.setattr(waits, "suspend", overtaken)
    run_id = app.start(listen)
    work(app)
    assert app.result(run_id, 0) == "just in time"


def test_scenario_05_a_timeout_is_remembered(app, clock):
    @app.workflow
    async def two_waits(run):
        try:
            first = await run.wait_for_event("a", timeout=60)
        except TimeoutError as error:
            first = error.code
        return first, await run.wait_for_event("b")

    run_id = app.start(two_waits)
    work(app)
    clock.advance(61)
    work(app)
    app.signal(run_id, "a", "late")
    assert work(app, run_id) == "waiting_external"
    assert [(wait.name, wait.wake_at) for wait in app.get(run_id).waits] == [("b", None)]
    app.signal(run_id, "b", "b")
    work(app)
    assert app.result(run_id, 0) == ["external_wait_timeout", "b"]
    assert types(app, run_id).count("event.awaited") == 2


def test_an_event_that_comes_after_the_timeout_loses_even_with_no_worker(app, clock):
    @app.workflow
    async def listen(run):
        return await run.wait_for_event("go", timeout=60)

    run_id = app.start(listen)
    work(app)
    clock.advance(61)
    app.signal(run_id, "go")
    assert work(app, run_id) == "failed"
    assert app.get(run_id).error.code == "external_wait_timeout"


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_scenario_06_a_suspension_cannot_be_swallowed(app, caught):
    deployed = []

    @app.workflow
    async def careless(run):
        try:  # noqa: SIM105
            await run.approval("ship", "Ship?")
        except caught:
            pass
        await run.step("deploy", deployed.append, "prod")

    run_id = app.start(careless)
    assert (work(app, run_id), deployed) == ("awaiting_approval", [])
    app.approve(run_id)
    assert (work(app, run_id), deployed) == ("completed", ["prod"])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_loop_that_swallows_everything_does_not_hang_the_worker(app):
    @app.workflow
    async def stubborn(run):
        while True:
            try:
                return await run.wait_for_event("go")
            except BaseException:
                pass

    run_id = app.start(stubborn)
    assert work(app, run_id) == "waiting_external"
    gc.collect()  # Python complains of the abandoned coroutine, and should do so here


def test_each_reason_has_its_state_and_holds_no_lease(app):
    def limited(after):
        raise AgentsamError("rate_limited", "Later.", retry_after=after)

    @app.workflow
    async def wait(run, reason):
        await {
            "external": lambda: run.wait_for_event("go"),
            "child_run": lambda: run.handoff("child", wait, "input"),
            "approval": lambda: run.approval("ok", "OK?"),
            "input": lambda: run.ask("which", "Which?"),
            "retry": lambda: run.step("call", limited, None),
            "scheduled": lambda: run.sleep("nap", datetime(2030, 1, 1, tzinfo=UTC)),
            "rate_limit": lambda: run.step("call", limited, 5),
        }[reason]()

    runs = {reason.value: app.start(wait, reason) for reason in Reason}
    work(app)
    found = [app.get(run_id).suspension() for run_id in runs.values()]
    assert {suspension["reason"]: suspension["state"] for suspension in found} == {
        "external": "waiting_external",
        "child_run": "waiting_child",
        "approval": "awaiting_approval",
        "input": "awaiting_input",
        "retry": "retry_scheduled",
        "scheduled": "sleeping",
        "rate_limit": "sleeping",
    }
    assert sql(app, "SELECT id FROM runs WHERE lease_owner IS NOT NULL") == []


def test_a_dedupe_key_drops_a_repeated_delivery(app):
    @app.workflow
    async def twice(run):
        return [await run.wait_for_event("go", name=name) for name in "ab"]

    run_id = app.start(twice)
    assert [app.signal(run_id, "go", n, dedupe_key=key) for n, key in enumerate("xxy")] == [1, 0, 1]
    work(app)
    assert app.result(run_id, 0) == [0, 2]
    with refused("run_terminal"):
        app.signal(run_id, "go")


def test_a_published_event_reaches_every_run_that_exists_and_no_later_one(app, clock):
    @app.workflow
    async def listen(run):
        return await run.wait_for_event("news")

    waiting = app.start(listen)
    work(app)
    unstarted = app.start(listen)
    app.publish("news", 1)
    clock.advance(1)
    later = app.start(listen)
    assert work(app, later) == "waiting_external"
    assert [app.result(run_id, 0) for run_id in (waiting, unstarted)] == [1, 1]


def test_an_event_sent_to_the_root_goes_once_to_a_child_that_asks_for_it(app):
    @app.workflow
    async def child(run, from_root):
        return await run.wait_for_event("go", from_root=from_root)

    @app.workflow
    async def root(run):
        await run.spawn("deaf", child, False, relationship="optional")
        return [await run.join(await run.spawn(name, child, True)) for name in "ab"]

    run_id = app.start(root)
    app.signal(run_id, "go", "early")
    assert work(app, run_id) == "waiting_child"
    app.signal(run_id, "go", "late")
    work(app)
    assert app.result(run_id, 0) == ["early", "late"]


def test_an_event_that_a_losing_branch_took_goes_to_the_next_wait(app, clock):
    async def afterwards(run):
        await run.sleep("moment", 1)
        return await run.wait_for_event("go", name="second")

    @app.workflow
    async def race(run):
        racing = run.first("race", timer=run.sleep("nap", 60), go=run.wait_for_event("go"))
        return await asyncio.gather(racing, afterwards(run))

    run_id = app.start(race)
    work(app)
    clock.advance(1)
    work(app)
    clock.advance(60)
    app.signal(run_id, "go", "payload")
    work(app)
    assert app.result(run_id, 0) == [["timer", None], "payload"]


def test_the_winner_of_a_race_stays_the_winner_and_the_loser_is_withdrawn(app):
    @app.workflow
    async def race(run):
        winner = await run.first("race", ok=run.approval("ok", "OK?"), go=run.wait_for_event("go"))
        await run.wait_for_event("end")
        return winner

    run_id = app.start(race)
    assert work(app, run_id) == "awaiting_approval"
    app.signal(run_id, "go", 1)
    work(app)
    with refused("wait_not_found"):
        app.approve(run_id)
    app.signal(run_id, "end")
    work(app)
    assert app.result(run_id, 0) == ["go", 1]
    assert types(app, run_id).count("approval.required") == 1


def test_a_rate_limit_is_shared_by_all_runs(app, clock):
    @app.workflow
    async def call(run):
        await run.rate_limit("turn", "api", 2, per=10)
        return await run.step("now", clock.now_ms)

    began = clock.now_ms()
    runs = app.start_many(call, [[]] * 5)
    fast_forward(app, clock, runs[-1])
    assert [(app.result(run_id, 0) - began) / 1000 for run_id in runs] == [0, 0, 10, 10, 20]


def test_a_wait_is_answered_while_another_branch_keeps_the_run_resident(app):
    answered = threading.Event()

    async def listen(run):
        await run.wait_for_event("go")
        await run.step("tell", answered.set)

    @app.workflow
    async def both(run):
        return (await asyncio.gather(run.step("long", answered.wait, 60), listen(run)))[0]

    run_id = app.start(both)
    with working(app):
        eventually(lambda: app.get(run_id).waits)
        app.signal(run_id, "go")
        assert app.result(run_id, 60) is True
    assert "run.suspended" not in types(app, run_id)
