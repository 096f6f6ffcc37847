import itertools

import pytest

from agentsam import AgentsamError, Budget, Retry
from agentsam.contracts.limits import MAX_CRASHES
from agentsam.engine.app import host_of
from agentsam.store import children, endings, steps
from agentsam.store.database import Tx
from agentsam.store.journal import Attachment, JournalEntry
from agentsam.store.queueing import claims
from agentsam.store.queueing.claims import Claimant
from agentsam.store.reading import queries
from agentsam.store.runs import NewRun
from agentsam.store.waiting import waits
from tests.engine.driving import claim, database, refused, sql, types, work
from tests.support import eventually


async def job(run):
    return await run.step("work", str, "done")


@pytest.fixture
def app(open_app):
    app = open_app("[queues.cad]\nconcurrency = 1")
    app.workflow(job)
    return app


def test_scenario_11_a_delayed_run_is_leased_once_and_not_before_its_time(app, clock):
    def claimed():
        return [found for worker in "abcd" for found in claim(app, worker)]

    run_id = app.start(job, delay="6h")
    for _ in range(6):
        assert claimed() == []
        clock.advance(3599.9)
    assert claimed() == []
    clock.advance(0.6)
    assert [found.run.id for found in claimed()] == [run_id]


def test_scenario_11_a_step_that_blocks_the_loop_for_ten_leases_keeps_its_run(app, clock):
    def renewed():
        return sql(app, "SELECT lease_expires_at FROM runs") == [(clock.now_ms() + 100,)]

    async def block():
        for _ in range(12):
            clock.advance(0.09)
            assert claim(app, "rival") == []
            eventually(renewed, seconds=10)

    @app.workflow
    async def long(run):
        await run.step("block", block)

    run_id = app.start(long)
    assert work(app, run_id, lease=0.1) == "completed"
    assert types(app, run_id).count("run.started") == 1


@pytest.mark.parametrize("successor", ["is awaited", "holds the lease", "has finished"])
def test_scenario_12_a_worker_that_lost_its_lease_can_write_nothing(app, clock, successor):
    run_id = app.start(job)
    (stale,) = claim(app, "a")
    clock.advance(30)
    if successor == "has finished":
        work(app)
        assert app.result(run_id, 0) == "done"
    else:
        claim(app, "b", slots=int(successor == "holds the lease"))
    before = app.events(run_id), app.tree(run_id), sql(app, "SELECT * FROM steps")
    attempt = steps.StepAttempt("work", "work", 0, Retry())
    for transition, *arguments in (
        (steps.begin, attempt),
        (steps.finish, attempt, '"stale"'),
        (steps.emit, "work", JournalEntry("note")),
        (children.spawn, "child", NewRun("child", "job", "[]", "cad", relationship="required")),
        (waits.open_timer, "nap", 1000, None),
        (waits.suspend, []),
        (claims.release,),
        (endings.finish, '"stale"'),
    ):
        with refused("lease_lost"):
            database(app).write(transition, stale.lease, *arguments)
    database(app).write(steps.salvage, stale.lease, [Attachment("log", b"stale", "text/plain")])
    assert before == (app.events(run_id), app.tree(run_id), sql(app, "SELECT * FROM steps"))
    assert app.artifacts(run_id) == []


class FailingAt:
    """A transaction that fails at one of its writes."""

    def __init__(self, tx, number):
        vars(self).update(tx=tx, writes=itertools.count(), number=number)

    def __getattr__(self, name):
        return getattr(self.tx, name)

    add_event = Tx.add_event

    def run(self, statement, *parameters):
        if next(self.writes) == self.number:
            raise OSError("injected")
        self.tx.run(statement, *parameters)


@pytest.mark.parametrize("move", ["claim", "cancel", "timeout"])
def test_scenario_14_a_failure_at_any_write_leaks_no_slot(app, clock, move):
    claimant = Claimant("a", 30_000, host_of(app).registry.names())
    for number in itertools.count():
        first = app.start(job, queue="cad", budget=Budget(deadline=10))
        second = app.start(job, queue="cad")
        if move != "claim":
            assert [found.run.id for found in claim(app, slots=2)] == [first]
        if move == "timeout":
            clock.advance(10)
        transition = (endings.cancel, first) if move == "cancel" else (claims.tick, claimant, 2)
        before = app.get(first), app.events(first)
        (outcome,) = database(app).write_each(
            [lambda tx, t=transition, n=number: t[0](FailingAt(tx, n), *t[1:])]
        )
        if isinstance(outcome, OSError):
            assert before == (app.get(first), app.events(first))
        assert len(sql(app, "SELECT id FROM runs WHERE lease_owner IS NOT NULL")) <= 1
        clock.advance(30)
        assert work(app, second) == "completed"
        if not isinstance(outcome, OSError):
            break
    assert number >= 2


def test_a_run_that_keeps_killing_its_worker_is_dead_lettered(app, clock):
    run_id = app.start(job)
    for _ in range(MAX_CRASHES):
        assert claim(app)
        clock.advance(30)
    assert work(app, run_id) == "failed"
    assert app.get(run_id).error.code == "process_crashed"
    assert sql(app, "SELECT run_id, destination FROM dead_letters") == [(run_id, "dlq")]


def test_a_recorded_step_resets_the_count_of_crashes(app, clock):
    run_id = app.start(job)
    for number in range(MAX_CRASHES * 2):
        (held,) = claim(app)
        attempt = steps.StepAttempt(f"step {number}", "", 0, Retry())
        database(app).write(steps.finish, held.lease, attempt, "null")
        clock.advance(30)
    assert work(app, run_id) == "completed"


def test_a_worker_claims_only_the_workflows_that_it_has_loaded(app):
    run_id = app.start("elsewhere")
    assert work(app, run_id) == "queued"
    with refused("timeout", "No worker is alive"):
        app.result(run_id, 0)


def test_a_workflow_cannot_catch_a_failing_read_of_the_store(app, clock, monkeypatch):
    def unavailable(*_):
        raise AgentsamError("store_unavailable", "The store cannot be read.")

    @app.workflow
    async def parent(run):
        try:
            return await run.handoff("child", job)
        except AgentsamError:
            return "the child failed"

    run_id = app.start(parent)
    with monkeypatch.context() as patch, refused("store_unavailable"):
        patch.setattr(queries, "outcomes", unavailable)
        work(app)
    clock.advance(30)
    work(app)
    assert app.result(run_id, 0) == "done"
