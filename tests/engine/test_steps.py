import asyncio
import threading
import urllib.error
from dataclasses import dataclass
from datetime import date

import httpx
import pytest

from agentsam import AgentsamError, Budget, Retry, Usage, current_step
from agentsam.contracts.errors import classify
from agentsam.control import queues
from agentsam.engine import execution
from tests.engine.driving import (
    ONCE,
    fail,
    fast_forward,
    refused,
    types,
    unreachable,
    work,
    working,
)


def test_scenario_16_a_deploy_strands_no_sleeping_run(open_app):
    calls, child_ids = [], set()

    def count() -> int:
        calls.append("count")
        return 3

    def count_as_list() -> list[str]:
        return ["never called"]

    def deploy(version):
        app = open_app()

        @app.workflow
        async def child(run):
            pass

        @app.workflow
        async def flow(run):
            if version >= 2:
                await run.step("inserted", calls.append, "inserted")
            total = await run.step("count", count_as_list if version == 3 else count)
            child_ids.add((run.id, await run.spawn("child", child)))
            await run.wait_for_event("a")
            await run.wait_for_event("b")
            return total

        return app

    app = deploy(1)
    run_id = app.start("flow")
    work(app)
    app.signal(run_id, "a")
    assert work(deploy(2), run_id) == "waiting_external"
    assert (calls, len(child_ids)) == (["count", "inserted"], 1)
    app.signal(run_id, "b")
    work(deploy(3))
    with refused("step_changed", "The step 'count' has changed"):
        app.result(run_id, 0)
    again = app.retry(run_id)
    work(deploy(2))
    assert (app.result(again, 0), calls) == (3, ["count", "inserted"])


def test_scenario_20_parallel_calls_keep_to_their_budget_across_a_restart(open_app):
    started, three_started = [], threading.Event()

    async def call(hang):
        started.append(current_step().name)
        if len(started) == 3:
            three_started.set()
        await asyncio.sleep(3600 if hang else 0)

    def process(calls, hang):
        app = open_app()

        @app.workflow
        async def eight(run):
            reserve = Usage(model_calls=1)
            steps = [run.step(f"call {n}", call, hang, reserve=reserve) for n in range(calls)]
            for outcome in await asyncio.gather(*steps, return_exceptions=True):
                if outcome:
                    raise outcome

        return app

    app = process(3, hang=True)
    run_id = app.start("eight", budget=Budget(max_model_calls=6))
    with working(app):
        assert three_started.wait(60)
    work(process(8, hang=False))
    assert len(started) == app.get(run_id).usage.model_calls == 6
    assert app.get(run_id).error.code == "budget_exhausted"
    assert app.receipt(run_id)["usage"]["costUsd"] is None, "three calls were lost unpriced"


def test_the_cost_of_a_call_that_was_cancelled_is_unknown(open_app):
    app, is_calling = open_app(), threading.Event()

    async def call():
        is_calling.set()
        await asyncio.sleep(3600)

    @app.workflow
    async def ask(run):
        await run.step("call", call, reserve=Usage(model_calls=1))

    run_id = app.start("ask")
    with working(app):
        assert is_calling.wait(60)
        app.cancel(run_id)
    assert app.get(run_id).usage.to_wire()["costUsd"] is None


def test_a_run_with_a_limit_on_cost_is_retried_after_a_cancelled_call(open_app):
    app, is_calling = open_app(), threading.Event()

    async def call():
        if not is_calling.is_set():
            is_calling.set()
            await asyncio.sleep(3600)

    @app.workflow
    async def ask(run):
        await run.step("call", call, reserve=Usage(model_calls=1, cost_usd=1))

    run_id = app.start("ask", budget=Budget(max_cost=5))
    with working(app):
        assert is_calling.wait(60)
        app.cancel(run_id)
    retried = app.retry(run_id)
    assert work(app, retried) == "completed"
    assert app.get(retried).usage.cost_usd == 2


@pytest.mark.parametrize(
    ("budget", "reserve"),
    [
        (Budget(max_tool_calls=2), Usage(tool_calls=1)),
        (Budget(max_embedding_calls=2), Usage(embedding_calls=1)),
        (Budget(max_cost=0.25), Usage(model_calls=1, cost_usd=0.1)),
    ],
)
def test_a_budget_covers_the_whole_tree(app, budget, reserve):
    calls = []

    @app.workflow
    async def spend(run):
        await run.step("call", calls.append, run.id, reserve=reserve)
        await run.spawn("next", spend)

    run_id = app.start(spend, budget=budget)
    work(app)
    assert len(calls) == 2
    assert app.tree(run_id)[-1].error.details["runId"] == run_id


def test_only_a_transient_failure_is_tried_again(app, clock):
    tries = []

    def call(code):
        tries.append((code, current_step().idempotency_key))
        raise AgentsamError(code, "No.")

    @app.workflow
    async def flow(run, code):
        await run.step("call", call, code, retry=Retry(max_attempts=4))

    classes = {}
    for code in ("provider_unavailable", "external_pending", "precondition_failed", "anything"):
        tries.clear()
        run_id = app.start(flow, code)
        assert fast_forward(app, clock, run_id) == "failed"
        classes[app.get(run_id).error.retry_class] = len(tries)
        assert len(set(tries)) == 1
    assert classes == {"transient": 4, "wait": 1, "replan": 1, "terminal": 1}


def test_the_delay_doubles_up_to_its_cap_and_jitter_stays_below_it():
    steady = Retry(initial_delay=1, max_delay=5, jitter=False)
    delays = [steady.delay_ms(failures) for failures in (1, 2, 3, 4, 500)]
    assert delays == [1000, 2000, 4000, 5000, 5000]
    jittered = {Retry().delay_ms(2) for _ in range(50)}
    assert len(jittered) > 1
    assert all(1000 <= delay <= 2000 for delay in jittered)


def answered(status, **headers):
    response = httpx.Response(status, headers={k.replace("_", "-"): v for k, v in headers.items()})
    return httpx.HTTPStatusError("No.", request=None, response=response)


NOON, A_MINUTE_LATER = "Mon, 04 Jan 2027 12:00:00 GMT", "Mon, 04 Jan 2027 12:01:00 GMT"


@pytest.mark.parametrize(
    ("error", "code", "retry_after"),
    [
        (answered(429, retry_after="7"), "rate_limited", 7),
        (answered(503, retry_after=A_MINUTE_LATER, date=NOON), "provider_unavailable", 60),
        (answered(429, retry_after=NOON, date=A_MINUTE_LATER), "rate_limited", 0),
        (answered(429, retry_after="9" * 30), "rate_limited", 365 * 86_400),
        (answered(429, retry_after="soon"), "rate_limited", None),
        (answered(404), "execution_failed", None),
        (httpx.ConnectError("refused"), "transport_unreachable", None),
        (httpx.ReadTimeout("slow"), "timeout", None),
        (urllib.error.URLError(ConnectionRefusedError()), "transport_unreachable", None),
    ],
)
def test_the_errors_of_http_clients_are_classified(error, code, retry_after):
    assert (classify(error).code, classify(error).retry_after) == (code, retry_after)


def test_a_breaker_is_shared_opens_lets_one_probe_through_and_closes(open_app, clock):
    calls, healthy = [], False

    async def provider():
        calls.append(current_step().run_id)
        await asyncio.sleep(0.01)
        return healthy or unreachable()

    async def ask(run, wait):
        return await run.step("ask", provider, breaker="acme", retry=ONCE, wait_for_breaker=wait)

    one, other = (open_app("[breakers]\nfailures = 2\ncooldown = 30") for _ in "ab")
    for app in (one, other):
        app.workflow(ask)
    one.start_many(ask, [[True]] * 2)
    work(one)
    patient, hasty = other.start_many(ask, [[True]] * 3), other.start(ask, False)
    assert (work(other, patient[0]), len(calls)) == ("retry_scheduled", 2)
    assert other.get(hasty).error.code == "breaker_open"
    healthy = True
    clock.advance(30)
    work(other)
    assert len(calls) == 3
    clock.advance(30)
    work(other)
    assert [other.result(run_id, 0) for run_id in patient] == [True] * 3
    assert [breaker["state"] for breaker in queues.status(one)["breakers"]] == ["closed"]


@dataclass
class Build:
    day: date
    sizes: tuple[int, int]


def test_a_step_returns_the_same_on_the_first_run_and_on_replay(app):
    seen = []

    def typed() -> Build:
        return Build(date(2027, 1, 4), (1, 2))

    @app.workflow
    async def flow(run):
        seen.append([await run.step("typed", typed), await run.step("plain", lambda: {1: (2,)})])
        await run.wait_for_event("go")

    run_id = app.start(flow)
    work(app)
    app.signal(run_id, "go")
    work(app)
    assert seen == [[typed(), {"1": [2]}]] * 2


@pytest.mark.parametrize(
    "value", [object(), float("nan"), iter([1])], ids=lambda v: type(v).__name__
)
def test_a_result_that_is_not_json_is_refused_by_name(app, value):
    @app.workflow
    async def flow(run):
        await run.step("odd one", lambda: value)

    run_id = app.start(flow)
    work(app)
    with refused("value_not_json", "'odd one'"):
        app.result(run_id, 0)


def test_a_loop_that_repeats_a_name_or_passes_the_step_limit_ends_the_run(app, monkeypatch):
    @app.workflow
    async def forever(run, numbered):
        for number in range(1000):
            try:
                await run.step(f"try {number if numbered else ''}", fail)
            except Exception:
                continue

    monkeypatch.setattr(execution, "MAX_STEPS_PER_RUN", 5)
    repeated, numbered = app.start(forever, False), app.start(forever, True)
    work(app)
    assert app.get(repeated).error.code == "step_repeated"
    assert app.get(numbered).error.code == "limit_exceeded"
    assert types(app, numbered).count("step.failed") == 5


def test_plain_functions_that_block_all_run_at_once(app):
    together = threading.Barrier(20)

    @app.workflow
    async def flow(run):
        return sorted(
            await asyncio.gather(*(run.step(str(n), together.wait, 60) for n in range(20)))
        )

    run_id = app.start(flow)
    work(app)
    assert app.result(run_id, 0) == list(range(20))


def test_a_bad_start_is_refused_and_a_repeated_one_is_the_same_run(app):
    @app.workflow
    async def greet(run, name: str):
        pass

    for arguments, options, message in (
        ((), {}, "missing a required argument"),
        ((1,), {}, "expected str, found int"),
        (("a",), {"run_id": "../up"}, "A run id is"),
        (("a",), {"queue": "interactiv"}, "Did you mean 'interactive'"),
        (("a",), {"delay": "soon"}, "not a duration"),
    ):
        with refused("input_invalid", message):
            app.start(greet, *arguments, **options)
    assert app.runs() == []
    assert app.start(greet, "a", run_id="once") == app.start(greet, "a", run_id="once")
    with refused("already_exists"):
        app.start(greet, "b", run_id="once")
    assert len(app.runs()) == 1


def test_a_name_that_has_become_another_kind_of_step_stops_the_run(app):
    deployed = False

    @app.workflow
    async def flow(run):
        await (run.approval("gate", "OK?") if deployed else run.step("gate", int))
        await run.wait_for_event("go")

    run_id = app.start(flow)
    work(app)
    deployed = True
    app.signal(run_id, "go")
    work(app)
    with refused("step_changed", "was a step and is now a"):
        app.result(run_id, 0)


def test_a_step_cannot_start_steps(app):
    @app.workflow
    async def flow(run):
        await run.step("outer", run.step, "inner", int)

    run_id = app.start(flow)
    work(app)
    with refused("input_invalid", "'inner' was started inside a step"):
        app.result(run_id, 0)


def test_a_worker_inside_a_running_loop_is_told_what_to_do(app):
    async def main():
        with refused("input_invalid", "asyncio.to_thread"):
            work(app)
        await asyncio.to_thread(work, app)

    asyncio.run(main())
