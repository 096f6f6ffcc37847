"""Which runs share a worker after crashes. test_processes.py kills real ones."""

import pytest

from agentsam.contracts.limits import MAX_CRASHES
from agentsam.store import endings
from agentsam.store.queueing import claims
from tests.engine.driving import claim, database, sql, working
from tests.support import eventually


async def job(run):
    return await run.step("work", str, "done")


@pytest.fixture
def app(open_app):
    app = open_app()
    app.workflow(job)
    return app


def taken(app, worker):
    return [found.run.id for found in claim(app, worker, slots=10)]


def crash(app, clock, times):
    for _ in range(times):
        assert taken(app, "doomed")
        clock.advance(30)


def test_one_crash_slows_nothing_down(app, clock):
    run_ids = [app.start(job) for _ in range(3)]
    crash(app, clock, 1)
    assert taken(app, "a") == run_ids


def test_after_two_crashes_suspects_share_a_worker_only_with_other_runs(app, clock):
    first, second, third = (app.start(job) for _ in range(3))
    crash(app, clock, 2)
    fresh = app.start(job)
    assert set(taken(app, "a")) == {first, fresh}
    assert taken(app, "a") == []
    (held,) = claim(app, "b", slots=10)
    assert held.run.id == second
    database(app).write(endings.finish, held.lease, "null")
    assert taken(app, "b") == [third]


def test_no_number_of_crashes_in_company_is_final(app, clock):
    """As when new runs keep coming that each kill their worker."""
    innocent = app.start(job)
    for _ in range(MAX_CRASHES * 2):
        guilty = app.start(job, priority=1)
        assert taken(app, "doomed") == [guilty, innocent]
        clock.advance(30)
        app.cancel(guilty)
    assert taken(app, "a") == [innocent]


def test_a_last_try_closes_one_worker_and_no_other(app, clock):
    suspect = app.start(job)
    crash(app, clock, MAX_CRASHES - 1)
    assert taken(app, "a") == [suspect]
    fresh = app.start(job)
    assert (taken(app, "a"), taken(app, "b")) == ([], [fresh])


def test_a_last_try_that_is_handed_back_is_not_used_up(app, clock):
    suspect = app.start(job)
    crash(app, clock, MAX_CRASHES - 1)
    database(app).write(claims.release, claim(app)[0].lease)
    other = app.start(job, priority=1)
    crash(app, clock, 1)
    assert taken(app, "a") == [other, suspect]


def test_a_last_try_begins_when_the_workers_other_runs_have_left(app, clock, tmp_path):
    @app.workflow
    async def slow(run):
        await run.step("hold", eventually, (tmp_path / "go").exists)

    suspect = app.start(job)
    crash(app, clock, MAX_CRASHES - 1)
    other = app.start(slow, priority=1)
    with working(app):
        eventually(lambda: any(event.type == "step.started" for event in app.events(other)))
        assert app.get(suspect).status == "running"
        assert sql(app, "SELECT name FROM steps") == []
        (tmp_path / "go").touch()
        assert app.result(suspect, 30) == "done"
