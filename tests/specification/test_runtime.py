"""What the runtime must do, seen only through the public API, the command and HTTP."""

from itertools import islice

import pytest

from agentsam import AgentsamError, Retry
from agentsam.knowledge import Repository
from agentsam.tasks import start_task, task_receipt, work_task
from tests.knowledge.stand_ins import Services, configure
from tests.support import agentsam, agentsam_json, require_program, write_files
from tests.support.server import Served
from tests.support.tasks import FIXED, IS_FIXED, write

MEND = "sed -i s/-/+/ calc.py"
CHECKED_AT = []


def provider_is_done():
    CHECKED_AT.append(None)
    return len(CHECKED_AT) == 6


@pytest.fixture
def embedder(root):
    with Services() as services:
        configure(root, services)
        yield services
        services.shutdown()


def test_ten_minutes_of_waiting_spend_no_tokens(app, clock, model):
    name = model.write(model.call("wait", event="deployed"), "It is live.")
    run_id = start_task(app, "Watch the deployment", model=name, runtime="local", max_revisions=0)
    work_task(app, run_id)
    before = app.get(run_id).usage
    for _ in range(10):
        clock.advance("1m")
        app.work(until_idle=True)
    assert (app.get(run_id).status, app.get(run_id).usage) == ("waiting_external", before)
    app.signal(run_id, "deployed")
    assert work_task(app, run_id).budget.model_calls == before.model_calls + 1


def test_a_provider_that_must_be_polled_is_watched_by_jobs_with_backoff(app, clock):
    @app.workflow
    async def watch(run):
        return await run.poll("provider", provider_is_done, interval=10, max_interval=1000)

    CHECKED_AT.clear()
    run_id, checks = app.start(watch), []
    while not app.get(run_id).terminal:
        app.work(until_idle=True)
        checks.append(len(CHECKED_AT))
        clock.advance(5)
    assert checks.count(5) > 2 * checks.count(1)
    receipt = app.receipt(run_id)
    assert (receipt["metrics"]["waiting"]["wakeups"], receipt["usage"]["modelCalls"]) == (1, 0)


def test_a_child_agent_works_by_itself_and_wakes_its_parent(app, model):
    spawn = model.call("spawn", name="mender", task="Mend calc.py")
    name = model.write(spawn, model.call("join"), "It is mended.")
    model.write(write("calc.py", FIXED), when="Mend calc.py")
    run_id = start_task(app, "Delegate", model=name, gates=[IS_FIXED], runtime="local")
    assert work_task(app, run_id).stop_reason == "accepted"
    assert {request["run"] for request in model.requests()} > {run_id}
    assert "waiting_child" in [event.status for event in app.events(run_id)]


def test_the_index_is_rebuilt_incrementally_with_no_model(root):
    assert Repository(root).index().files_parsed > 1
    write_files(root, {"calc.py": FIXED})
    assert Repository(root).index().files_parsed == 1


def test_indexing_again_with_no_change_calls_no_embedder(root, embedder):
    Repository(root).index()
    calls = len(embedder.requests)
    Repository(root).index()
    assert len(embedder.requests) == calls > 0


def test_indexing_a_changed_file_embeds_only_what_changed(root, embedder):
    Repository(root).index()
    embedder.batches.clear()
    write_files(root, {"calc.py": FIXED})
    Repository(root).index()
    (text,) = embedder.texts
    assert "a + b" in text


def test_a_task_retrieves_before_the_model_reasons_and_keeps_a_receipt_of_it(app, model):
    run_id = start_task(
        app, "Make add add", model=model.write("Seen."), runtime="local", max_revisions=0
    )
    work_task(app, run_id)
    assert "return a - b" in model.requests()[0]["user"]
    (retrieved,) = [event for event in app.events(run_id) if event.type == "knowledge.retrieved"]
    assert retrieved.data["receipt"]["bytesInjected"] > 0


def test_the_command_and_studios_stream_show_the_same_events(app, root):
    run_id = start_task(app, "Mend", agent_command=MEND)
    work_task(app, run_id)
    printed = agentsam_json("run", "events", run_id, cwd=root)
    with Served(app) as server, server.stream(f"/v1/runs/{run_id}/activity") as frames:
        streamed = [data["evidence"]["run_event_id"] for _, data in islice(frames, len(printed))]
    assert streamed == [event["id"] for event in printed]


@pytest.mark.slow
def test_local_sandboxed_and_hosted_runs_keep_one_contract(app):
    """tests/runtimes/test_whole_job.py takes a task through ssh and a container too."""
    require_program("bwrap")
    flags = {"agent_command": MEND, "gates": [IS_FIXED]}
    ids = [start_task(app, "Mend", runtime=runtime, **flags) for runtime in ("local", "sandbox")]
    with Served(app) as server:
        ids.append(server.post("/v1/tasks", 202, objective="Mend", **flags)["run_id"])
        for run_id in ids:
            app.result(run_id, timeout=120)
    receipts = [task_receipt(app, run_id) for run_id in ids]
    assert len({(r.stop_reason, r.result.tree, tuple(r.nodes)) for r in receipts}) == 1
    assert [receipt.runtimes["agent"] for receipt in receipts[:2]] == ["local", "sandbox"]


def test_retries_end_in_a_failure_a_dead_letter_and_a_receipt(app, clock, root):
    attempts = []

    def unreachable():
        attempts.append(None)
        raise AgentsamError("provider_unavailable", "It is down.")

    @app.workflow
    async def call(run):
        await run.step("call", unreachable, retry=Retry(max_attempts=3))

    run_id = app.start(call)
    for _ in range(6):
        app.work(until_idle=True)
        clock.advance("1h")
    receipt = app.receipt(run_id)
    assert (len(attempts), receipt["status"], receipt["error"]["code"]) == (
        3,
        "failed",
        "provider_unavailable",
    )
    assert run_id in agentsam("queue", "dead-letters", "--json", cwd=root).stdout


def test_progress_moves_with_work_and_never_with_time(app, clock):
    @app.workflow
    async def pages(run):
        for page in (1, 2):
            await run.wait_for_event("page", name=f"page {page}")
            await run.progress(page, 2)

    run_id, seen = app.start(pages), []
    for move in (lambda: app.signal(run_id, "page"), lambda: clock.advance("1d")) * 2:
        move()
        app.work(until_idle=True)
        seen.append(app.receipt(run_id)["progress"]["current"])
    assert seen == [1, 1, 2, 2]


def test_the_user_can_see_whether_knowledge_saved_discovery(app, root, model):
    name = model.write(model.call("search", pattern="zero"), write("calc.py", FIXED))
    run_id = start_task(app, "Make add add", model=name, runtime="local")
    work_task(app, run_id)
    measured = agentsam_json("knowledge", "receipt", run_id, cwd=root)
    assert measured["fallbackSearches"] == 1
    assert measured["filesChanged"]["inPacket"] == 1
