"""The engine beside DBOS and LangGraph, all on SQLite in WAL mode with synchronous=FULL.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/engine.py [--quick] [throughput batch children wake waiting takeover startup]

This process submits and another one works. Steps are plain functions that do next to nothing.
Subjects take turns within each round, and a figure is the median of the rounds. Linux only.
"""

import argparse
import contextlib
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import apsw
import engine_subject as ours

os.environ.pop("AGENTSAM_DATABASE_URL", None)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="engine-benchmark-") as name:
        Path(name, "agentsam.toml").touch()
        yield Path(name)


@contextlib.contextmanager
def worker(subject, folder):
    """A worker that has finished one run, and a client of its store."""
    process = subprocess.Popen([sys.executable, subject.__file__, folder])
    try:
        with contextlib.closing(subject.Client(folder)) as client:
            assert client.result(client.start("three_steps", 0)) == 3
            yield client, process
    finally:
        process.kill()
        process.wait()


def until(condition):
    while not condition():
        time.sleep(0.05)


def rate(client, began, run_ids):
    """The end is read from the store afterwards, so that watching costs the worker nothing."""
    for run_id in reversed(run_ids):
        until(lambda run_id=run_id: client.ended_at(run_id))
    assert [client.result(run_id) for run_id in run_ids] == [n + 3 for n in range(len(run_ids))]
    return len(run_ids) / (max(map(client.ended_at, run_ids)) - began)


def one_at_a_time(client, count):
    began = time.time()
    return rate(client, began, [client.start("three_steps", n) for n in range(count)])


def fresh_rate(subject, count):
    with scratch() as folder, worker(subject, folder) as (client, _):
        return one_at_a_time(client, count)


def medians(size, *measures):
    rounds = [[measure() for measure in measures] for _ in range(size.rounds)]
    return [median(column) for column in zip(*rounds, strict=True)]


def report(name, figure, target=None, met=None):
    verdict = f"  [target {target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"{name:<34}{figure}{verdict}", flush=True)


def throughput(size):
    import peers_dbos
    import peers_langgraph

    def langgraph():
        with scratch() as folder:
            return peers_langgraph.runs_per_second(folder, size.runs)

    mine, dbos, graph = medians(
        size,
        lambda: fresh_rate(ours, size.runs),
        lambda: fresh_rate(peers_dbos, size.runs),
        langgraph,
    )
    report(f"{size.runs:,} runs, one at a time", f"{mine:.0f} runs/s")
    for name, theirs in (("DBOS", dbos), ("LangGraph", graph)):
        figure = f"{mine / theirs:.1f}x its {theirs:.0f} runs/s"
        report(f"  against {name}", figure, "10x", mine >= 10 * theirs)


def floor(count, runs_per_commit):
    """Six transitions a run, each one update and one journal row, with no engine around them."""
    with scratch() as folder, contextlib.closing(apsw.Connection(f"{folder}/floor.db")) as db:
        db.pragma("journal_mode", "WAL")
        db.pragma("synchronous", "FULL")
        db.execute("CREATE TABLE runs (id INTEGER PRIMARY KEY, state INTEGER)")
        db.execute("CREATE TABLE events (id, seq, PRIMARY KEY (id, seq)) WITHOUT ROWID")
        began = time.time()
        for first in range(0, count, runs_per_commit):
            for state in range(6):
                with db:
                    for run in range(first, min(count, first + runs_per_commit)):
                        db.execute("INSERT OR REPLACE INTO runs VALUES (?, ?)", (run, state))
                        db.execute("INSERT INTO events VALUES (?, ?)", (run, state))
        return count / (time.time() - began)


def batch(size):
    def batched():
        with scratch() as folder, worker(ours, folder) as (client, _):
            began = time.time()
            run_ids = client.app.start_many("three_steps", [[n] for n in range(size.runs)])
            return rate(client, began, run_ids)

    mine, grouped, single = medians(
        size, batched, lambda: floor(size.runs, 32), lambda: floor(size.runs, 1)
    )
    report(f"{size.runs:,} runs, in one batch", f"{mine:.0f} runs/s")
    figure = f"{mine / grouped:.2f}x its {grouped:.0f} runs/s"
    report("  bare SQL, 32 runs to a commit", figure, "0.3x", mine >= 0.3 * grouped)
    report("  bare SQL, a commit each", f"{mine / single:.2f}x its {single:.0f} runs/s")


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def children(size):
    """One run spawns a child and waits for it, again and again. The CPU time is the worker's."""

    def cost(count):
        with scratch() as folder, worker(ours, folder) as (client, process):
            began, before = time.time(), cpu_seconds(process)
            run_id = client.start("in_turn", count)
            until(lambda: client.ended_at(run_id))
            assert client.result(run_id) == count
            return client.ended_at(run_id) - began, cpu_seconds(process) - before

    def typical(count, rounds):
        return [median(column) for column in zip(*map(cost, [count] * rounds), strict=True)]

    smaller = typical(size.children, size.rounds)
    report(f"{size.children:,} children in turn", "{:.2f} s, {:.2f} s of CPU".format(*smaller))
    for count, rounds in ((size.children * 10, size.rounds), (size.children * 100, 1)):
        larger = typical(count, rounds)
        wall, cpu = (new / old for new, old in zip(larger, smaller, strict=True))
        figure = f"{larger[0]:.1f} s: {wall:.1f}x the time and {cpu:.1f}x the CPU of a tenth"
        report(f"{count:,} children in turn", figure, "12x", max(wall, cpu) <= 12)
        smaller = larger


def wake(size):
    """From before the call that sends the event to the workflow's next line."""
    import peers_dbos

    def p50(subject):
        delays = []
        with scratch() as folder, worker(subject, folder) as (client, _):
            for _ in range(size.wakes):
                run_id = client.start("waiter")
                time.sleep(random.uniform(0.1, 0.12))  # out of step with any poll
                sent = time.time()
                client.wake(run_id)
                time.sleep(0.05)
                delays.append((client.result(run_id) - sent) * 1000)
        return median(delays)

    mine, dbos = medians(size, lambda: p50(ours), lambda: p50(peers_dbos))
    figure = f"{mine:.1f} ms, {mine / dbos:.2f}x DBOS's {dbos:.1f} ms"
    report("wake from another process, p50", figure, "under 0.25x", mine < dbos / 4)


def footprint(process, seconds):
    """Megabytes, threads and percent of a core, of a worker with nothing to do."""
    time.sleep(11)  # the threads of finished steps linger for ten seconds
    before = cpu_seconds(process)
    time.sleep(seconds)
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
    busy = (cpu_seconds(process) - before) / seconds
    return int(status["VmRSS"]) / 1024, int(status["Threads"]), busy


def waiting(size):
    """The worker that is measured is the one that brought every run to its wait."""
    with (
        scratch() as crowded,
        worker(ours, crowded) as (client, process),
    ):
        memory, threads, _ = footprint(process, 1)
        for _ in range(size.waiting // 1000):
            last = client.app.start_many("waiter", [[]] * 1000)[-1]
            until(lambda last=last: client.app.get(last).status == "waiting_external")
        memory_after, threads_after, cpu = footprint(process, size.idle_seconds)
        with scratch() as empty, worker(ours, empty) as (other, _):
            among, alone = medians(
                size,
                lambda: one_at_a_time(client, size.runs),
                lambda: one_at_a_time(other, size.runs),
            )
    added, more = memory_after - memory, threads_after - threads
    report(f"{size.waiting:,} waiting runs, memory", f"{added:+.1f} MB", "under 10", added < 10)
    report("  threads", f"{more:+d}", "none", more <= 0)
    report("  idle CPU", f"{cpu:.2%}", "under 1%", cpu < 0.01)
    figure = f"{among / alone:.2f}x an empty store's {alone:.0f} runs/s"
    report("  throughput among them", figure, "0.8x", among >= 0.8 * alone)


def takeover(size):
    def seconds():
        with scratch() as folder, worker(ours, folder) as (client, first):
            marker = folder / "marker"
            run_id = client.start("victim", str(marker))
            until(marker.exists)
            with worker(ours, folder):
                time.sleep(random.uniform(1, 2))
                first.kill()
                killed = time.time()
                return client.result(run_id) - killed

    worst = max(seconds() for _ in range(size.rounds))
    figure = f"{worst:.2f} s at worst, with a lease of {ours.LEASE_SECONDS} s"
    report("takeover after SIGKILL", figure, "lease + 1 s", worst <= ours.LEASE_SECONDS + 1)


def startup(size):
    with scratch() as folder, worker(ours, folder) as (client, _):
        run_id = client.app.runs()[0].id

        def seconds(*arguments):
            began = time.time()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )
            return time.time() - began

        mine, dbos = medians(
            size,
            lambda: min(seconds("-m", "agentsam", "run", "get", run_id) for _ in range(3)),
            lambda: min(seconds("-c", "import dbos") for _ in range(3)),
        )
    figure = f"{mine:.2f} s, {mine / dbos:.2f}x the {dbos:.2f} s of import dbos"
    report("agentsam run get", figure, "under 1x", mine < dbos)


PARTS = {
    part.__name__: part for part in (throughput, batch, children, wake, waiting, takeover, startup)
}
FULL = argparse.Namespace(
    rounds=3, runs=1000, children=100, wakes=30, waiting=100_000, idle_seconds=10
)
QUICK = argparse.Namespace(rounds=1, runs=200, children=5, wakes=10, waiting=3000, idle_seconds=2)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or PARTS:
        PARTS[name](QUICK if options.quick else FULL)
