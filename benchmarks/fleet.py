"""The engine on PostgreSQL: beside DBOS, with one and two workers, and what it asks of the server.

    pip install '.[dev]' -r benchmarks/requirements.txt
    python benchmarks/fleet.py [--quick] [throughput scaling ceiling]

It starts its own server on loopback, with default settings and fsync on. A run is three steps,
so six transitions with its start, claim and end. A figure is the median of the rounds. Linux only.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import engine
import engine_subject
import fleet_subject
from engine import medians, report, scratch, until

from agentsam.store.postgres.session import PipelinedSession
from agentsam.store.queueing import claims
from agentsam.store.queueing.claims import Claimant
from tests.support.postgres import Postgres

TRANSITIONS = 6


@contextlib.contextmanager
def new_database(server):
    os.environ["AGENTSAM_DATABASE_URL"] = url = server.new_database()
    yield url.rpartition("/")[2]
    server.drop_database(url)


def throughput(server, size):
    import peers_dbos

    def rate(subject):
        with new_database(server):
            return engine.fresh_rate(subject, size.runs)

    mine, dbos = medians(size, lambda: rate(engine_subject), lambda: rate(peers_dbos))
    report(f"{size.runs:,} runs, one at a time", f"{mine:.0f} runs/s")
    figure = f"{mine / dbos:.1f}x its {dbos:.0f} runs/s"
    report("  against DBOS", figure, "4x", mine >= 4 * dbos)


@contextlib.contextmanager
def workers(server, database, count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = subprocess.Popen(
                [sys.executable, fleet_subject.__file__, stack.enter_context(scratch()), "15"]
            )
            stack.callback(process.wait)
            stack.callback(process.terminate)
        until(
            lambda: server.execute("SELECT count(*) FROM agentsam.workers", database)[0][0] == count
        )
        yield


def drain(server, database, app, runs, step_ms):
    """Runs a second, from the first claim to the last end."""
    run_ids = app.start_many("busy_steps", [[number, step_ms] for number in range(runs)])
    unfinished = "SELECT 1 FROM agentsam.runs WHERE completed_at IS NULL LIMIT 1"
    until(lambda: app.get(run_ids[-1]).terminal and not server.execute(unfinished, database))
    ((completed, ms),) = server.execute(
        "SELECT count(*), max(completed_at) - min(started_at) FROM agentsam.runs"
        " WHERE status = 'completed'",
        database,
    )
    assert completed == runs
    return runs / ms * 1000


def scaling(server, size):
    def rate(count, runs, step_ms):
        with (
            new_database(server) as database,
            scratch() as folder,
            contextlib.closing(fleet_subject.open_app(folder)) as app,
        ):
            app.runs()
            with workers(server, database, count):
                return drain(server, database, app, runs, step_ms)

    for name, *load in (("empty", size.backlog, 0), ("5 ms of CPU", size.runs // 2, 5)):
        one, two = medians(size, lambda a=load: rate(1, *a), lambda a=load: rate(2, *a))
        figure = f"{two / one:.2f}x one's {one:.0f} runs/s, on {os.cpu_count()} cores in all"
        report(f"two workers, steps {name}", figure)


def cpu_seconds(server):
    """Of the server and all its processes, those that have ended included."""
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    ticks = 0
    for pid in (server.pid, *children):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def ceiling(server, size):
    """The client starts runs one at a time and a worker drains them, both in this process."""

    def counters(database):
        ((rows, wal),) = server.execute(
            "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del), pg_current_wal_insert_lsn() - '0/0'"
            " FROM pg_stat_user_tables",
            database,
        )
        return int(rows or 0), int(wal), cpu_seconds(server)

    def all_counted(database):
        others = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'agentsam'"
        until(lambda: not server.execute(others))  # a connection reports its rows as it ends
        time.sleep(0.2)
        return counters(database)

    trips, commits = [], []
    receive = PipelinedSession.receive
    with new_database(server) as database, scratch() as folder:
        app = fleet_subject.open_app(folder)
        app.runs()
        app.close()
        before = all_counted(database)
        PipelinedSession.receive = lambda session: trips.append(1) or receive(session)
        app._database.observers += (commits.append,)
        for number in range(size.backlog):
            app.start("busy_steps", number, 0)
        app.work(until_idle=True)
        app.close()
        PipelinedSession.receive = receive
        spent = [b - a for a, b in zip(before, all_counted(database), strict=True)]
        server.execute("VACUUM", database)
        idle, before = Claimant("idle", 15_000, ("busy_steps",)), cpu_seconds(server)
        for _ in range(size.backlog):
            app._database.write(claims.tick, idle, 64)
        look = (cpu_seconds(server) - before) / size.backlog
        app.close()
    rows, wal, cpu, trips, commits = (
        total / size.backlog / TRANSITIONS for total in (*spent, len(trips), len(commits))
    )
    report("a transition writes", f"{rows:.1f} rows and {wal:,.0f} bytes of WAL")
    report("  and takes", f"{commits:.2f} commits and {trips:.1f} round trips")
    report("  server CPU", f"{cpu * 1000:.2f} ms")
    figure = f"{1 / cpu:,.0f} transitions/s, writing {wal / cpu / 1e6:.1f} MB/s of WAL"
    report("  so one server core tops out at", figure)
    report(
        "an idle worker's look", f"{look * 1000:.2f} ms of server CPU, each time that it is woken"
    )


PARTS = {part.__name__: part for part in (throughput, scaling, ceiling)}
FULL = argparse.Namespace(rounds=3, runs=1000, backlog=3000)
QUICK = argparse.Namespace(rounds=1, runs=200, backlog=300)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with Postgres(durable=True) as postgres:
        for name in options.parts or PARTS:
            PARTS[name](postgres, QUICK if options.quick else FULL)
