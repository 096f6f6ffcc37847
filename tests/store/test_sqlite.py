"""What can go wrong with the one file."""

import contextlib
import os
import re

import apsw
import pytest

from agentsam import App, Budget
from agentsam.store.sqlite.database import _SqliteTx
from tests.engine.driving import database, refused, work


async def hoard(run, size):
    return len(await run.step("hoard", lambda: os.urandom(size).hex()))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def reopen(path, clock):
    with contextlib.ExitStack() as opened:

        def reopen():
            app = App(f"sqlite:///{path}", project=path.parent, clock=clock)
            app.workflow(hoard)
            return opened.enter_context(contextlib.closing(app))

        yield reopen


def test_every_commit_is_synced_to_a_write_ahead_log(reopen):
    writer = database(reopen())._writer
    assert (writer.pragma("journal_mode"), writer.pragma("synchronous")) == ("wal", 2)


def test_a_full_disk_is_named_and_loses_nothing_that_was_acknowledged(reopen, clock):
    app = reopen()
    run_id = app.start(hoard, 100_000)
    writer = database(app)._writer
    writer.pragma("max_page_count", writer.pragma("page_count"))
    with refused("store_full", "no room left"):
        app.start(hoard, "x" * 100_000)
    with refused("store_full"):
        work(app)
    assert [(run.id, run.status) for run in app.runs()] == [(run_id, "running")]
    clock.advance(60)
    work(reopen())
    assert app.result(run_id, 0) == 200_000


def test_a_read_only_store_can_be_read_and_says_why_it_cannot_be_written(reopen, monkeypatch):
    run_id = reopen().start(hoard, 1)
    # File modes do not bind root, so open it as SQLite does when they refuse writing.
    connection = apsw.Connection
    monkeypatch.setattr(
        apsw,
        "Connection",
        lambda name, **options: connection(name, apsw.SQLITE_OPEN_READONLY, **options),
    )
    app = reopen()
    assert app.get(run_id).status == "queued"
    for write in (lambda: app.cancel(run_id), lambda: work(app)):
        with refused("store_read_only", "make it and its folder writable"):
            write()


def test_a_store_from_a_newer_version_is_refused_and_left_alone(reopen, path):
    app = reopen()
    database(app)._writer.pragma("user_version", 999)
    app.close()
    before = path.read_bytes()
    with refused("store_too_new", "format 999.*upgrade agentsam"):
        reopen().runs()
    assert path.read_bytes() == before


def test_a_file_that_is_not_ours_is_refused_and_left_alone(reopen, path):
    with contextlib.closing(apsw.Connection(str(path))) as other:
        other.execute("CREATE TABLE customers (name)")
    for content, code in ((path.read_bytes(), "store_foreign"), (b"notes " * 999, "store_corrupt")):
        path.write_bytes(content)
        with refused(code, re.escape(str(path))):
            reopen().runs()
        assert path.read_bytes() == content


def test_no_statement_of_a_worker_reads_a_whole_table(reopen, monkeypatch, clock):
    """Otherwise waiting and finished runs would slow down the rest."""
    app, statements, rows = reopen(), {}, _SqliteTx.rows

    def noted(tx, statement, *parameters):
        statements[statement] = parameters
        return rows(tx, statement, *parameters)

    @app.workflow
    async def flow(run):
        await run.first("race", go=run.wait_for_event("go"), nap=run.sleep("nap", 60))
        await run.approval("ok", "OK?")
        await run.handoff("child", hoard, 20_000)

    monkeypatch.setattr(_SqliteTx, "rows", noted)
    run_id = app.start(flow, dedupe_key="key", budget=Budget(max_parallel_children=1))
    for act in (lambda: app.signal(run_id, "go"), lambda: app.approve(run_id), lambda: None):
        work(app)
        act()
    assert app.receipt(run_id)["status"] == "completed"
    whole = re.compile(r"SCAN (runs|steps|events|signals|blob\w+)(?! USING .*runs_(due|leased))")
    explain = database(app)._writer.execute
    assert [
        (step[3], statement)
        for statement, parameters in statements.items()
        for step in explain(f"EXPLAIN QUERY PLAN {statement}", parameters)
        if whole.match(step[3])
    ] == []
