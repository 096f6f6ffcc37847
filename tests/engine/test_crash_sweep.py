"""Crash before and after each commit of a run, recover, and compare with no crash.

The engine's own scenario is played afresh for each commit. A task takes seconds, so one run of it
is crashed at all its commits in turn.
"""

import asyncio
import contextlib
import itertools
import threading
from collections import Counter, defaultdict
from unittest.mock import patch

import pytest

from agentsam import AgentsamError, Budget, Usage, current_step
from agentsam.engine import threads
from tests.engine.driving import database, sql
from tests.engine.faults import Fuse
from tests.exam.test_proof import AREA, GREEN, SUM, UNITTEST, suite
from tests.forges.conftest import Hosted
from tests.support import ALL_TESTS
from tests.support.github import GitHubRepository
from tests.support.tasks import FIXED, IS_FIXED, Sample, write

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


both_sides = pytest.mark.parametrize("committed", [False, True], ids=["before", "after"])


@both_sides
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


def work_through_crashes(sample, committed):
    """Each worker dies at the first commit that the one before had not got past."""
    progress = (
        "SELECT (SELECT count(*) FROM runs WHERE completed_at IS NOT NULL),"
        " (SELECT count(*) FROM steps WHERE kind <> 'alarm'),"
        " (SELECT count(*) FROM steps WHERE settled_seq IS NOT NULL)"
    )
    spared = 1  # the claim
    for crashes in range(500):
        before, fuse = sql(sample.app, progress), Fuse(sample.app)
        fuse.blow(after_commits=spared, committed=committed)
        others = set(threading.enumerate())
        with patch.object(threads, "_IDLE_SECONDS", 0.01):
            try:
                sample.app.work(until_idle=True, lease=1)
            except AgentsamError:
                assert fuse.blown
            for thread in set(threading.enumerate()) - others:
                if thread.name == "agentsam-step":  # none outlives a real crash
                    thread.join()
        sample.restart()
        if not fuse.blown:
            return crashes
        # No run is to blame for these, however many there are in a row.
        database(sample.app).write(lambda tx: tx.run("UPDATE runs SET crashes = 0"))
        sample.clock.advance(1)
        spared = spared + 1 if sql(sample.app, progress) == before else 1 if committed else 2
    raise AssertionError("The work never came to rest.")


def recorded_steps(sample):
    """Each as often as the journals have it. A name may hold its run's id."""
    completed = "SELECT replace(step, run_id, '') FROM events WHERE type = 'step.completed'"
    return Counter(name for (name,) in sql(sample.app, completed))


@pytest.mark.slow
@both_sides
def test_crashes_at_all_commits_of_a_proof_change_nothing(tmp_path, committed):
    def prove(name, work):
        with contextlib.closing(Sample(tmp_path / name, GREEN)) as sample:
            test = suite(sum=SUM, area="self.assertEqual(calc.area(4, 5), 20)")
            sample.model.write([write("calc.py", FIXED + AREA), write("test_calc.py", test)])
            run_id = sample.start(gates=[UNITTEST])
            crashes = work(sample)
            receipt = sample.control.receipt(run_id)["work"]
            assert sample.control.verify(run_id)["ok"]
            verdict = receipt["stopReason"], receipt["proof"], receipt["result"]["tree"]
            return crashes, (*verdict, recorded_steps(sample))

    _, expected = prove("calm", Sample.work)
    reason, proof, _, steps = expected
    assert (reason, proof["level"], proof["mutants"]["caught"]) == ("accepted", "proven", 2)
    crashes, found = prove("crashed", lambda sample: work_through_crashes(sample, committed))
    assert found == expected
    assert crashes > steps.total()


@pytest.mark.slow
@both_sides
def test_crashes_at_all_commits_of_a_pull_request_repeat_nothing(tmp_path, monkeypatch, committed):
    documented = FIXED + "# Adds.\n"
    with (
        contextlib.closing(GitHubRepository(tmp_path / "github")) as site,
        contextlib.closing(Hosted(tmp_path / "hosted", site)) as hosted,
    ):

        def go_on():
            hosted.clock.advance("3m")
            assert work_through_crashes(hosted, committed) > 2
            return hosted.control.receipt(hosted.id)["pullRequest"]

        for name, value in site.variables.items():
            monkeypatch.setenv(name, value)
        hosted.model.write(write("calc.py", FIXED))
        hosted.model.write(write("calc.py", documented), when="Document it")
        hosted.start(gates=[IS_FIXED], pr=True)
        number = go_on()["number"]
        site.review("reviewer", number, "COMMENT", lines=[("calc.py", 2, "Document it")])
        pull = go_on()
        assert [revision["outcome"] for revision in pull["revisions"]] == ["pushed"]
        assert hosted.on_forge("show", f"{pull['head']}:calc.py") == documented
        assert hosted.on_forge("rev-list", "--count", f"origin/main..{pull['head']}") == "2\n"
        site.merge(number)
        assert (go_on()["state"], hosted.control.get(hosted.id)["status"]) == (
            "merged",
            "completed",
        )
        written = [path for method, path, _ in site.requests if method == "POST"]
        assert [path.rpartition("/")[2] for path in written] == ["pulls", "replies"]
