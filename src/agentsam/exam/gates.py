"""Running a gate, and noting everything that was observed.

A gate is the user's shell command, and it is run as it was written. `harness` surrounds it with
variables that make each known runner report its tests, and run only chosen ones when the proof
asks for that. What comes back is an `Observed`: facts, with no judgement. Judging is for
`comparison`, which sets it beside the same gate's run on the starting tree.

A gate's verdict comes from the first run in a fresh workspace. The proof then makes many short runs
in that workspace, where the compilers' caches are warm.
"""

import asyncio
import base64
import io
import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from agentsam.contracts.acceptance import Command
from agentsam.contracts.values import milliseconds
from agentsam.exam.files import TreeFiles
from agentsam.exam.harness import Harness, Narrowing
from agentsam.exam.obstacles import find_obstacle
from agentsam.exam.parts import Parts, Rules
from agentsam.exam.reports import Report
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import SETUP_SECONDS, Workspace
from agentsam.system.process import BoundedOutput
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.snapshots import Snapshots

TAIL_CHARACTERS = 3000
_MOST_READ_BYTES = 64 * 1024 * 1024  # Go's and Rust's tests are read from the output
_PYTEST_SUMMARY = re.compile(r"\d+ (passed|skipped|xfailed)\b.* in [\d.]+s")
_UNPACK = 'tar -xof "$exchange/hidden.tar" && rm "$exchange/hidden.tar" || exit 126'


@dataclass(frozen=True)
class Gate:
    command: Command
    site: RuntimeSpec
    rules: Rules
    hidden_files: str | None = None
    """A tar archive, in base64."""

    @property
    def title(self) -> str:
        return "A hidden gate" if self.command.hidden else f"`{self.command.shown}`"

    def may_be_created(self) -> bool:
        """Whether it names a file that the work is allowed to write, and so may not exist yet."""
        words = [word.removeprefix("./") for word in self.command.run.split()]
        allowed = GitIgnoreSpec.from_lines(self.rules.allow_edit)
        return any(allowed.match_file(word) for word in words if "/" in word or "." in word)

    def workspace(self, project: Project) -> Workspace:
        return Workspace(project, site_for(self.command, self.site), is_edited=False)


@dataclass
class Observed:
    tree: str
    exit_code: int | None
    """None if it timed out."""
    tail: str
    duration_ms: int
    report: Report
    rewritten: list[str]
    """Parts of the exam that changed while it ran."""
    was_cut_short: bool = False
    """It runs pytest, which left neither a report nor its closing line."""
    obstacle: str | None = None
    """What kept it from running, if that lies outside the tree, and what to set."""
    only_lints: bool = False
    stops_at_a_failure: bool = False
    seen_by: str | None = None
    """The earlier run that it was taken from, if it was."""
    left_room: bool = False
    """Of a run on the starting tree: the machine could have done another beside it."""
    took_kilobytes: int = 0
    """Of that run, too: the memory that it used."""

    @property
    def is_green(self) -> bool:
        """A pipe or `|| true` can hide the status."""
        return self.exit_code == 0 and not (self.report.named("failed") or self.report.uncollected)

    def result_of(self, test: str) -> str:
        return (self.report.tests or {}).get(test, "missing")


@dataclass(frozen=True)
class Trial:
    """One run of a gate."""

    tree: str
    output: str = ""
    """Of the node under judgement, for gates that check it."""
    narrowing: Narrowing | None = None
    seconds: float | None = None
    """In place of the command's own limit."""
    on_printed: Callable[[str], None] | None = None
    """Is given all that the gate printed, also if the run is cancelled."""


def step_seconds(command: Command) -> float:
    """The step also builds the workspace. The command's own limit comes first."""
    return milliseconds(command.timeout) / 1000 + 2 * SETUP_SECONDS


def site_for(command: Command, site: RuntimeSpec) -> RuntimeSpec:
    secrets = [*site.secrets, *command.secrets]
    return replace(site, network=site.network or command.network, secrets=secrets)


async def observe(project: Project, gate: Gate, trial: Trial) -> Observed:
    """In a workspace of its own."""
    async with gate.workspace(project) as workspace:
        return await observe_in(workspace, project, gate, trial)


@dataclass
class _WithHidden:
    files: TreeFiles
    paths: frozenset[str]

    def text(self, path: str) -> str:
        return self.files.text(path)


async def observe_in(workspace: Workspace, project: Project, gate: Gate, trial: Trial) -> Observed:
    command, secrets = gate.command, site_for(gate.command, gate.site).secrets
    snapshots = Snapshots(project, gate.site.keep)
    files = {"output": trial.output.encode(errors="replace")}
    hidden: set[str] = set()
    if gate.hidden_files:
        files["hidden.tar"] = base64.b64decode(gate.hidden_files)
        with tarfile.open(fileobj=io.BytesIO(files["hidden.tar"])) as tar:
            hidden = set(tar.getnames())
    tree = TreeFiles(snapshots, trial.tree)

    def plan() -> tuple[Parts, Harness, list[str]]:
        rules = replace(gate.rules, commands=[command.script])
        parts = Parts(TreeFiles(snapshots, gate.site.start.tree), rules)
        watched = [] if trial.narrowing else [p for p in tree.paths - hidden if parts.is_fixed(p)]
        seen = _WithHidden(tree, tree.paths | hidden)
        return parts, Harness(command, parts.commands, seen, trial.narrowing), watched

    parts, harness, watched = await asyncio.to_thread(plan)
    printed, kept = BoundedOutput(_MOST_READ_BYTES), BoundedOutput()
    try:
        await workspace.restore(trial.tree)
        before = _stamps(workspace.path, watched)
        ran = await workspace.run(
            harness.script(_UNPACK if hidden else ""),
            env={
                "AGENTSAM_EXCHANGE": "{exchange}",
                "AGENTSAM_GATE": command.script,
                "AGENTSAM_OUTPUT": "{exchange}/output",
            },
            files=files | harness.files,
            collect=harness.reports,
            timeout=trial.seconds or milliseconds(command.timeout) / 1000,
            on_output=printed.add,
        )
        after = _stamps(workspace.path, watched)
    finally:
        kept.add(harness.without_noise(printed.text()).encode())
        text = redact(kept.text(), secrets)
        if trial.on_printed:
            trial.on_printed(text)
    text = text or ran.output  # that of a `setup` which failed is not streamed

    def read() -> tuple[Report, str | None]:
        report = harness.read(ran.collected, printed.text())
        return report, find_obstacle(ran.exit_code, text, report, tree)

    report, obstacle = await asyncio.to_thread(read)
    is_silent = report.tests is None and not _PYTEST_SUMMARY.search(text)
    return Observed(
        trial.tree,
        ran.exit_code,
        text[-TAIL_CHARACTERS:],
        ran.duration_ms,
        report,
        rewritten=sorted(path for path in watched if before[path] != after[path]),
        was_cut_short="pytest" in parts.commands.programs and is_silent,
        obstacle=obstacle,
        only_lints=parts.commands.only_lint,
        stops_at_a_failure=parts.commands.stops_at_a_failure,
    )


def _stamps(root: Path, paths: list[str]) -> dict[str, tuple[int, int] | None]:
    """The change time cannot be set back, so it also shows a file that was edited and restored."""
    stamps: dict[str, tuple[int, int] | None] = {}
    for path in paths:
        try:
            status = (root / path).lstat()
            stamps[path] = status.st_ino, status.st_ctime_ns
        except OSError:
            stamps[path] = None
    return stamps
