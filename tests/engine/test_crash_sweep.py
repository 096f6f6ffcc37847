"""Crash before and after each commit of one rich run, recover, and compare with no crash."""

import asyncio
import contextlib
import itertools
from collections import Counter, defaultdict

import pytest

from agentsam import AgentsamError, Budget, Usage, current_step
from tests.engine.driving import sql
from tests.engine.faults import Fuse
from tests.support import ALL_TESTS

executions = defaultdict(list)
checks = Counter()


async def effect(value):
    step = current_step()
    executions[step.run_id, step.name].append((step.attempt, step.idempotency_key))
    step.record("effect.done", step.name)
    return value


async def flaky():
    await effect(None)
    if current_step().attempt == 1:
        raise ConnectionError("refused")
    current_step().attach("log.txt", "built")
    return "x" * 20_000


async def deployed(run_id):
    checks[run_id] += 1
    return checks[run_id] > 1 and "live"


async def part(run, number):
    if number == 2:
        raise ValueError("no part two")
    return await run.step("square", effect, number**2, reserve=Usage(tool_calls=1))


async def release(run):
    await run.defer("tidy", effect, None)
    wheel = await run.step("build", flaky, breaker="builder")
    ci, _ = await asyncio.gather(run.wait_for_event("ci"), run.approval("ship", "Ship?"))
    parts = [await run.spawn(f"part {n}", part, n, lane=("parts", 2)) for n in (1, 2, 3)]
    outcomes = await run.join_all("parts", parts)
    race = await run.first("race", soak=run.sleep("soak", 30), halt=run.wait_for_event("halt"))
    status = await run.poll("deployed", deployed, run.id)
    return [len(wheel), ci, [outcome.value for outcome in outcomes], race, status]


def drive(user, open_worker, clock, crash=None):
    """Returns the run's id, and whether the crash came."""
    run_id = user.start(release, budget=Budget(max_child_runs=3))
    user.signal(run_id, "ci", "green")
    worker = open_worker()
    fuse = Fuse(worker)
    if crash:
        fuse.blow(**crash)
    recorded = {}
    for _ in range(20):
        try:
            worker.work(until_idle=True)
        except AgentsamError:
            assert fuse.blown
            worker.close()
            done = sql(user, "SELECT run_id, name FROM steps WHERE state = 'done'")
            recorded = {key: len(executions[key]) for key in done if key in executions}
            worker = open_worker()
        if all(run.terminal for run in user.tree(run_id)):
            break
        with contextlib.suppress(AgentsamError):
            user.approve(run_id)
        clock.advance(60)
    worker.close()
    assert {key: len(executions[key]) for key in recorded} == recorded, "a recorded step ran again"
    return run_id, fuse.blown


def summary(app, run_id):
    """All that a crash must leave as it is. Wake-ups, leases and checks may differ."""
    varies = ("run.queued", "run.started", "run.suspended", "run.woken", "step.started")
    varies += ("timeout.lease_timeout", "poll.checked")
    runs = [
        (
            run.name,
            run.status,
            Counter((e.type, e.step) for e in app.events(run.id) if e.type not in varies),
            [artifact.sha256 for artifact in app.artifacts(run.id)],
        )
        for run in app.tree(run_id)
    ]
    return app.result(run_id, 0), runs


@pytest.mark.parametrize("committed", [False, True], ids=["before", "after"])
def test_a_crash_at_any_commit_changes_nothing(open_app, database_url, clock, committed):
    def open_worker():
        app = open_app()
        app.workflow(part)
        app.workflow(release)
        return app

    user = open_worker()
    expected = summary(user, drive(user, open_worker, clock)[0])
    assert expected[0] == [20_000, "green", [1, None, 9], ["soak", None], "live"]
    stride = (
        1 if ALL_TESTS or database_url.startswith("sqlite") else 10
    )  # connecting costs more there
    for commit in itertools.count(0, stride):
        executions.clear()
        crash = {"after_commits": commit, "committed": committed}
        run_id, crashed = drive(user, open_worker, clock, crash)
        assert summary(user, run_id) == expected, f"after a crash at commit {commit}"
        for tries in executions.values():
            assert len({key for _, key in tries}) == 1
            assert len(tries) <= len({attempt for attempt, _ in tries}) + 1
        if not crashed:
            break
    assert commit > 30
