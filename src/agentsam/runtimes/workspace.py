"""A private copy of a tree, and commands that run in it."""

import asyncio
import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.runtimes.checkout import Checkout
from agentsam.runtimes.local import Local
from agentsam.runtimes.objects import EMPTY_TREE
from agentsam.runtimes.paths import checked, files_among, remove
from agentsam.runtimes.runtime import Call, Launch, Runtime
from agentsam.runtimes.sandbox import Sandbox
from agentsam.runtimes.site import Site
from agentsam.runtimes.snapshots import Snapshots
from agentsam.runtimes.survey import is_dependencies
from agentsam.system.process import CommandResult, run_command, shell, supervised
from agentsam.system.project import Project
from agentsam.system.redaction import redact

T = TypeVar("T")
MAX_COLLECTED_BYTES = 64 * 1024 * 1024
SETUP_SECONDS = 1800
_RUNTIMES: dict[str, type[Runtime]] = {"local": Local, "sandbox": Sandbox}
_MANIFEST = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|(requirements|constraints).*\.(txt|in)|Pipfile"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|Cargo\.toml|go\.(mod|sum)|Gemfile|composer\.json"
    r"|pom\.xml|build\.gradle(\.kts)?|environment\.ya?ml|[^/]+\.lockb?)"
)
# Bytecode is checked by size and whole seconds, so it can hide a quick edit.
_ALWAYS = {"PYTHONDONTWRITEBYTECODE": "1"}


@dataclass(frozen=True)
class Ran(CommandResult):
    collected: dict[str, bytes] = field(default_factory=dict)


class Workspace:
    """Creates nothing until it is used, and starts out as the run's first tree."""

    def __init__(self, project: Project, site: Site) -> None:
        self._project = project
        self._site = site
        # One thread, so that work which a cancelled caller left ends before the clean-up starts.
        self._thread = ThreadPoolExecutor(1, "agentsam-workspace")
        self._is_used = False
        self._is_filled = False
        self._setting_up = asyncio.Lock()
        self._set_up_for: dict[str, str] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        closed = self._thread.submit(self._close) if self._is_used else None
        self._thread.shutdown(wait=False)
        if closed:
            await asyncio.shield(asyncio.wrap_future(closed))

    @property
    def path(self) -> Path:
        """The folder on this machine that holds the files, whatever the runtime."""
        if not self._is_filled:
            self._is_used = True
            self._thread.submit(self._filled).result()
        return self._checkout.path

    async def restore(self, tree: str) -> None:
        await self._in_turn(self._restore, tree)

    async def snapshot(self) -> str:
        return await self._in_turn(lambda: self._filled().snapshot())

    async def left_behind(self) -> list[str]:
        """The first of the ignored files that were made here, and so are in no snapshot."""
        return await self._in_turn(lambda: self._filled().left_behind())

    def resolve(self, relative: str) -> Path:
        """The real place of a path, which must be inside the workspace and outside .git."""
        if "\0" in relative:
            raise invalid(f"{relative!r} is not a path.")
        top, root = self.path, self._project.root
        # Commands may see the checkout at the repository's path, and print names under it.
        given = Path(relative)
        place = top / (given.relative_to(root) if given.is_relative_to(root) else given)
        real = Path(os.path.realpath(place))
        if not real.is_relative_to(top) or ".git" in map(str.lower, real.relative_to(top).parts):
            raise invalid(f"{relative!r} is outside the workspace.")
        return real

    async def run(
        self,
        command: str,
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] = {},
        files: Mapping[str, bytes] = {},
        collect: Sequence[str] = (),
        timeout: float | None = None,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Ran:
        """Run a shell command at the top of the checkout. If `setup` fails, that is the result.

        The call has a folder of its own, which `{exchange}` stands for in the values of `env`.
        `files` are put there, and those named in `collect` are read back if they exist.
        """
        if failed := await self._prepare():
            return failed
        async with self._call(shell(command), env, files, self._site.network) as (call, launch):
            result = await run_command(
                launch[0],
                cwd=self.path,
                env=launch[1],
                stdin=stdin,
                timeout=timeout,
                on_output=on_output,
            )
            await self._in_turn(self._runtime.finish, call)
            return self._ran(result, await self._in_turn(_collect, call.exchange, collect))

    @contextlib.asynccontextmanager
    async def process(
        self, argv: Sequence[str], *, env: Mapping[str, str] = {}
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """A process to talk to. The caller reads its standard error too, or it may block."""
        if failed := await self._prepare():
            raise AgentsamError("execution_failed", failed.output)
        async with self._call(argv, env, {}, self._site.network) as (call, launch):
            async with supervised(
                launch[0], cwd=self.path, env=launch[1], stderr=asyncio.subprocess.PIPE
            ) as process:
                yield process
            await self._in_turn(self._runtime.finish, call)

    def detached_argv(self, command: str) -> Launch:
        """A process that runs the command on the last tree restored or taken, and outlives us.

        It has a workspace of its own, so what the command writes is not kept. The environment
        holds the values of named secrets: pass it on, and never record it.
        """
        tree = self._checkout.tree if self._is_filled else self._site.start.tree
        order = json.dumps({"site": asdict(self._site), "tree": tree, "command": command})
        snapshots = Snapshots(self._project, self._site.keep)
        holder = snapshots.with_files(EMPTY_TREE, {"order": order.encode()})
        argv = [sys.executable, "-P", "-m", "agentsam.runtimes.detached"]
        return [*argv, str(self._project.root), holder], dict(os.environ)

    @cached_property
    def _checkout(self) -> Checkout:
        return Checkout(self._project, self._site.keep, self._site.start)

    @cached_property
    def _runtime(self) -> Runtime:
        return _RUNTIMES[self._site.runtime](self._project, self._site, self._filled())

    async def _in_turn(self, work: Callable[..., T], *arguments: Any) -> T:
        self._is_used = True
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    def _restore(self, tree: str) -> None:
        self._checkout.restore(tree)
        self._is_filled = True

    def _filled(self) -> Checkout:
        if not self._is_filled:
            self._restore(self._site.start.tree)
        return self._checkout

    def _close(self) -> None:
        with contextlib.ExitStack() as stack:
            if "_checkout" in vars(self):
                stack.callback(self._checkout.discard)
            if "_runtime" in vars(self):
                self._runtime.close()

    @contextlib.asynccontextmanager
    async def _call(
        self, argv: Sequence[str], env: Mapping[str, str], files: Mapping[str, bytes], network: bool
    ) -> AsyncIterator[tuple[Call, Launch]]:
        exchange = Path(tempfile.mkdtemp(prefix="exchange-", dir=self._checkout.folder))
        try:
            for name, content in files.items():
                (exchange / checked(name)).parent.mkdir(parents=True, exist_ok=True)
                (exchange / name).write_bytes(content)
            call = Call(argv, {**_ALWAYS, **self._site.named_secrets(), **env}, exchange, network)
            yield call, await self._in_turn(self._runtime.launch, call)
        finally:
            remove(exchange)

    def _ran(self, result: CommandResult, collected: dict[str, bytes], preface: str = "") -> Ran:
        output = preface + redact(result.output, self._site.secrets)
        return replace(Ran(**asdict(result)), output=output, collected=collected)

    async def _prepare(self) -> Ran | None:
        """Make the environment ready. Returns the result of a `setup` that failed."""
        async with self._setting_up:
            manifests = await self._in_turn(self._furnish)
            if manifests is None or not self._site.setup:
                return None
            tree = self._checkout.tree
            try:
                async with self._call(shell(self._site.setup), {}, {}, True) as (call, launch):
                    result = await run_command(
                        launch[0], cwd=self.path, env=launch[1], timeout=SETUP_SECONDS
                    )
                    await self._in_turn(self._runtime.finish, call)
            finally:
                await self._in_turn(self._adopt_environment, tree)
            if result.exit_code != 0:
                return self._ran(result, {}, f"The setup command failed: {self._site.setup}\n")
            self._set_up_for = manifests
            return None

    def _furnish(self) -> dict[str, str] | None:
        """Returns the manifests that `setup` must now be run for, if it must."""
        checkout, start = self._filled(), self._site.start
        checkout.ensure_repository()
        due = None
        if self._site.setup:
            is_installed = self._runtime.has_environment and any(
                is_dependencies(self._project.root / path) for path in start.ignored
            )
            if self._set_up_for is None and is_installed:
                self._set_up_for = self._manifests(start.tree)
            if (manifests := self._manifests(checkout.snapshot())) != self._set_up_for:
                due = manifests
        self._runtime.furnish(private=due is not None)
        return due

    def _manifests(self, tree: str) -> dict[str, str]:
        entries = self._checkout.objects.entries(tree)
        return {path: entry.id for path, entry in entries.items() if _MANIFEST.fullmatch(path)}

    def _adopt_environment(self, tree: str) -> None:
        """What `setup` added is environment. What it changed is undone: the tree is under test."""
        self._checkout.adopt_untracked()
        self._checkout.restore(tree)
        self._checkout.ensure_repository()


def _collect(exchange: Path, names: Sequence[str]) -> dict[str, bytes]:
    """A link could lead to a file that the command itself may not read."""
    found = {name: exchange / name for name in files_among(exchange, map(checked, names))}
    return {
        name: file.read_bytes()
        for name, file in found.items()
        if not file.is_symlink() and file.stat().st_size <= MAX_COLLECTED_BYTES
    }
