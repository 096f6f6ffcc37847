"""Mocha. `hooks/mocha.cjs` does the work."""

from functools import partial

from agentsam.ecosystems.model import Runner
from agentsam.ecosystems.runners.preload import preloaded
from agentsam.ecosystems.runners.shared import read_lines

MOCHA = Runner(
    name="mocha",
    programs=("mocha",),
    hook=partial(preloaded, "mocha"),
    read=read_lines,
)
