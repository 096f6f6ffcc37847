"""A private copy of a tree, and commands that run in it.

A command should find what it would find in the user's checkout with the change applied, and have no
way to alter the original. Three parts see to that.

- The `Checkout` holds the tree's files in a temporary folder on this machine, whatever the runtime.
  Its index lies outside that folder, so nothing that a command does can hide a file from a
  snapshot. The `.git` that commands see is for them alone, and is made anew after a restore.
- The `Runtime` furnishes the checkout with what git ignores (environments, generated files,
  caches, projects beside the repository), by copy, read-only mount or overlay, and turns a `Call`
  into the arguments of a process on this machine.
- The `Workspace` orders the two. Each step waits until something needs it: fill the checkout, open
  the runtime, furnish, make the repository, run `setup` if a manifest has changed, launch.

What a command leaves outside the tree, in ignored folders, home and caches, lasts until the
workspace closes and reaches no other workspace. So builds stay warm from one restore to the next,
and a gate, which has a workspace of its own, sees nothing of an agent's but its tree. A restore
writes only the files that differ, which makes just those look new to a build tool.

All blocking work goes through one thread, in order. The event loop never waits for git, a runtime
needs no locks, and the clean-up comes after whatever a cancelled caller left running.
"""

import asyncio
import contextlib
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.ecosystems.table import is_dependency_list
from agentsam.runtimes.backends.backend import Call, Launch, Runtime
from agentsam.runtimes.environments import bytecode, neighbours, own_code
from agentsam.runtimes.exposed import exposed_secrets
from agentsam.runtimes.secrets import Redactor
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.system.process import BoundedOutput, CommandResult, run_command, shell, supervised
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.checkout import Checkout
from agentsam.trees.objects import EMPTY_TREE
from agentsam.trees.paths import remove
from agentsam.trees.snapshots import Snapshots
from agentsam.trees.survey import is_dependencies

T = TypeVar("T")
SETUP_SECONDS = 1800
_PARTING_SECONDS = 2


@dataclass(frozen=True)
class Ran(CommandResult):
    collected: dict[str, bytes] = field(default_factory=dict)


class Workspace:
    """Creates nothing until it is used, and starts out as the run's first tree."""

    def __init__(self, project: Project, spec: RuntimeSpec, *, is_edited: bool = True) -> None:
        """One that is not `is_edited` gets a restore before each command."""
        self._project = project
        self._spec = spec
        # Only in the sandbox is all bytecode written where a restore can find it.
        keeps_bytecode = spec.runtime == "sandbox" and not is_edited
        self._variables = {} if keeps_bytecode else {"PYTHONDONTWRITEBYTECODE": "1"}
        self._ready_ns: int | None = None
        """When the first command after the last `setup` began."""
        # One thread, so that work which a cancelled caller left ends before the clean-up starts.
        self._thread = ThreadPoolExecutor(1, "agentsam-workspace")
        self._runtime: Runtime | None = None
        self._is_used = False
        self._is_filled = False
        self._setting_up = asyncio.Lock()
        self._set_up_for: dict[str, str] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # Through the loop, which counts it as work in progress and so does not suspend the run.
        loop = asyncio.get_running_loop()
        closed = loop.run_in_executor(self._thread, self._close) if self._is_used else None
        self._thread.shutdown(wait=False)
        if closed:
            await asyncio.shield(closed)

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
        return await self._in_turn(self._snapshot)

    async def left_behind(self) -> list[str]:
        """The first of the ignored files that were made here, and so are in no snapshot."""
        return await self._in_turn(lambda: (self._runtime or self._filled()).left_behind())

    async def directory(self) -> Path:
        """The top of the checkout as commands see it, which need not be `path`."""
        await self._in_turn(self._furnish)
        return await self._in_turn(lambda: self._opened().top)

    def resolve(self, relative: str) -> Path:
        """The real place of a path, which must be inside the workspace and outside .git."""
        if "\0" in relative:
            raise invalid(f"{relative!r} is not a path.")
        top, given = self.path, Path(relative)
        # Commands may see the checkout at another path, and print names under it.
        for seen in (top, self._runtime.top if self._runtime else top, self._project.root):
            given = given.relative_to(seen) if given.is_relative_to(seen) else given
        place = top / given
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
        call = self._call(shell(command), env, files, collect)
        return await self._run(call, stdin, timeout, on_output)

    @contextlib.asynccontextmanager
    async def process(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] = {},
        files: Mapping[str, bytes] = {},
        collect: Sequence[str] = (),
        on_collected: Callable[[dict[str, bytes]], None] | None = None,
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """A process to talk to. The caller reads its standard error too, or it may block.

        `files` and `collect` are as for `run`; `on_collected` is called once the process is gone.
        """
        if failed := await self._prepare():
            raise AgentsamError("execution_failed", failed.output)
        call = self._call(argv, env, files, collect)
        async with (
            self._launched(call) as (launch, variables),
            supervised(
                launch, cwd=self.path, env=variables, stderr=asyncio.subprocess.PIPE
            ) as process,
        ):
            try:
                yield process
            finally:
                if process.returncode is None:
                    await self._interrupt(call)
        if on_collected:
            on_collected(call.collected)

    def detached_argv(self, command: str) -> Launch:
        """A process that runs the command on the last tree restored or taken, and outlives us.

        It has a workspace of its own, so what the command writes is not kept. The environment
        holds the values of named secrets: pass it on, and never record it.
        """
        tree = self._checkout.tree if self._is_filled else self._spec.start.tree
        order = json.dumps({"site": asdict(self._spec), "tree": tree, "command": command})
        snapshots = Snapshots(self._project, self._spec.keep)
        request_tree = snapshots.with_files(EMPTY_TREE, {"order": order.encode()})
        argv = [sys.executable, "-P", "-m", "agentsam.runtimes.detached"]
        return [*argv, str(self._project.root), request_tree], dict(os.environ)

    @cached_property
    def _checkout(self) -> Checkout:
        spec, depth = self._spec, neighbours.depth(self._spec.neighbours)
        secrets = spec.named_secrets() | self._exposed
        hidden = [Path(path) for path in spec.hidden if os.path.isabs(path)]
        return Checkout(self._project, spec.keep, spec.start, secrets, depth, hidden)

    @cached_property
    def _exposed(self) -> dict[str, str]:
        return exposed_secrets(self._project.root, self._spec.start.ignored)

    def _opened(self) -> Runtime:
        if not self._runtime:
            self._runtime = self._spec.backend(self._project, self._spec, self._filled())
        return self._runtime

    async def _in_turn(self, work: Callable[..., T], *arguments: Any) -> T:
        self._is_used = True
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._guarded, work, *arguments)

    def _guarded(self, work: Callable[..., T], *arguments: Any) -> T:
        """A runtime that was lost is opened anew for the next call, and set up again."""
        try:
            return work(*arguments)
        except AgentsamError as error:
            if error.code == "runtime_unavailable" and self._runtime and self._spec.machine:
                lost, self._runtime, self._set_up_for = self._runtime, None, None
                lost.close()
            raise

    def _restore(self, tree: str) -> None:
        if self._runtime:
            self._runtime.catch_up()
        self._checkout.restore(tree)
        if self._ready_ns:
            bytecode.drop_doubtful(self._checkout, self._ready_ns)
        self._is_filled = True

    def _snapshot(self) -> str:
        if self._runtime:
            self._runtime.catch_up()
        return self._filled().snapshot()

    def _filled(self) -> Checkout:
        if not self._is_filled:
            self._restore(self._spec.start.tree)
        return self._checkout

    def _close(self) -> None:
        with contextlib.ExitStack() as stack:
            if "_checkout" in vars(self):
                stack.callback(self._checkout.discard)
            if self._runtime:
                self._runtime.close()

    def _call(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] = {},
        files: Mapping[str, bytes] = {},
        collect: Sequence[str] = (),
    ) -> Call:
        exchange = self._checkout.folder / f"exchange-{os.urandom(6).hex()}"
        variables = {**self._variables, **self._spec.named_secrets(), **env}
        argv = own_code.with_sources(argv, self._spec.python_sources)
        return Call(argv, variables, exchange, self._spec.network, files, list(collect))

    @contextlib.asynccontextmanager
    async def _launched(self, call: Call) -> AsyncIterator[Launch]:
        if not (runtime := self._runtime):
            raise AgentsamError("runtime_unavailable", f"{self._spec.runtime} was lost.")

        def finish() -> None:
            try:
                if runtime is not self._runtime:
                    raise AgentsamError("runtime_unavailable", f"{self._spec.runtime} was lost.")
                runtime.finish(call)
            finally:
                remove(call.exchange)

        try:
            yield await self._in_turn(runtime.begin, call)
        except BaseException:
            # The first failure is the one to report, and a cancellation must stay one.
            with contextlib.suppress(AgentsamError):
                await self._in_turn(finish)
            raise
        await self._in_turn(finish)

    async def _run(
        self,
        call: Call,
        stdin: bytes,
        timeout: float | None,
        on_output: Callable[[bytes], None] | None,
    ) -> Ran:
        # Secrets go before the output is cut, or half of one could remain.
        redactor, output = Redactor(self._spec.secrets, self._exposed.values()), BoundedOutput()

        def pass_on(chunk: bytes) -> None:
            output.add(chunk)
            if chunk and on_output:
                on_output(chunk)

        async with self._launched(call) as (launch, variables):
            started = time.monotonic()
            running = asyncio.create_task(
                run_command(
                    launch,
                    cwd=self.path,
                    env=variables,
                    stdin=stdin,
                    max_output=0,
                    on_output=lambda chunk: pass_on(redactor.feed(chunk)),
                )
            )
            try:
                await asyncio.wait([running], timeout=timeout)
                elapsed_ms = round((time.monotonic() - started) * 1000)
                exit_code = running.result().exit_code if running.done() else None
            finally:
                await self._end(call, running)
        pass_on(redactor.rest())
        if exit_code != 0 and self._runtime:
            pass_on(os.fsencode("".join(f"agentsam: {note}\n" for note in self._runtime.notes)))
        collected = {name: redactor.whole(content) for name, content in call.collected.items()}
        text = redact(output.text(), self._spec.secrets)
        return Ran(exit_code, text, elapsed_ms, output.omitted, collected)

    async def _end(self, call: Call, running: asyncio.Task[CommandResult]) -> None:
        if running.done():
            return
        try:
            if await self._interrupt(call):
                await asyncio.wait([running], timeout=_PARTING_SECONDS)
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def _interrupt(self, call: Call) -> bool:
        call.is_interrupted = True
        with contextlib.suppress(AgentsamError):  # finishing the call will report it
            return bool(self._runtime and await self._in_turn(self._runtime.interrupt, call))
        return False

    async def _prepare(self) -> Ran | None:
        """Make the environment ready. Returns the result of a `setup` that failed."""
        async with self._setting_up:
            manifests = await self._in_turn(self._furnish)
            if manifests is None or not (setup := self._spec.setup):
                self._ready_ns = self._ready_ns or bytecode.file_clock(self._checkout)
                return None
            tree, call = self._checkout.tree, self._call(shell(setup))
            try:
                ran = await self._run(
                    replace(call, network=True, is_setup=True), b"", SETUP_SECONDS, None
                )
            finally:
                await self._in_turn(self._checkout.adopt_environment, tree)
            if ran.exit_code != 0:
                return replace(ran, output=f"The setup command failed: {setup}\n{ran.output}")
            self._set_up_for, self._ready_ns = manifests, bytecode.file_clock(self._checkout)
            return None

    def _furnish(self) -> dict[str, str] | None:
        """Returns the manifests that `setup` must now be run for, if it must."""
        checkout, runtime, start = self._filled(), self._opened(), self._spec.start
        due = None
        if self._spec.setup:
            is_installed = runtime.has_environment and any(
                is_dependencies(self._project.root / path) for path in start.ignored
            )
            if self._set_up_for is None and is_installed:
                self._set_up_for = self._manifests(start.tree)
            if (manifests := self._manifests(self._snapshot())) != self._set_up_for:
                due = manifests
        runtime.furnish(private=due is not None)
        if not checkout.committed:
            checkout.make_repository(runtime.objects_at)
        return due

    def _manifests(self, tree: str) -> dict[str, str]:
        entries = self._checkout.objects.entries(tree)
        return {path: entry.id for path, entry in entries.items() if is_dependency_list(path)}
