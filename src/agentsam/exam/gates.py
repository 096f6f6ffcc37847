"""Running one gate on a clean checkout, and noting everything that was observed."""

import asyncio
import base64
import io
import re
import shlex
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from agentsam.contracts.acceptance import Command
from agentsam.contracts.values import milliseconds
from agentsam.engine.step_context import CURRENT
from agentsam.exam.protection import Exam, Rules
from agentsam.exam.reports import Report, read_report
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import SETUP_SECONDS, Workspace
from agentsam.system.process import BoundedOutput
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.snapshots import Snapshots

TAIL_CHARACTERS = 3000
_MISSING_RUNNER = re.compile(
    r"python[\d.]*: No module named '?(pytest|tox|nox|ruff|mypy|coverage)\b"
)
_PYTEST_SUMMARY = re.compile(r"\d+ (passed|skipped|xfailed)\b.* in [\d.]+s")

# pytest reads PYTEST_ADDOPTS however it is started. Its report goes into a pipe and not a file,
# so that every pytest which the gate runs adds to it and none overwrites another's.
# BusyBox's sed reads one line ahead, so an empty one follows the end mark.
_WRAPPER = """\
exchange=$AGENTSAM_EXCHANGE; gate=$AGENTSAM_GATE; unset AGENTSAM_EXCHANGE AGENTSAM_GATE
{prepare}
pipe=$(mktemp -d)/junit.xml && mkfifo "$pipe" && exec 9<>"$pipe" || exit 126
sed '/^agentsam-end-of-reports$/q' <&9 >"$exchange/pytest.xml" &
PYTEST_ADDOPTS="--junitxml='$pipe' -o junit_family=xunit1 --continue-on-collection-errors" \\
  /bin/sh -c "$gate" 9<&-
status=$?
printf '\\nagentsam-end-of-reports\\n\\n' >&9; wait; rm -r "${{pipe%/*}}"
{gather}
exit $status
"""


@dataclass(frozen=True)
class Gate:
    command: Command
    site: RuntimeSpec
    rules: Rules
    hidden_files: str | None = None
    """A tar archive, in base64."""

    def may_be_created(self) -> bool:
        """Whether it names a file that the work is allowed to write, and so may not exist yet."""
        words = [word.removeprefix("./") for word in self.command.run.split()]
        allowed = GitIgnoreSpec.from_lines(self.rules.allow_edit)
        return any(allowed.match_file(word) for word in words if "/" in word or "." in word)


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

    @property
    def is_green(self) -> bool:
        """A pipe or `|| true` can hide the status."""
        return self.exit_code == 0 and not (self.report.named("failed") or self.report.uncollected)

    @property
    def cannot_start(self) -> bool:
        if self.report.tests is not None:
            return False
        missing = _MISSING_RUNNER.search(self.tail) or re.search(r"\] Error 127\n*$", self.tail)
        return self.exit_code in (126, 127) or bool(self.exit_code and missing)


def step_seconds(command: Command) -> float:
    """The step also builds the workspace. The command's own limit comes first."""
    return milliseconds(command.timeout) / 1000 + 2 * SETUP_SECONDS


def site_for(command: Command, site: RuntimeSpec) -> RuntimeSpec:
    secrets = [*site.secrets, *command.secrets]
    return replace(site, network=site.network or command.network, secrets=secrets)


async def observe(project: Project, gate: Gate, tree: str, output: str, artifact: str) -> Observed:
    """`output` is that of the node under judgement, for gates that check it."""
    command, site = gate.command, site_for(gate.command, gate.site)
    snapshots = Snapshots(project, site.keep)
    exam = await asyncio.to_thread(Exam, snapshots, site.start, gate.rules)
    paths = set(await asyncio.to_thread(snapshots.paths, tree))
    parts = [path for path in paths if exam.is_part(path)]
    files = {"output": output.encode(errors="replace")}
    prepare, gather = [], ""
    if gate.hidden_files:
        files["hidden.tar"] = base64.b64decode(gate.hidden_files)
        prepare.append('tar -xof "$exchange/hidden.tar" && rm "$exchange/hidden.tar" || exit 126')
    runner = exam.runner_of(command.run)
    if reports := shlex.join([command.report] if command.report else sorted(runner.reports)):
        # One that came with the tree would be the agent's word, not the runner's.
        prepare.append(f"rm -f -- {reports}")
        gather = f'cat -- {reports} >"$exchange/named.xml" 2>/dev/null'
    seen = BoundedOutput()
    try:
        async with Workspace(project, site) as checkout:
            await checkout.restore(tree)
            before = _stamps(checkout.path, parts)
            ran = await checkout.run(
                _WRAPPER.format(prepare="\n".join(prepare), gather=gather),
                env={
                    "AGENTSAM_EXCHANGE": "{exchange}",
                    "AGENTSAM_GATE": command.run,
                    "AGENTSAM_OUTPUT": "{exchange}/output",
                },
                files=files,
                collect=["pytest.xml", "named.xml"],
                timeout=milliseconds(command.timeout) / 1000,
                on_output=seen.add,
            )
            after = _stamps(checkout.path, parts)
    finally:
        text = redact(seen.text(), site.secrets)
        text = re.sub(r"(?m)^-+ generated xml file: .*junit\.xml -+\n", "", text)
        if step := CURRENT.get():
            step.attach(artifact, text)
    named, piped = (ran.collected.get(name, b"") for name in ("named.xml", "pytest.xml"))
    xml = named if command.report and named else named + piped
    hidden = _archived(files["hidden.tar"]) if gate.hidden_files else set()
    report = read_report(xml.replace(b"agentsam-end-of-reports", b""), text, paths | hidden)
    rewritten = sorted(path for path in parts if before[path] != after[path] and path not in hidden)
    is_cut = runner.runs_pytest and report.tests is None and not _PYTEST_SUMMARY.search(text)
    tail = text[-TAIL_CHARACTERS:]
    return Observed(tree, ran.exit_code, tail, ran.duration_ms, report, rewritten, is_cut)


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


def _archived(archive: bytes) -> set[str]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return set(tar.getnames())
