import pytest

from agentsam import App, QueuePolicy
from agentsam.control import queues
from tests.engine.driving import claim, fail, refused, unreachable, work


@pytest.fixture
def done():
    return []


@pytest.fixture
def with_settings(open_app, done):
    def with_settings(settings="", **options):
        app = open_app(settings, **options)

        @app.workflow
        async def job(run, name):
            await run.step("note", done.append, name)

        return app

    return with_settings


def test_the_twelve_queues_exist_and_the_file_wins_over_code(with_settings):
    mine = {"mail": QueuePolicy(priority=7, concurrency=3)}
    app = with_settings('[queues.mail]\nconcurrency = 1\ncost_class = "paid"', queues=mine)
    listed = {queue["name"]: queue for queue in queues.status(app)["queues"]}
    assert set(listed) == {
        "interactive",
        "agent_runs",
        "indexing",
        "knowledge",
        "embeddings",
        "batch_ai",
        "deployments",
        "cad",
        "cms",
        "webhooks",
        "maintenance",
        "dlq",
        "mail",
    }
    assert [listed["mail"][key] for key in ("priority", "concurrency", "costClass")] == [
        7,
        1,
        "paid",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[queues.cad]\nconcurency = 1", "Did you mean 'concurrency'"),
        ("[queues.cad]\nconcurrency = 0", "at least 1"),
        ('[queues.cad]\ndead_letter = "dql"', "no queue named 'dql'"),
        ('[timeouts]\nstep_timeout = "soon"', "step_timeout|not a duration"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, settings, message):
    (tmp_path / "agentsam.toml").write_text(settings)
    with refused("input_invalid", message):
        App(project=tmp_path).runs()


def test_runs_go_by_queue_then_priority_then_age(with_settings, done, clock):
    app = with_settings()
    app.start("job", "chore", queue="maintenance", priority=99)
    app.start("job", "old")
    clock.advance(1)
    app.start("job", "new")
    app.start("job", "urgent", priority=1)
    app.start("job", "person", queue="interactive")
    work(app, concurrency=1)
    assert done == ["person", "urgent", "old", "new", "chore"]


def test_concurrency_is_counted_across_workers(with_settings):
    app = with_settings("[queues.cad]\nconcurrency = 3")
    app.start_many("job", [[n] for n in range(5)], queue="cad")
    assert [len(claim(app, worker, slots=2)) for worker in "abc"] == [2, 1, 0]
    (cad,) = [queue for queue in queues.status(app)["queues"] if queue["name"] == "cad"]
    assert (cad["running"], cad["queued"]) == (3, 2)


def test_a_rate_budget_spreads_starts_over_time(with_settings, done, clock):
    app = with_settings('[queues.cad]\nrate_limit = 2\nrate_period = "1m"')
    app.start_many("job", [[n] for n in range(5)], queue="cad")
    counts = []
    for seconds in (0, 59, 1, 60):
        clock.advance(seconds)
        work(app)
        counts.append(len(done))
    assert counts == [2, 2, 4, 5]


def test_a_batch_goes_when_it_is_full_or_has_waited_long_enough(with_settings, done, clock):
    app = with_settings("[queues.cad]\nbatch_size = 3\nbatch_wait = 10")
    counts = []
    for new, seconds in ((2, 0), (2, 0), (0, 9), (0, 1)):
        app.start_many("job", [[0]] * new, queue="cad")
        clock.advance(seconds)
        work(app)
        counts.append(len(done))
    assert counts == [0, 3, 3, 4]


def test_duplicates_join_an_unfinished_run_only(with_settings):
    app = with_settings('[queues.cad]\ndedupe = "input"')
    by_key = {app.start("job", number, dedupe_key="key") for number in (1, 2)}
    by_input = {app.start("job", number, queue="cad") for number in (1, 1, 2)}
    assert (len(by_key), len(by_input)) == (1, 2)
    work(app)
    assert app.start("job", 1, dedupe_key="key") not in by_key


def test_a_queue_sets_the_retries_the_class_of_unknown_errors_and_the_dead_letter_queue(
    open_app, clock
):
    app = open_app(
        '[queues.graveyard]\n[queues.cad]\nretry_class = "transient"\ndead_letter = "graveyard"\n'
        "retry = { max_attempts = 2, initial_delay = 0 }"
    )
    tries = []

    @app.workflow(queue="cad")
    async def job(run):
        await run.step("try", lambda: tries.append(1) or fail())

    run_id = app.start(job)
    assert (work(app, run_id), len(tries)) == ("failed", 2)
    (letter,) = queues.status(app)["deadLetters"]
    assert (letter["runId"], letter["destination"]) == (run_id, "graveyard")


def test_a_dead_letter_is_redriven_from_its_failed_step_or_discarded(open_app):
    app, built, healthy = open_app("[queues.agent_runs.retry]\nmax_attempts = 1"), [], False

    @app.workflow
    async def job(run):
        await run.step("build", built.append, run.id)
        return await run.step("upload", lambda: healthy or unreachable())

    kept, dropped = app.start(job), app.start(job)
    work(app)
    assert app.prune(0) == []
    assert queues.discard(app, [dropped]) == [dropped]
    healthy = True
    redriven = queues.redrive(app, None)
    work(app)
    assert (list(redriven), app.result(redriven[kept], 0), len(built)) == ([kept], True, 2)
    with refused("dead_letter_not_found"):
        queues.redrive(app, [kept])


def test_a_worker_may_serve_some_queues_only(with_settings, done):
    app = with_settings()
    app.start("job", "mine", queue="cad")
    app.start("job", "theirs")
    work(app, queues=["cad"])
    assert done == ["mine"]
