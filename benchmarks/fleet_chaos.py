"""Three workers and 5,000 runs, while workers are killed and paused and PostgreSQL crashes.

    python benchmarks/fleet_chaos.py [--runs N] [--seed N]

Each worker has a folder of its own. It exits 1 unless every run ends once, with the right result
and no gap in its journal.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import fleet_subject

from agentsam.contracts.states import TERMINAL
from tests.support.postgres import Postgres

LEASE_SECONDS = 3
FAULTS = ("kill", "pause", "kill", "restart", "pause")


class Fleet:
    def __init__(self, top):
        self.folders = [Path(top, f"worker-{number}") for number in range(3)]
        self.workers = [self._start(folder) for folder in self.folders]

    def _start(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / "agentsam.toml").touch()
        command = [sys.executable, fleet_subject.__file__, folder, str(LEASE_SECONDS)]
        with open(folder / "log", "w") as log:
            return subprocess.Popen(command, stderr=log)

    def kill(self, number):
        self.workers[number].kill()
        self.workers[number].wait()
        self.workers[number] = self._start(self.folders[number])

    def pause(self, number, seconds):
        self.workers[number].send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.workers[number].send_signal(signal.SIGCONT)

    def check_alive(self):
        """Only one that started while the server was down may exit. It is started again."""
        for number, folder in enumerate(self.folders):
            if self.workers[number].poll() is not None:
                log = (folder / "log").read_text()
                assert "in connect" in log, f"A worker exited:\n{log}"
                self.kill(number)

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()


def submit(app, runs):
    """Through the faults, and with no dedupe key, so that a repeated commit would show."""
    run_ids = []
    for number in range(runs):
        run_ids.append(app.start("mixed", number))
        time.sleep(0.01)
        if number >= 200 and number % 4 == 3:
            app.signal(run_ids[number - 200], "go", number - 200)
    for number in range(max(0, runs - 200), runs):
        if number % 4 == 3:
            app.signal(run_ids[number], "go", number)
    return run_ids


def disturb(server, fleet, is_over, seed):
    chance, faults = random.Random(seed), Counter()
    while not is_over():
        time.sleep(chance.uniform(1, 3))
        fleet.check_alive()
        fault = FAULTS[faults.total() % len(FAULTS)]
        faults[fault] += 1
        if fault == "kill":
            fleet.kill(chance.randrange(3))
        elif fault == "pause":  # past its lease, and sometimes past its hold on a transaction
            fleet.pause(chance.randrange(3), chance.uniform(LEASE_SECONDS + 0.5, 7))
        else:
            server.stop()
            time.sleep(chance.uniform(0, 2))
            server.start()
    return faults


def audit(query, run_ids, folders):
    """Whether each promise was kept, and counts of what the faults caused."""
    outputs = dict(query("SELECT id, output FROM runs WHERE parent_id IS NULL"))
    journals, ends, recordings = defaultdict(list), defaultdict(list), defaultdict(list)
    seen = Counter()
    for run_id, seq, kind, status, step, at in query(
        "SELECT run_id, seq, type, status, step, created_at FROM events ORDER BY run_id, seq"
    ):
        journals[run_id].append(seq)
        seen[kind] += 1
        if status in TERMINAL:
            ends[run_id].append((status, seq))
        if kind == "step.completed":
            recordings[run_id, step].append(at * 1_000_000)
    executions, keys = defaultdict(list), defaultdict(set)
    for folder in folders:
        for line in (folder / "executions").read_text().splitlines():
            run_id, step, key, began = line.split()
            executions[run_id, step].append(int(began))
            keys[run_id, step].add(key)
    results = query("SELECT run_id, name, value FROM steps WHERE kind = 'step'")
    shapes = Counter(number % 4 for number in range(len(run_ids)))
    kept = {
        "each start made one run, with the right result": outputs
        == {run_id: str(number + 2) for number, run_id in enumerate(run_ids)},
        "each spawn made one child": len(journals) == len(run_ids) + 2 * shapes[2],
        "each event was stored once": seen["event.received"] == shapes[3],
        "every run ended once, with its last entry": all(
            ends[run_id] == [("completed", seqs[-1])] for run_id, seqs in journals.items()
        ),
        "no journal has a gap": all(seqs == list(range(len(seqs))) for seqs in journals.values()),
        "each step was recorded once, with what one execution returned": len(results)
        == len(executions)
        and all(
            len(recordings[run_id, step]) == 1 and json.loads(value)[1] in executions[run_id, step]
            for run_id, step, value in results
        ),
        "a step kept its idempotency key": all(len(used) == 1 for used in keys.values()),
    }
    counts = {
        "runs, with children": len(journals),
        "journal entries": seen.total(),
        "leases lost": seen["timeout.lease_timeout"],
        "steps": len(executions),
        "  executions beyond the first": sum(len(began) - 1 for began in executions.values()),
        "  of those, begun by a stale worker after the recording": sum(
            began > min(recordings[step], default=began)
            for step, times in executions.items()
            for began in times
        ),
    }
    return kept, counts


def main(runs, seed):
    with Postgres(durable=True) as server, tempfile.TemporaryDirectory() as top:
        os.environ["AGENTSAM_DATABASE_URL"] = server.new_database()

        def query(sql):
            return server.execute(sql, "test_0?options=-csearch_path%3Dagentsam")

        def is_over():
            unfinished = "SELECT 1 FROM runs WHERE completed_at IS NULL LIMIT 1"
            assert time.monotonic() - began < 120 + runs / 5, "The runs did not all end."
            return submitted.done() and (submitted.exception() or not query(unfinished))

        began, app = time.monotonic(), fleet_subject.open_app(top)
        with closing(Fleet(top)) as fleet, closing(app), ThreadPoolExecutor() as pool:
            submitted = pool.submit(submit, app, runs)
            faults = disturb(server, fleet, is_over, seed)
        kept, counts = audit(query, submitted.result(), fleet.folders)
        counts["deadlocks"] = (server.folder / "log").read_text().count("deadlock detected")
    print(f"Seed {seed}, {time.monotonic() - began:.0f} s; faults: {dict(faults)}")
    for name, count in counts.items():
        print(f"{count:>8,}  {name}")
    for promise, is_kept in kept.items():
        print(f"{'yes' if is_kept else 'NO':>8}  {promise}")
    return all(kept.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    sys.exit(not main(**vars(parser.parse_args())))
