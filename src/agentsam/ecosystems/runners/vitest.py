"""Vitest. `hooks/vitest.cjs` does the work."""

from functools import partial

from agentsam.ecosystems.model import Runner
from agentsam.ecosystems.runners.preload import preloaded
from agentsam.ecosystems.runners.shared import read_lines

VITEST = Runner(
    name="vitest",
    programs=("vitest",),
    hook=partial(preloaded, "vitest"),
    read=read_lines,
    settings=("vite.config.*",),
    noise=r"JSON report written to .*",
)
