"""One gate, held to one result. Every run and every reading of files is a step of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, Self

from agentsam.contracts.values import milliseconds
from agentsam.exam.gates import Gate, Observed, Trial, observe, observe_in, step_seconds
from agentsam.exam.harness import Narrowing
from agentsam.system.project import Project

Step = Callable[..., Awaitable[Any]]
"""`Run.step`, or anything that is called like it."""
_PATIENCE = 5
_LEAST_SECONDS = 20


class Sitting:
    def __init__(
        self, step: Step, name: str, project: Project, gate: Gate, before: Observed, output: str
    ) -> None:
        self.step, self.name, self.gate = step, name, gate
        self.before = before
        """The gate's run on the starting tree."""
        self._project, self._output = project, output
        self._workspace = gate.workspace(project)
        self._known = list(before.report.tests or ())
        self._slowest_ms = before.duration_ms

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._workspace.__aexit__()

    @property
    def start_tree(self) -> str:
        return self.gate.site.start.tree

    async def first(self, tree: str) -> Observed:
        """The run that gives the verdict. The short runs follow it in its workspace."""
        trial = Trial(tree, self._output, artifact=self.name)
        seen = await self._run("", "", trial, is_fresh=False)
        self._known = list(seen.report.tests or self._known)
        self._slowest_ms = max(self._slowest_ms, seen.duration_ms)
        return seen

    async def whole(self, part: str, why: str, tree: str, *, tests_only: bool = False) -> Observed:
        """On a clean checkout."""
        narrowing = Narrowing() if tests_only else None
        trial = Trial(tree, self._output, narrowing, artifact=f"{self.name}{part}")
        return await self._run(part, why, trial, is_fresh=True)

    async def only(
        self, part: str, why: str, tree: str | Callable[[], str], tests: Sequence[str] | None
    ) -> Observed:
        """The chosen tests, or all. A tree that is a function is made inside the step."""
        limit = milliseconds(self.gate.command.timeout) / 1000
        seconds = min(limit, _LEAST_SECONDS + _PATIENCE * self._slowest_ms / 1000)
        trial = Trial("", self._output, Narrowing(tests, self._known), seconds)
        return await self._run(part, why, trial, is_fresh=False, tree=tree)

    async def _run(
        self,
        part: str,
        why: str,
        trial: Trial,
        *,
        is_fresh: bool,
        tree: str | Callable[[], str] | None = None,
    ) -> Observed:
        async def run() -> Observed:
            made = await asyncio.to_thread(tree) if callable(tree) else tree or trial.tree
            if is_fresh or self.gate.hidden_files:
                return await observe(self._project, self.gate, replace(trial, tree=made))
            return await observe_in(
                self._workspace, self._project, self.gate, replace(trial, tree=made)
            )

        command = self.gate.command
        label = f"Check: {'a hidden gate' if command.hidden else command.shown}"
        seen: Observed = await self.step(
            f"{self.name}{part}",
            run,
            label=f"{label} ({why})" if why else label,
            timeout=step_seconds(command),
        )
        return seen
