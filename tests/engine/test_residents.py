"""A long run that wakes often goes on from memory, and nothing else about it changes."""

import asyncio
from collections import Counter

import pytest

from agentsam.engine import residents
from agentsam.engine.execution import STEPS_WORTH_KEEPING
from agentsam.store.queueing.keepers import HEAD_START_MS
from tests.engine.driving import claim, sql, work, working
from tests.support import eventually

entered, left = Counter(), Counter()


async def echo(run, value):
    return value


async def in_turn(run, count):
    entered[run.id] += 1
    return sum([await run.join(await run.spawn(f"child {n}", echo, n)) for n in range(count)])


async def long(run, padding=0):
    """Returns the payloads of two events, and which step of which pass followed each."""
    entered[run.id] += 1
    try:
        await asyncio.gather(*(run.step(f"{n}", str, "") for n in range(STEPS_WORTH_KEEPING)))
        await run.step("pad", str, "x" * padding)
        return [
            [await run.wait_for_event(key), await run.step(f"after {key}", entered.get, run.id)]
            for key in "ab"
        ]
    finally:
        left[run.id] += 1


@pytest.fixture
def open_worker(open_app, monkeypatch):
    monkeypatch.setattr(residents, "_SECONDS_PER_STEP", 10)

    def open_worker():
        app = open_app()
        for workflow in (echo, in_turn, long):
            app.workflow(workflow)
        return app

    return open_worker


@pytest.fixture
def app(open_worker):
    return open_worker()


def waits_for(app, run_id, name):
    def is_there():
        run = app.get(run_id)
        return run.status == "waiting_external" and run.waits[0].name == name

    eventually(is_there)
    return run_id


def test_children_in_turn_cause_no_more_replays_however_many_they_are(app):
    few, many = app.start(in_turn, STEPS_WORTH_KEEPING), app.start(in_turn, 100)
    work(app, concurrency=1)
    assert app.result(many, 0) == sum(range(100))
    assert entered[many] == entered[few] == STEPS_WORTH_KEEPING // 2


def test_a_resident_holds_no_lease_or_slot(app):
    with working(app, concurrency=1):
        run_id = waits_for(app, app.start(long), "a")
        assert app.result(app.start(echo, 1), 30) == 1
        assert sql(app, "SELECT id FROM runs WHERE lease_owner IS NOT NULL") == []
        app.signal(run_id, "a", 1)
        app.signal(run_id, "b", 2)
        assert app.result(run_id, 30) == [[1, 1], [2, 1]]


def test_a_worker_that_ends_lets_its_residents_go(app):
    run_id = app.start(long)
    assert work(app, run_id) == "waiting_external"
    assert left[run_id] == 1
    app.signal(run_id, "a")
    assert claim(app)[0].steps, "and no other worker waits for it"


def test_a_run_that_another_worker_has_advanced_is_replayed(app, open_worker, clock, tmp_path):
    @app.workflow
    async def busy(run):
        await run.step("hold", eventually, (tmp_path / "go").exists)

    other = open_worker()
    with working(app, concurrency=1):
        run_id = waits_for(app, app.start(long), "a")
        blocker = app.start(busy)
        eventually(lambda: app.get(blocker).status == "running")
        app.signal(run_id, "a", 1)
        assert claim(other) == [], "its keeper has a head start"
        clock.advance(HEAD_START_MS / 1000)
        work(other)
        (tmp_path / "go").touch()
        app.signal(run_id, "b", 2)
        assert app.result(run_id, 30) == [[1, 2], [2, 3]]
        eventually(lambda: left[run_id] == 3)


@pytest.mark.parametrize(("bound", "most"), [("MAX_RUNS", 2), ("MAX_BYTES", 250_000)])
def test_residents_stay_within_their_bounds(app, monkeypatch, bound, most):
    monkeypatch.setattr(residents, bound, most)
    with working(app):
        run_ids = [waits_for(app, app.start(long, 100_000), "a") for _ in range(4)]
        eventually(lambda: [left[run_id] for run_id in run_ids] == [1, 1, 0, 0])
        app.publish("a")
        app.publish("b")
        assert [app.result(run_id, 30)[0][1] for run_id in run_ids] == [2, 2, 1, 1]


def test_a_resident_leaves_memory_by_itself(app, monkeypatch):
    monkeypatch.setattr(residents, "_MAX_SECONDS", 0.01)
    with working(app):
        run_id = waits_for(app, app.start(long), "a")
        eventually(lambda: left[run_id])


def test_a_resident_that_something_else_moves_starts_no_step(app):
    futures, calls = [], []

    @app.workflow
    async def meddled(run):
        async def stray():
            futures.append(asyncio.get_running_loop().create_future())
            await futures[-1]
            await run.step("stray", calls.append, 1)

        await asyncio.gather(long(run), stray())

    with working(app):
        run_id = waits_for(app, app.start(meddled), "a")
        futures[0].get_loop().call_soon_threadsafe(futures[0].set_result, None)
        eventually(lambda: left[run_id])
    assert (calls, app.get(run_id).status) == ([], "waiting_external")
