from collections import Counter

import pytest

from agentsam import Budget, Usage, current_step
from tests.engine.driving import claim, fail, refused, types, work

cleaned = []


def clean(run_id):
    cleaned.append(run_id)


class Flaky:
    """Steps that count their calls, and fail while their name is in `broken`."""

    def __init__(self, *broken):
        self.broken, self.calls, self.keys = set(broken), Counter(), {}

    def __call__(self, name):
        self.calls[name] += 1
        step = current_step()
        assert self.keys.setdefault(name, step.idempotency_key) == step.idempotency_key
        step.record("noted", name)
        step.attach(name, name * 20_000)
        return fail() if name in self.broken else name * 20_000


def test_a_retry_is_a_new_run_that_continues_from_the_failed_step(app):
    flaky = Flaky("b")

    @app.workflow
    async def job(run):
        await run.defer("clean", clean, run.id)
        await run.record("hello", "noted", "hello")
        first = await run.step("a", flaky, "a")
        await run.approval("go", "Go on?")
        try:
            await run.step("b", flaky, "b")
        except Exception:
            await run.record("sorry", "noted", "sorry")
            raise
        return len(first), await run.wait_for_event("early"), run.origin_id

    old = app.start(job, metadata={"by": "me"})
    app.signal(old, "early", 1)
    work(app)
    app.approve(old)
    assert work(app, old) == "failed"
    before = app.events(old)
    flaky.broken.clear()
    new = app.retry(old)
    assert app.retry(old) == new != old
    work(app)
    assert app.result(new) == [20_000, 1, old]
    assert flaky.calls == {"a": 1, "b": 2}
    assert [e.label for e in app.events(new) if e.type == "noted"] == ["hello", "a", "b"]
    assert app.artifact(new, "a") == b"a" * 20_000
    assert (app.get(old).retried_as, app.get(new).retry_of) == (new, old)
    assert (app.get(old).status, app.events(old)) == ("failed", before)
    assert app.get(new).metadata == {"by": "me"}
    assert cleaned[-2:] == [old, new]


def test_finished_children_stay_and_unfinished_ones_are_resumed(app):
    flaky = Flaky("tolerated.2", "bad.2")

    @app.workflow
    async def child(run, name):
        await run.step("one", flaky, f"{name}.1")
        await run.step("two", flaky, f"{name}.2")
        if name == "slow":
            await run.wait_for_event("go")
        return name

    @app.workflow
    async def parent(run):
        await run.cancel(await run.spawn("dropped", child, "slow", lane=("none", 1)))
        early = [await run.spawn(name, child, name) for name in ("good", "tolerated")]
        outcomes = await run.join_all("early", early)
        slow = await run.spawn("slow", child, "slow")
        await run.wait_for_event("next")
        bad = await run.join(await run.spawn("bad", child, "bad"))
        return [outcome.value for outcome in outcomes], bad, await run.join(slow)

    old = app.start(parent)
    work(app, concurrency=1)
    app.signal(old, "next")
    assert work(app, old) == "failed"
    before = flaky.calls.copy()
    flaky.broken = set()
    new = app.retry(app.tree(old)[-1].id)
    assert work(app, new) == "waiting_child"
    members = {run.name: run for run in app.tree(new)[1:]}
    app.signal(members["slow"].id, "go")
    work(app)
    assert app.result(new) == [["good", None], "bad", "slow"]
    assert flaky.calls - before == {"bad.2": 1}
    assert (members["dropped"].status, members["tolerated"].status) == ("cancelled", "failed")
    spawned = [e.data["childRunId"] for e in app.events(new) if e.type == "run.spawned"]
    assert spawned == [run.id for run in members.values()]


def test_a_retry_of_a_retry_keeps_lanes_and_earlier_joins(app):
    flaky = Flaky("x")

    @app.workflow
    async def child(run, name):
        await run.step("only", flaky, name)

    @app.workflow
    async def parent(run):
        await run.join(await run.spawn("first", child, "first"))
        for name in "xyz":
            await run.spawn(name, child, name, lane=("one", 1))
        await run.wait_for_event("go")

    run_id = app.start(parent)
    for _ in range(2):
        work(app)
        app.cancel(run_id)
        run_id = app.retry(run_id)
    app.signal(run_id, "go")
    flaky.broken.clear()
    assert work(app, run_id) == "completed"
    assert flaky.calls == {"first": 1, "x": 3, "y": 1, "z": 1}


def test_resumed_children_keep_to_their_lane(app):
    @app.workflow
    async def child(run):
        await run.wait_for_event("go")

    @app.workflow
    async def parent(run):
        for name in "xyz":
            await run.spawn(name, child, lane=("one", 1))

    run_id = app.start(parent)
    work(app)
    app.cancel(run_id)
    app.retry(run_id)
    assert [taken.run.name for taken in claim(app, slots=9)] == [None, "x"]


def test_what_was_spent_still_counts_and_the_deadline_starts_again(app, clock):
    @app.workflow
    async def spend(run):
        for name in "ab":
            await run.step(name, str, reserve=Usage(model_calls=1))

    run_id = app.start(spend, budget=Budget(max_model_calls=1, deadline="1h"))
    work(app)
    clock.advance("2h")
    run_id = app.retry(run_id)
    work(app)
    assert app.get(run_id).error.code == "budget_exhausted"
    run_id = app.retry(run_id, budget=Budget(max_model_calls=2))
    assert (work(app, run_id), app.get(run_id).usage.model_calls) == ("completed", 2)
    assert types(app, run_id).count("step.completed") == 2


@pytest.mark.parametrize("finished", [False, True])
def test_only_a_run_that_ended_badly_is_retried(app, finished):
    @app.workflow
    async def fine(run):
        pass

    run_id = app.start(fine)
    if finished:
        work(app)
    with refused("conflict"):
        app.retry(run_id)
