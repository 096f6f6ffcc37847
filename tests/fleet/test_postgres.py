"""What only PostgreSQL has: several writers at once, a network, and a server that goes away."""

import contextlib
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

from agentsam import Budget, QueuePolicy, pollers
from agentsam.store import endings, journal, runs
from agentsam.store.postgres import database as dialect
from agentsam.store.postgres import session
from agentsam.store.queueing import workers
from agentsam.store.queueing.claims import Claimant
from agentsam.system.clock import SystemClock
from tests.engine.driving import claim, database, refused, sql, types, working
from tests.support import eventually, free_port
from tests.support.postgres import Postgres, shared_server


async def double(run, number):
    return await run.step("double", lambda: number * 2)


async def waiter(run):
    return await run.wait_for_event("go")


def together(*calls):
    barrier = threading.Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: (barrier.wait(), call())[1], calls))


@contextlib.contextmanager
def holding(app, run_id):
    """Another process is in the middle of a transition of the run's tree."""
    held, done = threading.Event(), threading.Event()

    def hold(tx):
        runs.locked(tx, run_id)
        held.set()
        done.wait()

    thread = threading.Thread(target=database(app).write, args=[hold])
    thread.start()
    held.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


def someone_waits_for_a_lock(app):
    return sql(app, "SELECT 1 FROM pg_locks WHERE NOT granted")


def test_first_starts_at_once_migrate_once_and_make_one_run(new_app, postgres_url):
    apps = [new_app(postgres_url, "", double) for _ in range(8)]
    assert together(*(lambda a=a: a.start(double, 1, run_id="one") for a in apps)) == ["one"] * 8
    twins = together(*(lambda a=a: a.start(double, 1, dedupe_key="key") for a in apps))
    assert len(set(twins)) == 1
    assert len(apps[0].runs()) == 2
    assert sql(apps[0], "SELECT count(*) FROM format") == [(1,)]
    assert types(apps[0], "one") == ["run.created", "run.queued"]


def test_time_is_the_servers_whatever_the_host_says(new_app, postgres_url, monkeypatch):
    monkeypatch.setattr(SystemClock, "now_ms", lambda _: 0)
    app = new_app(postgres_url, "", double)
    before = time.time()
    assert before - 1 <= app.get(app.start(double, 1)).created_at / 1000 <= time.time()


def test_a_worker_passes_over_a_locked_tree_and_takes_it_later(new_app, postgres_url, clock):
    app = new_app(postgres_url, "", double, clock=clock)
    locked, free = app.start(double, 1), app.start(double, 2)
    timer = app.start(double, 3, delay=5)
    clock.advance(5)
    with holding(app, locked), holding(app, timer):
        assert [taken.run.id for taken in claim(app, slots=3)] == [free]
    assert {taken.run.id for taken in claim(app, slots=3)} == {locked, timer}


def test_a_batch_commits_what_it_has_before_it_waits_for_a_lock(new_app, postgres_url):
    app = new_app(postgres_url, "", double)
    first, second, third = run_ids = [app.start(double, number) for number in range(3)]
    cancels = [lambda tx, run_id=run_id: endings.cancel(tx, run_id) for run_id in run_ids]
    with ThreadPoolExecutor() as pool:
        with holding(app, second):
            batch = pool.submit(database(app).write_each, cancels)
            eventually(lambda: someone_waits_for_a_lock(app))
            assert (app.get(first).status, app.get(third).status) == ("cancelled", "queued")
        assert batch.result() == [True] * 3


def test_a_failing_transition_is_undone_alone(new_app, postgres_url):
    app = new_app(postgres_url, "", double)
    run_id = app.start(double, 1)

    def note(label, then=lambda tx: None):
        def transition(tx):
            journal.append(tx, runs.locked(tx, run_id).id, "note", label)
            then(tx)
            return label

        return transition

    outcomes = database(app).write_each(
        [
            note("a"),
            note("raises", lambda tx: 1 / 0),
            note("b"),
            note("breaks a rule", lambda tx: tx.run("UPDATE runs SET status = 'running'")),
            note("c"),
        ]
    )
    assert outcomes[::2] == ["a", "b", "c"]
    assert [type(error) for error in outcomes[1::2]] == [
        ZeroDivisionError,
        psycopg.errors.CheckViolation,
    ]
    assert [(e.seq, e.label) for e in app.events(run_id, after=1)] == list(enumerate("abc", 2))


def test_both_sides_of_a_deadlock_commit(new_app, postgres_url):
    app = new_app(f"{postgres_url}?options=-cdeadlock_timeout%3D20", "", double)
    run_ids = [app.start(double, number) for number in range(2)]
    holds = {run_id: threading.Event() for run_id in run_ids}

    def note_both(tx, mine, theirs):
        journal.append(tx, runs.locked(tx, mine).id, "note")
        holds[mine].set()
        holds[theirs].wait()
        journal.append(tx, runs.locked(tx, theirs).id, "note")

    orders = (run_ids, run_ids[::-1])
    together(*(lambda order=order: database(app).write(note_both, *order) for order in orders))
    assert [types(app, run_id).count("note") for run_id in run_ids] == [2, 2]


def test_a_heartbeat_renews_the_lease_of_a_run_that_is_locked(new_app, postgres_url, clock):
    app = new_app(postgres_url, "", double, clock=clock)
    locked, _ = app.start(double, 1), app.start(double, 2)
    claim(app, "busy", slots=2, lease_ms=1000)
    clock.advance(0.5)
    leases = "SELECT lease_expires_at - ? FROM runs ORDER BY serial"
    with ThreadPoolExecutor() as pool:
        with holding(app, locked):
            beat = pool.submit(workers.beat, database(app), Claimant("busy", 1000, ("double",)))
            eventually(lambda: someone_waits_for_a_lock(app))
            assert sql(app, leases, clock.now_ms()) == [(500,), (1000,)]
        beat.result()
    assert sql(app, leases, clock.now_ms()) == [(1000,), (1000,)]


def test_a_frozen_process_loses_its_locks(new_app, postgres_url, monkeypatch):
    monkeypatch.setattr(session, "STALLED_MS", 200)
    app = new_app(postgres_url, "", double)
    run_id = app.start(double, 1)
    with holding(app, run_id):
        assert app.cancel(run_id)


def test_three_workers_keep_the_limits_and_the_journals_of_shared_trees(new_app, postgres_url):
    running, peaks = {"tree": set(), "queue": set()}, {"tree": 0, "queue": 0}

    def occupy(limit, key):
        running[limit].add(key)
        peaks[limit] = max(peaks[limit], len(running[limit]))
        time.sleep(0.005)
        running[limit].remove(key)
        return key

    async def leaf(run, limit, number):
        return await run.step("occupy", occupy, limit, number)

    async def fan_out(run):
        children = [await run.spawn(f"leaf-{n}", leaf, "tree", n) for n in range(40)]
        return [await run.join(child) for child in children]

    queues = {"narrow": QueuePolicy(concurrency=2)}
    app, *hosts = (new_app(postgres_url, "", leaf, fan_out, queues=queues) for _ in range(4))
    with contextlib.ExitStack() as stack:
        for host in hosts:
            stack.enter_context(working(host))
        root = app.start(fan_out, budget=Budget(max_parallel_children=3))
        narrow = app.start_many(leaf, [("queue", n) for n in range(40)], queue="narrow")
        assert app.result(root, timeout=120) == list(range(40))
        assert [app.result(run_id, timeout=120) for run_id in narrow] == list(range(40))
    assert peaks["tree"] <= 3
    assert peaks["queue"] <= 2
    assert sql(app, "SELECT run_id FROM events GROUP BY 1 HAVING count(*) <> max(seq) + 1") == []
    assert types(app, root).count("run.status") == 40


@contextlib.contextmanager
def cut_at_commit(url, fault):
    """A proxy that breaks the first connection to send a COMMIT. Gives its URL."""
    target = urlsplit(url)
    listener = socket.create_server(("127.0.0.1", 0))
    cut, opened = [], [listener]

    def forward(source, sink, upstream):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if upstream and b"\0COMMIT\0" in data and not cut:
                    cut.append((sink, data))
                    source.shutdown(socket.SHUT_RDWR)
                    if fault == "answer lost":
                        sink.sendall(data)
                    if fault != "request late":
                        sink.shutdown(socket.SHUT_WR)
                    return
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", target.port))
                opened.extend(ends)
                threading.Thread(target=forward, args=[*ends, True], daemon=True).start()
                threading.Thread(target=forward, args=[*ends[::-1], False], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    yield url.replace(str(target.port), str(listener.getsockname()[1])), cut
    for end in opened:
        with end, contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("fault", ["answer lost", "request lost", "request late"])
def test_a_commit_happens_once_when_its_connection_breaks(new_app, postgres_url, fault):
    direct = new_app(postgres_url, "", double)
    direct.runs()
    insert = "INSERT INTO rate_slots VALUES ('counted', 0)"
    with cut_at_commit(postgres_url, fault) as (url, cut):
        database(new_app(url)).write(lambda tx: tx.run(insert))
        ((server, request),) = cut
        if fault == "request late":
            server.sendall(request)
            eventually(lambda: "not-null" in (shared_server().folder / "log").read_text())
    assert sql(direct, "SELECT count(*) FROM rate_slots") == [(1,)]


@pytest.mark.slow
def test_work_goes_on_after_the_server_crashed_and_no_lease_is_lost_to_it(new_app, monkeypatch):
    monkeypatch.setattr("agentsam.engine.worker._LOOK_ANYWAY_SECONDS", 1000)
    with Postgres() as server:
        url = server.new_database()
        app, host = (new_app(url, "", double, waiter) for _ in "12")
        held = app.start(double, 0)
        claim(app, "slow", lease_ms=60_000)
        with working(host):
            run_id = app.start(waiter)
            eventually(lambda: app.get(run_id).status == "waiting_external")
            lapse = "UPDATE agentsam.runs SET lease_expires_at = 0 WHERE lease_owner = 'slow'"
            server.execute(lapse, "test_0")
            server.stop()
            with refused("store_unavailable"):
                database(app).ping()
            with ThreadPoolExecutor() as pool:
                sent = pool.submit(app.signal, run_id, "go", 42)
                server.start()
                assert sent.result()
            assert app.result(run_id, timeout=60) == 42
            assert app.result(app.start(double, 2), timeout=60) == 4  # so LISTEN is back too
        assert "timeout.lease_timeout" not in types(app, held)
        server.stop()
        monkeypatch.setattr(dialect, "OUTAGE_SECONDS", 0.1)
        with refused("store_unavailable", "127.0.0.1"):
            app.start(double, 3)


def test_a_store_that_cannot_be_used_says_why_without_its_password(new_app, postgres_url):
    newer = new_app(postgres_url)
    database(newer).write(lambda tx: tx.run("UPDATE format SET version = 99"))
    secret = postgres_url.replace("test@", "test:hunter2@")
    read_only = "?options=-cdefault_transaction_read_only%3Don"
    for url, code, message in [
        (secret, "store_too_new", "format 99"),
        (f"{secret}_absent", "store_unavailable", "does not exist"),
        (f"{secret.rpartition('/')[0]}/postgres{read_only}", "store_read_only", "primary"),
        (f"postgresql://u:hunter2@127.0.0.1:{free_port()}/x", "store_unavailable", "refused"),
        ("postgresql://u:a@hunter2@127.0.0.1/x", "input_invalid", "percent-encode"),
        ("postgresql://u:hunter2%@127.0.0.1/x", "input_invalid", "percent-encode"),
        ("host=127.0.0.1 password=hunter2", "input_invalid", "postgresql://"),
    ]:
        with refused(code, message) as raised:
            new_app(url).runs()
        assert "hunter2" not in raised.value.message


def test_without_the_extra_the_error_names_it(new_app, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with refused("input_invalid", r"pip install '\.\[postgres\]'"):
        new_app("postgresql://127.0.0.1/x").runs()


def test_text_and_bytes_of_any_kind_and_size_come_back(new_app, postgres_url):
    async def echo(run, value):
        return value

    app = new_app(postgres_url, "", echo)
    values = ["a\0b ' ? $1 %s \\ 😀", "é" * 2_000_000]
    run_ids = [app.start(echo, value) for value in values]
    app.work(until_idle=True)
    assert [app.result(run_id) for run_id in run_ids] == values
    with refused("run_not_found"):
        app.get(f"{run_ids[0]}\0more")


def test_no_statement_of_a_worker_reads_a_whole_table(new_app, postgres_url):
    async def whole(run):
        await run.wait_for_event("go")
        await run.sleep("nap", 0.01)
        await run.join(await run.spawn("child", double, 1))

    app = new_app(postgres_url, "", whole, double)
    idle = app.start_many(waiter.__name__, [()] * 1000)
    database(app).write_each([lambda tx, r=r: endings.cancel(tx, r) for r in idle[:500]])
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("UPDATE agentsam.runs SET queued_at = NULL")
        connection.execute("VACUUM")

    read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = ?"
    ((schema,),) = sql(app, "SELECT oid FROM pg_namespace WHERE nspname = 'agentsam'")
    store, most = database(app), []

    def measured(transition):
        def call(tx):
            before = tx.value(read, schema)
            outcome = transition(tx)
            most.append(tx.value(read, schema) - before)
            return outcome

        return call

    write_each = store.write_each
    store.write_each = lambda transitions: write_each([measured(one) for one in transitions])
    run_id = app.start(whole)
    app.signal(run_id, "go")
    eventually(lambda: app.work(until_idle=True) or app.get(run_id).status == "completed")
    assert 0 < max(most) < 200


def test_a_poller_of_a_path_stays_on_its_host_until_that_has_long_been_absent(
    new_app, postgres_url, clock, tmp_path
):
    async def wait_for_file(run):
        return str(await run.poll("file", pollers.file_exists, tmp_path / "there"))

    def checks():
        return app.receipt(run_id)["metrics"]["waiting"]["pollerChecks"]

    app, other = (new_app(postgres_url, "", wait_for_file, clock=clock) for _ in "12")
    run_id = app.start(wait_for_file)
    app.work(until_idle=True)
    clock.advance(60)
    other.work(until_idle=True)
    assert checks() == 1
    app.work(until_idle=True)
    assert checks() == 2
    (tmp_path / "there").touch()
    for _ in range(2):
        clock.advance("10m")
        other.work(until_idle=True)
    assert app.result(run_id, 0) == str(tmp_path / "there")


def test_a_waiting_run_goes_on_in_a_database_restored_from_a_dump(new_app, postgres_url):
    server, app = shared_server(), new_app(postgres_url, "", waiter, double)
    run_id = app.start(waiter)
    app.work(until_idle=True)
    dump = [server.programs / "pg_dump", "--format=custom", "--schema=agentsam", postgres_url]
    backup = subprocess.run(dump, check=True, capture_output=True).stdout
    with server.lending() as lend:
        restore = [server.programs / "pg_restore", "--no-owner", "--dbname", url := lend()]
        subprocess.run(restore, check=True, input=backup)
        restored = new_app(url, "", waiter, double)
        restored.signal(run_id, "go", 42)
        later = restored.start(double, 1)
        restored.work(until_idle=True)
        assert (restored.result(run_id, 0), restored.result(later, 0)) == (42, 2)
        restored.close()


def test_a_lease_that_was_read_ahead_is_still_fenced(new_app, postgres_url, clock):
    app = new_app(postgres_url, "", double, clock=clock)
    run_ids = [app.start(double, number) for number in range(3)]
    held, cancelled, stale = (taken.lease for taken in claim(app, slots=3))
    stale = stale._replace(token=stale.token - 1)
    _, _, *outcomes = database(app).write_each(
        [
            lambda tx: runs.fence_ahead(tx, run_ids),
            lambda tx: endings.cancel(tx, cancelled.run_id),
            *(
                lambda tx, at=at: endings.finish(tx, at, "1")
                for at in (held, cancelled, stale, held)
            ),
        ]
    )
    assert [error and error.code for error in outcomes] == [None, *["lease_lost"] * 3]
    assert [app.get(run_id).status for run_id in run_ids] == ["completed", "cancelled", "running"]
