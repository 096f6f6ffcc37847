from agentsam import current_step
from agentsam.contracts.limits import MAX_VALUE_BYTES
from agentsam.store import children
from agentsam.store.runs import NewRun
from tests.engine.driving import database, refused, sql, types, work

released = []


def release(name):
    released.append(name)


def stored_bytes(app):
    columns = {"steps": "value", "events": "data", "blobs": "content", "runs": "input"}
    return sum(
        sql(app, f"SELECT coalesce(sum(length({column})), 0) FROM {table}")[0][0]
        for table, column in columns.items()
    )


def test_scenario_17_history_grows_with_the_turns_and_not_their_square(app):
    async def turn(context, number):
        return f"{number:05}" * 1000

    @app.workflow
    async def chat(run, context, turns):
        for number in range(turns):
            context += await run.step(f"turn {number}", turn, context, number)

    app.start(chat, "c" * 500_000, 100)
    work(app)
    first = stored_bytes(app)
    app.start(chat, "c" * 500_000, 200)
    work(app)
    assert first < 1.05 * (500_000 + 100 * 5000)
    assert stored_bytes(app) - first < 1.05 * (500_000 + 200 * 5000)


def test_scenario_17_an_oversized_result_fails_once_and_an_oversized_input_at_once(app):
    @app.workflow
    async def dump(run, *_):
        await run.step("dump", lambda: "x" * MAX_VALUE_BYTES)

    run_id = app.start(dump)
    work(app)
    with refused("payload_too_large", "'dump'"):
        app.result(run_id, 0)
    assert "step.retry_scheduled" not in types(app, run_id)
    with refused("payload_too_large"):
        app.start(dump, "x" * MAX_VALUE_BYTES)


def test_scenario_18_pruning_spares_all_that_a_live_run_needs(app, clock, database_url):
    count = 1000 if database_url.startswith("sqlite") else 250  # still more than one batch

    @app.workflow
    async def leaf(run, letter):
        return letter * (20_000 if letter else 0)

    @app.workflow
    async def parent(run):
        child = await run.spawn("child", leaf, "s")
        await run.sleep("long", "100d")
        return await run.join(child)

    sleeper = app.start(parent)
    old = app.start_many(leaf, [["s"], ["u"], *[[""]] * (count - 2)])
    work(app)
    clock.advance("90d")
    recent = app.start(leaf, "")
    work(app)
    assert len(sql(app, "SELECT hash FROM blobs")) == 2
    assert sorted(app.prune("30d")) == sorted(old)
    assert len(sql(app, "SELECT hash FROM blobs")) == 1
    assert sql(app, "SELECT 1 FROM events WHERE run_id NOT IN (SELECT id FROM runs)") == []
    assert app.get(recent).status == "completed"
    clock.advance("10d")
    work(app)
    assert app.result(sleeper, 0) == "s" * 20_000


def test_what_a_run_kept_outside_goes_with_the_last_of_its_retries(app, clock):
    released.clear()

    @app.workflow
    async def flow(run):
        await run.on_prune("workspace", release, "workspace")
        await run.step("log", lambda: current_step().attach("log", "text"))
        await run.wait_for_event("go")

    first = app.start(flow)
    work(app)
    app.cancel(first)
    second = app.retry(first)
    assert app.prune(0) == [first]
    work(app)
    assert (released, app.artifact(second, "log")) == ([], b"text")
    app.cancel(second)
    app.prune(0)
    work(app)
    assert (released, sql(app, "SELECT hash FROM blobs")) == (["workspace"], [])


def test_a_tree_is_kept_until_its_cleanup_has_run(app):
    released.clear()

    @app.workflow
    async def flow(run):
        await run.defer("tidy", release, "lock")
        await run.wait_for_event("never")

    run_id = app.start(flow)
    work(app)
    app.cancel(run_id)
    assert (app.prune(0), released) == ([], [])
    work(app)
    assert (app.prune(0), released) == ([run_id], ["lock"])


def test_a_transition_that_fails_is_undone_alone(app):
    def start(run_id, then_fail=False):
        def transition(tx):
            children.start(tx, NewRun(run_id, "flow", "[]", "cad"))
            if then_fail:
                raise ValueError(run_id)

        return transition

    outcomes = database(app).write_each([start("a"), start("b", then_fail=True), start("c")])
    assert [type(outcome) for outcome in outcomes] == [type(None), ValueError, type(None)]
    assert [run.id for run in app.runs()] == ["c", "a"]
    assert sql(app, "SELECT 1 FROM events WHERE run_id = 'b'") == []


def test_text_stays_text(app):
    text = "'; DROP TABLE runs; -- ? %s \0 \ud800 é 🙂"

    @app.workflow
    async def echo(run, given):
        await run.record("note", "note", given, {"text": given})
        return [given, await run.wait_for_event("it's ?")]

    run_id = app.start(echo, text, metadata={"text": text})
    app.signal(run_id, "it's ?", text)
    work(app)
    assert app.result(run_id, 0) == [text, text]
    assert app.get(run_id).metadata == {"text": text}
