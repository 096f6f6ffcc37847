"""Plays many seeds on SQLite: python -m tests.engine.simulation FIRST COUNT

Point TMPDIR at a file system in memory, since syncing to disk takes most of the time otherwise.
"""

import sys
import tempfile
import traceback
from collections import Counter

from tests.engine.simulation.world import World

first, count = map(int, sys.argv[1:])
totals, failed = Counter(), []
for seed in range(first, first + count):
    with tempfile.TemporaryDirectory() as folder:
        try:
            totals += World(seed, f"sqlite:///{folder}/runs.db", folder).play()
        except Exception:
            failed.append(seed)
            print(f"Seed {seed}: {traceback.format_exc(limit=-3)}", flush=True)
print(", ".join(f"{name} {number:,}" for name, number in sorted(totals.items())))
print(f"{count:,} seeds, {totals.total():,} journal entries, failed: {failed or 'none'}")
sys.exit(bool(failed))
