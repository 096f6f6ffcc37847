"""Whether this machine could have done a piece of work twice at once, without slowing either."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

_SAMPLE_SECONDS = 0.5
_LEAST_IDLE_SHARE = 0.42  # a half, less what we use ourselves
_MOST_LOAD_PER_CORE = 1.5  # the last minute's, which our own overlapping runs raise to about 1
_PROC = Path("/proc")
_GROUP_LIMITS = (Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/memory.max"))


@dataclass
class Headroom:
    is_ample: bool = False
    took_kilobytes: int = 0


@contextlib.asynccontextmanager
async def measuring() -> AsyncIterator[Headroom]:
    """It watches the whole machine, so it also counts daemons and other people's work."""
    headroom = Headroom()
    if not _is_ours_to_use():
        yield headroom
        return
    (idle_before, all_before), free = _ticks(), [_free_kilobytes()]

    async def sample() -> None:
        while True:
            await asyncio.sleep(_SAMPLE_SECONDS)
            free.append(_free_kilobytes())

    sampling = asyncio.create_task(sample())
    try:
        yield headroom
    finally:
        sampling.cancel()
    idle, every = _ticks()
    has_cores = idle - idle_before > _LEAST_IDLE_SHARE * (every - all_before)
    headroom.took_kilobytes = free[0] - min(free)
    headroom.is_ample = has_cores and min(free) > 2 * headroom.took_kilobytes


def remains(took_kilobytes: int) -> bool:
    """What was measured may be days old, or of another host."""
    if not _is_ours_to_use():
        return False
    load = float((_PROC / "loadavg").read_text().split()[0])
    is_calm = load < _MOST_LOAD_PER_CORE * (os.cpu_count() or 1)
    return is_calm and _free_kilobytes() > 3 * took_kilobytes


def _is_ours_to_use() -> bool:
    """Under a container's limits, /proc describes the host and not our share of it."""
    if not ((_PROC / "stat").exists() and hasattr(os, "sched_getaffinity")):
        return False
    is_limited = any(f.exists() and not f.read_text().startswith("max") for f in _GROUP_LIMITS)
    return not is_limited and 1 < len(os.sched_getaffinity(0)) == os.cpu_count()


def _ticks() -> tuple[int, int]:
    """Those in which the cores were idle, and all."""
    ticks = [int(word) for word in (_PROC / "stat").read_text().split()[1:8]]
    return ticks[3], sum(ticks)


def _free_kilobytes() -> int:
    return sum(map(int, re.findall(r"MemAvailable: *(\d+)", (_PROC / "meminfo").read_text())))
