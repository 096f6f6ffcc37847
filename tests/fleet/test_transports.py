"""One suite for every transport."""

import contextlib
import json
import time
import tomllib

import pytest

from agentsam.engine import worker
from agentsam.engine.transports import broker as relay
from agentsam.engine.transports import cloudflare, jetstream
from agentsam.engine.transports.settings import TransportSettings
from agentsam.engine.transports.transport import BATCH, Message
from agentsam.store.queueing import outbox
from tests.engine.driving import database, refused, sql, types, working
from tests.fleet.brokers import TOKEN, TWELVE_HOURS, Cloudflare, Nats
from tests.support import agentsam, eventually

only_cloudflare = pytest.mark.parametrize("broker", ["cloudflare"], indirect=True)


@pytest.fixture(params=["nats", "cloudflare"])
def broker(request, tmp_path, monkeypatch):
    monkeypatch.setenv("NATS_TOKEN", TOKEN)
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", TOKEN)
    monkeypatch.setattr(cloudflare, "PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(jetstream, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(relay, "RETRY_SECONDS", 0.1)
    with contextlib.closing(Nats(tmp_path) if request.param == "nats" else Cloudflare()) as broker:
        yield broker


@pytest.fixture
def transport(broker):
    settings = TransportSettings(**tomllib.loads(broker.settings)["transport"])
    with contextlib.closing(settings.transport()) as transport:
        yield transport


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.fixture
def only_messages_wake(monkeypatch):
    monkeypatch.setattr(worker, "_LOOK_ANYWAY_SECONDS", 1000)


def pull(transport, count):
    pulled = []
    eventually(lambda: pulled.extend(transport.pull()) or len(pulled) >= count)
    return pulled


async def double(run, number):
    return await run.step("double", lambda: number * 2)


async def parent(run, number):
    await run.wait_for_event("go")
    await run.sleep("nap", 0.01)
    return await run.join(await run.spawn("child", double, number))


def test_messages_arrive_whole_and_come_again_until_they_are_done(transport):
    bodies = [f'{{"näme": {number}}}' for number in range(BATCH)]
    transport.publish([Message(body) for body in bodies])
    first, *rest = pulled = pull(transport, BATCH)
    assert [(one.body, one.attempts) for one in pulled] == [(body, 1) for body in bodies]
    transport.settle(rest, [(first, 0)])
    (again,) = pull(transport, 1)
    assert (again.body, again.attempts) == (first.body, 2)
    transport.settle([again], [])
    assert transport.pull() == []


def test_a_delayed_message_is_held_and_holds_up_no_other(transport):
    sent = time.time()
    transport.publish(
        [Message("next month", 30 * 86_400_000), Message("soon", 500), Message("now")]
    )
    assert [one.body for one in pull(transport, 2)] == ["now", "soon"]
    assert time.time() - sent >= 0.5


def test_a_wrong_token_is_an_error(broker, monkeypatch):
    monkeypatch.setenv("NATS_TOKEN", "wrong")
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", "wrong")
    transport = TransportSettings(**tomllib.loads(broker.settings)["transport"]).transport()
    with contextlib.closing(transport), pytest.raises(Exception, match=r"Authorization|401"):
        transport.publish([Message("refused")])


def test_a_broker_that_is_down_at_the_start_is_reported_and_keeps_its_messages(
    broker, new_app, url, caplog
):
    broker.stop()
    app = new_app(url, broker.settings, double)
    app.start(double, 1)
    eventually(lambda: "Cannot send to the broker" in caplog.text)
    app.close()
    assert sql(new_app(url), "SELECT count(*) FROM outbox") == [(1,)]


def test_messages_alone_wake_a_worker_on_postgres(
    broker, transport, new_app, postgres_url, only_messages_wake
):
    client, server = (new_app(postgres_url, broker.settings, double, parent) for _ in "12")
    with working(server):
        assert client.result(client.start(double, 1), timeout=60) == 2
        assert client.result(client.start(double, 2, delay=0.2), timeout=60) == 4
        run_id = client.start(parent, 21)
        eventually(lambda: client.get(run_id).status == "waiting_external")
        client.signal(run_id, "go")
        assert client.result(run_id, timeout=60) == 42
        eventually(lambda: not sql(client, "SELECT * FROM outbox"))


def test_a_message_holds_only_the_id_and_is_sent_before_a_program_exits(
    broker, transport, new_app, url
):
    app = new_app(url, broker.settings, double)
    run_id = app.start(double, "a secret", run_id="one")
    due_at = app.get(run_id).created_at
    app.close()
    assert [json.loads(one.body) for one in transport.pull()] == [
        {"run_id": "one", "due_at": due_at}
    ]


def test_lost_repeated_late_and_foreign_messages_change_no_result(
    broker, transport, new_app, url, monkeypatch
):
    monkeypatch.setattr(worker, "_LOOK_ANYWAY_SECONDS", 0.05)
    client, server = (new_app(url, broker.settings, double) for _ in "12")
    run_ids = [client.start(double, number) for number in range(10)]
    lost = pull(transport, 10)
    transport.settle(lost, [])
    with working(server):
        assert [client.result(run_id, timeout=60) for run_id in run_ids] == list(range(0, 20, 2))
        journals = [client.events(run_id) for run_id in run_ids]
        reviewed = []
        review = outbox.review
        monkeypatch.setattr(outbox, "review", lambda *a: reviewed.extend(a[1]) or review(*a))
        foreign = ["", "[", "[]", '{"run_id": 1}', '{"run_id": "gone", "due_at": 1}']
        transport.publish([Message(body) for body in foreign + [one.body for one in lost] * 3])
        eventually(lambda: len(reviewed) >= 31)
    assert [client.events(run_id) for run_id in run_ids] == journals
    assert all(types(client, run_id).count("run.started") == 1 for run_id in run_ids)


@pytest.mark.slow
def test_runs_go_on_through_an_outage_and_the_outbox_empties_after_it(
    broker, new_app, url, monkeypatch, caplog
):
    monkeypatch.setattr(worker, "_LOOK_ANYWAY_SECONDS", 0.05)
    client, server = (new_app(url, broker.settings, double) for _ in "12")
    with working(server):
        assert client.result(client.start(double, 1), timeout=60) == 2
        eventually(lambda: not sql(client, "SELECT * FROM outbox"))
        broker.stop()
        assert client.result(client.start(double, 2), timeout=60) == 4
        eventually(lambda: "Cannot send to the broker" in caplog.text)
        assert sql(client, "SELECT count(*) FROM outbox") == [(1,)]
        broker.start()
        eventually(lambda: not sql(client, "SELECT * FROM outbox"))
        monkeypatch.setattr(worker, "_LOOK_ANYWAY_SECONDS", 1000)
        for number in (3, 4):  # the second finds the worker asleep for good
            assert client.result(client.start(double, number), timeout=60) == number * 2
    assert TOKEN not in caplog.text


def test_a_worker_that_cannot_take_a_run_leaves_its_message_to_others(
    broker, transport, new_app, url
):
    stranger = new_app(url, broker.settings, parent)
    seen = []
    review = outbox.review
    with pytest.MonkeyPatch.context() as patch, working(stranger):
        patch.setattr(outbox, "review", lambda *a: seen.extend(a[1]) or review(*a))
        run_id = new_app(url, broker.settings, double).start(double, 1)
        eventually(lambda: seen)
    (again,) = pull(transport, 1)
    assert json.loads(again.body)["run_id"] == run_id
    assert again.attempts > 1


@only_cloudflare
def test_a_delay_past_twelve_hours_is_made_of_several(broker, new_app, url, clock):
    app = new_app(url, broker.settings, double, clock=clock)
    run_id = app.start(double, 1, delay="20h")

    def hours_to_wait():
        now = time.monotonic() + broker.skipped_seconds
        return [round((one.visible_at - now) / 3600) for one in broker.queues["jobs"]]

    with working(app):
        eventually(lambda: hours_to_wait() == [12])
        clock.advance(TWELVE_HOURS)
        broker.skipped_seconds += TWELVE_HOURS
        eventually(lambda: hours_to_wait() == [8])
        assert app.get(run_id).status == "sleeping"


@only_cloudflare
def test_a_message_in_the_brokers_dead_letter_queue_is_sent_again_while_its_run_is_due(
    broker, transport, new_app, url
):
    client = new_app(url, broker.settings, double)
    due, cancelled = client.start(double, 1), client.start(double, 2)
    for _ in range(4):
        transport.settle([], [(one, 0) for one in pull(transport, 2)])
    assert transport.pull() == []
    assert len(broker.queues["dead"]) == 2
    client.cancel(cancelled)
    with working(new_app(url, broker.settings, parent)):
        eventually(lambda: broker.queues["jobs"])
    assert [json.loads(one.body)["run_id"] for one in broker.queues["jobs"]] == [due]
    assert broker.queues["dead"] == []
    assert client.get(due).status == "queued"


def test_the_messages_of_a_sender_that_died_go_to_another(new_app, url, clock):
    app = new_app(url, "", double, clock=clock)
    store = database(app)
    app.start(double, 1)
    assert store.write(outbox.take, 10) == []  # without a transport there is no outbox
    store.write(lambda tx: tx.run("INSERT INTO outbox VALUES (1, 'one', ?, 0)", tx.now + 60_000))
    assert [one.delay_ms for one in store.write(outbox.take, 10)] == [60_000]
    assert store.write(outbox.take, 10) == []
    clock.advance(outbox.SENDING_MS / 1000)
    assert [one.delay_ms for one in store.write(outbox.take, 10)] == [30_000]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('kind = "nats"', "needs url"),
        ('kind = "kafka"', "'nats' or 'cloudflare'"),
        ('kind = "nats"\nurl = "nats://localhost"\nsteam = "a"', "Did you mean 'stream'"),
        ('kind = "cloudflare"\naccount_id = "a/b"\nqueue_id = "q"', "account_id may hold only"),
        ('kind = "cloudflare"\naccount_id = "a"\nqueue_id = "q"', "CLOUDFLARE_API_TOKEN"),
    ],
)
def test_a_mistake_in_the_settings_is_named(new_app, url, monkeypatch, settings, message):
    monkeypatch.delenv("CLOUDFLARE_API_TOKEN", raising=False)
    with refused("input_invalid", message):
        new_app(url, f"[transport]\n{settings}").runs()


def test_the_command_sends_what_an_earlier_process_left_in_the_outbox(
    broker, new_app, url, tmp_path
):
    app = new_app(url, "", double)
    database(app).write(lambda tx: tx.run("INSERT INTO outbox VALUES (1, 'one', 0, 0)"))
    (tmp_path / "agentsam.toml").write_text(broker.settings)
    done = agentsam("run", "list", cwd=tmp_path, env={"AGENTSAM_DATABASE_URL": url})
    assert done.stderr == ""
    assert sql(app, "SELECT * FROM outbox") == []
