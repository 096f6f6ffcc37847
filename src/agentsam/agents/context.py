"""What an agent works with during one attempt, and what it hands back."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentsam.agents.spec import AgentSpec
from agentsam.contracts.prompt import Prompt
from agentsam.contracts.usage import Usage
from agentsam.engine.hooks.chain import HookVerdict, fire
from agentsam.engine.hooks.outputs import redact_json
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import Workspace
from agentsam.system.process import BoundedOutput
from agentsam.system.redaction import redact_code
from agentsam.trees.snapshots import Snapshots

_MAX_FILE_EVENTS = 100


@dataclass(frozen=True)
class Conversation:
    """One that an outside agent has stored, and can resume."""

    id: str
    used: Usage = field(default_factory=Usage)
    """So far, for an agent that reports only running totals."""


@dataclass(frozen=True)
class AgentResult:
    tree: str
    text: str
    """The final answer."""
    files_read: list[str] = field(default_factory=list)
    searches: int = 0
    failure: str | None = None
    """Why it stopped badly, in a way that a revision may mend."""
    left_behind: list[str] = field(default_factory=list)
    """Files that it made which git ignores, and so are no part of `tree`."""
    gave_up: str | None = None
    """Its reason, if it said that the task cannot be done."""
    conversation: Conversation | None = None


@dataclass
class AgentContext:
    """Changed only by workflow code, from recorded results, so that a replay rebuilds it."""

    run: Run
    scope: str
    spec: AgentSpec
    prompt: Prompt
    site: RuntimeSpec
    tree: str
    read_only: bool
    depth: int
    """How many agents stand above this one."""
    workspace: Workspace
    files_read: list[str] = field(default_factory=list)
    searches: int = 0
    left_behind: list[str] = field(default_factory=list)
    coworkers: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Those not joined yet, by name: each one's run, and the tree that it started from."""
    spent_models: set[int] = field(default_factory=set)
    """Those, by place among the fallbacks, that are out of quota and so not asked again."""
    connections: dict[str, Any] = field(default_factory=dict)
    """To MCP servers, by name. Steps open them."""
    conversation: Conversation | None = None
    _on_disk: str | None = None

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.run.project, self.site.keep)

    def result(
        self, text: str, failure: str | None = None, gave_up: str | None = None
    ) -> AgentResult:
        read, left = sorted(set(self.files_read)), sorted(set(self.left_behind))
        return AgentResult(
            self.tree, text, read, self.searches, failure, left, gave_up, self.conversation
        )

    async def hook(self, name: str, hook: str, **input: Any) -> HookVerdict:
        return await fire(self.run, self.spec.hooks, name, hook, input)

    @property
    def secret_names(self) -> list[str]:
        of_servers = [name for server in self.spec.mcp.values() for name in server.secrets]
        return [*self.site.secrets, *self.spec.secrets, *of_servers]

    def redact(self, value: Any) -> Any:
        return redact_json(value, self.secret_names)

    def redact_code(self, text: str) -> str:
        return redact_code(text, self.secret_names)

    # The rest is for use inside a step.

    async def files(self) -> Workspace:
        """The workspace, holding the recorded tree whatever a crash or a failed step left there."""
        if self._on_disk != self.tree:
            await self.workspace.restore(self.tree)
            self._on_disk = self.tree
        return self.workspace

    async def files_to_change(self) -> Workspace:
        """Call `keep` afterwards, or else the changes are dropped."""
        workspace = await self.files()
        self._on_disk = None
        return workspace

    async def keep(self) -> str:
        """The tree for the step to record."""
        if self.read_only:
            return self.tree
        tree = await self.workspace.snapshot()
        self._on_disk = tree
        return tree

    async def not_kept(self) -> list[str]:
        return [] if self.read_only else await self.workspace.left_behind()

    async def journal_changes(self, tree: str) -> None:
        if tree == self.tree:
            return
        changes = await asyncio.to_thread(self.snapshots.changes, self.tree, tree)
        for change in changes[:_MAX_FILE_EVENTS]:
            path = change.path.encode(errors="replace").decode()
            current_step().record("file.changed", path, {"change": change.status, "tree": tree})

    @contextlib.contextmanager
    def partial_output(self) -> Iterator[BoundedOutput]:
        """Keeps what was added as an artifact if the step is cut off."""
        output = BoundedOutput()
        try:
            yield output
        except BaseException:
            if text := output.text():
                current_step().attach(f"{current_step().name}/output", self.redact(text))
            raise
