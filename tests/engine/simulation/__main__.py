"""Plays many seeds on SQLite in memory: python -m tests.engine.simulation FIRST COUNT"""

import gc
import sys
import tempfile
import time
import traceback
from collections import Counter

from tests.engine.simulation.world import play_in_memory

first, count = map(int, sys.argv[1:])
gc.freeze()
gc.set_threshold(100_000)
totals, failed = Counter(), []
with tempfile.TemporaryDirectory() as folder:
    for played, seed in enumerate(range(first, first + count), 1):
        try:
            totals += play_in_memory(seed, folder)
        except Exception:
            failed.append(seed)
            print(f"Seed {seed}: {traceback.format_exc(limit=-3)}", flush=True)
        if played % 500 == 0:
            passed, cpu = played - len(failed), time.process_time()
            print(f"{passed:,} passed and {len(failed)} failed, in {cpu:.0f} s of CPU", flush=True)
print(", ".join(f"{name} {number:,}" for name, number in sorted(totals.items())))
print(f"{count:,} seeds, {totals.total():,} journal entries, failed: {failed or 'none'}")
sys.exit(bool(failed))
