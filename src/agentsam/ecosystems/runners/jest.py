"""Jest. `hooks/jest.cjs` does the work."""

from functools import partial

from agentsam.ecosystems.model import Runner
from agentsam.ecosystems.runners.preload import preloaded
from agentsam.ecosystems.runners.shared import read_lines

JEST = Runner(
    name="jest",
    programs=("jest",),
    hook=partial(preloaded, "jest"),
    read=read_lines,
    settings=("babel.config.*", ".babelrc*"),
    noise=r"Test results written to: .*",
)
