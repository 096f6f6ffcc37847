"""One gate, held to one result. Every run and every reading of files is a step of its own.

The steps come one after another. But a step may say which run is likely to follow it, and where the
machine has room that run starts at once in a second workspace. If its step comes, it takes the
result. If not, nothing of it is kept. So the verdict and the record are the same on every machine.

Tests leave files behind, and so may fail in one workspace and pass in the other. Short runs, which
are compared with each other, therefore keep to the first until `control` has passed in both.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from agentsam.contracts.values import milliseconds
from agentsam.engine.step_context import CURRENT
from agentsam.exam.gates import Gate, Observed, Trial, observe, observe_in, site_for, step_seconds
from agentsam.exam.harness import Narrowing
from agentsam.runtimes.workspace import Workspace
from agentsam.system import headroom
from agentsam.system.project import Project

Step = Callable[..., Awaitable[Any]]
"""`Run.step`, or anything that is called like it."""
_PATIENCE = 5
_LEAST_SECONDS = 20


@dataclass(frozen=True)
class Whole:
    """A run of all the gate, on a clean checkout."""

    part: str
    why: str
    tree: str
    tests_only: bool = False


@dataclass(frozen=True)
class Short:
    """A run of the chosen tests, or of all, in a workspace whose builds are warm."""

    part: str
    why: str
    tree: str | Callable[[], str] = field(compare=False)
    """A function is called inside the step."""
    tests: Sequence[str] | None


@dataclass
class _Started:
    run: Whole | Short
    result: asyncio.Task[Observed]
    printed: list[str]


class Sitting:
    def __init__(
        self, step: Step, name: str, project: Project, gate: Gate, before: Observed, output: str
    ) -> None:
        self.step, self.name, self.gate = step, name, gate
        self.before = before
        """The gate's run on the starting tree."""
        self._project, self._output = project, output
        self._known = list(before.report.tests or ())
        self._slowest_ms = before.duration_ms
        self._limit_seconds = milliseconds(gate.command.timeout) / 1000
        self._workspaces: list[Workspace] = []
        self._warm: list[Workspace] = []
        """Those that short runs may use, and that nothing is using."""
        self._spare: Workspace | None = None
        """Warm too, but no control has passed in it."""
        self._ahead: _Started | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.rest()
        finally:
            await asyncio.gather(*(workspace.__aexit__() for workspace in self._workspaces))

    @property
    def start_tree(self) -> str:
        return self.gate.site.start.tree

    async def first(self, tree: str, then: Whole | None = None) -> Observed:
        """The run that gives the verdict. The short runs follow it in its workspace."""
        seen = await self.run(Whole("", "", tree), then)
        self._known = list(seen.report.tests or self._known)
        self._slowest_ms = max(self._slowest_ms, seen.duration_ms)
        return seen

    async def run(self, run: Whole | Short, then: Whole | Short | None = None) -> Observed:
        async def observed() -> Observed:
            if self._ahead and self._ahead.run == run:
                mine, self._ahead = self._ahead, None
            else:
                await self.rest()
                mine = self._start(run, is_kept=not run.part)
            # A cold build for one short run would cost more than waiting for a warm workspace.
            if then and self._has_room() and (isinstance(then, Whole) or self._warm):
                self._ahead = self._start(then, is_kept=True)
            try:
                return await mine.result
            finally:
                if isinstance(run, Whole) and mine.printed and (step := CURRENT.get()):
                    step.attach(f"{self.name}{run.part}", mine.printed[0])

        return await self._record(run, observed)

    async def control(self, run: Short) -> Observed:
        """Tests that should pass, so that their failures in other short runs mean something."""

        async def observed() -> Observed:
            await self.rest()
            spare, self._spare = self._spare, None
            has_room = self._has_room()
            mine = self._start(run, is_kept=False)
            if not (spare and has_room):
                return await mine.result
            twin = asyncio.create_task(self._observe(run, spare, []))
            self._ahead = _Started(run, twin, [])
            try:
                seen = await mine.result
                if _all_pass(run, seen) and _all_pass(run, await twin):
                    self._warm.insert(0, spare)
                return seen
            finally:
                await self.rest()

        return await self._record(run, observed)

    async def rest(self) -> None:
        """Ends what was started ahead, so that it takes nothing from another gate's runs."""
        if self._ahead:
            self._ahead.result.cancel()
            await asyncio.gather(self._ahead.result, return_exceptions=True)
            self._ahead = None

    async def _record(
        self, run: Whole | Short, observed: Callable[[], Awaitable[Observed]]
    ) -> Observed:
        name, command = f"{self.name}{run.part}", self.gate.command
        label = f"Check: {'a hidden gate' if command.hidden else command.shown}"
        label = f"{label} ({run.why})" if run.why else label
        seen: Observed = await self.step(name, observed, label=label, timeout=step_seconds(command))
        return seen

    def _has_room(self) -> bool:
        """Two runs must share no file or port, and have time to spare."""
        command = self.gate.command
        site = site_for(command, self.gate.site)
        is_apart = site.runtime == "sandbox" and not (site.network or command.host)
        has_time = _PATIENCE * self.before.duration_ms < 1000 * self._limit_seconds
        may_overlap = is_apart and has_time and self.before.left_room and not self.gate.hidden_files
        return may_overlap and headroom.remains(self.before.took_kilobytes)

    def _start(self, run: Whole | Short, *, is_kept: bool) -> _Started:
        workspace = None
        if not self.gate.hidden_files and (is_kept or isinstance(run, Short)):
            is_warm = isinstance(run, Short) and self._warm
            workspace = self._warm.pop() if is_warm else self._new_workspace()
        printed: list[str] = []

        async def observed() -> Observed:
            seen = await self._observe(run, workspace, printed)
            # Not after a cancellation, which may leave half a build.
            if workspace and isinstance(run, Whole) and run.part:
                self._spare = workspace
            elif workspace:
                self._warm.append(workspace)
            return seen

        return _Started(run, asyncio.create_task(observed()), printed)

    def _new_workspace(self) -> Workspace:
        self._workspaces.append(self.gate.workspace(self._project))
        return self._workspaces[-1]

    async def _observe(
        self, run: Whole | Short, workspace: Workspace | None, printed: list[str]
    ) -> Observed:
        tree = await asyncio.to_thread(run.tree) if callable(run.tree) else run.tree
        if isinstance(run, Whole):
            narrowing, seconds = Narrowing() if run.tests_only else None, None
        else:
            narrowing = Narrowing(run.tests, self._known)
            seconds = min(self._limit_seconds, _LEAST_SECONDS + _PATIENCE * self._slowest_ms / 1000)
        trial = Trial(tree, self._output, narrowing, seconds, printed.append)
        if not workspace:
            return await observe(self._project, self.gate, trial)
        return await observe_in(workspace, self._project, self.gate, trial)


def _all_pass(run: Short, seen: Observed) -> bool:
    return all(seen.result_of(test) == "passed" for test in run.tests or ())
