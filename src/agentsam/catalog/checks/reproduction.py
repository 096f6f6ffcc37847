"""A reproduction must fail before the fix and, unchanged, pass after it."""

import asyncio
import posixpath
import re
import shlex
from dataclasses import asdict

from agentsam.catalog.checks.kit.report import CheckContext, workflow
from agentsam.catalog.checks.kit.running import run_gate
from agentsam.contracts.acceptance import Command
from agentsam.contracts.errors import AgentsamError
from agentsam.ecosystems.table import is_test
from agentsam.exam.comparison import weigh
from agentsam.exam.gates import Observed
from agentsam.exam.reports import Report
from agentsam.work.acceptance.commands import evidence_of

_NEVER_RAN = re.compile(r"SyntaxError|ERR_MODULE_NOT_FOUND|Cannot find module|ModuleNotFoundError")
_PYTHON = '"$(command -v python || command -v python3)" -m pytest -q -p no:cacheprovider'


async def _fails_before(check: CheckContext) -> None:
    report, tree, own = check.report, check.call.tree, check.inputs.get("reproduction")
    changes = await asyncio.to_thread(check.snapshots.changes, check.call.site.start.tree, tree)
    for change in (change for change in changes if not is_test(change.path)):
        message = f"{change.path} was {change.status}; undo that, since the fix comes later."
        report.add(None, "error", "reproduction.changes_code", message, change.path)
    tests = [change.path for change in changes if change.status != "deleted"]
    if not (command := own or _command_for(tests)):
        message = "No test_*.py, *.test.js or tests/reproduce.sh was added."
        report.add(None, "error", "reproduction.missing", message)
    if not command or report.fails():
        return
    seen, _ = await run_gate(check, "output", command, tree)
    if seen.obstacle:
        raise AgentsamError("blocked", f"`{command}` cannot start: {seen.obstacle}")
    has_failing_test = bool(seen.report.named("failed"))
    if seen.exit_code == 0:
        message = f"`{command}` passes on the unfixed code, so it does not reproduce the bug."
        report.add(None, "error", "reproduction.passes", message)
    elif seen.exit_code is None or not (
        has_failing_test
        or (seen.report.tests is None and (own or not _NEVER_RAN.search(seen.tail)))
    ):
        message = f"`{command}` fails without reaching a test: {seen.tail.strip()[-600:]}"
        report.add(None, "error", "reproduction.broken", message)
    _note(check, command, seen, "as it must before the fix")
    named = [word.partition("::")[0].removeprefix("./") for word in command.split()]
    fixed = sorted({*tests, *(path for path in named if path in check.files and is_test(path))})
    report.facts |= {"command": command, "files": fixed, "observed": asdict(seen)}


async def _passes_after(check: CheckContext) -> None:
    report, before, tree = check.report, check.inputs["before"], check.call.tree
    then = Observed(**before["observed"] | {"report": Report(**before["observed"]["report"])})
    changes = await asyncio.to_thread(check.snapshots.changes, then.tree, tree)
    for change in changes:
        if change.path in before["files"]:
            message = f"{change.path} is the reproduction, and was {change.status}; restore it."
            report.add(None, "error", "reproduction.edited", message, change.path)
    # A test file or a conftest.py that came with the fix cannot help it pass.
    later = [c.path for c in changes if is_test(c.path)]
    judged = await asyncio.to_thread(check.snapshots.overlay, tree, then.tree, later)
    seen, _ = await run_gate(check, "output", before["command"], judged)
    verdict = weigh(Command(run=before["command"]), then, seen)
    for number, finding in enumerate((*verdict.failures, *verdict.lost)):
        told = finding.message if number else f"{finding.message} It printed: {seen.tail[-1500:]}"
        path = finding.location.path if finding.location else None
        report.add(None, "error", finding.category, told, path)
    _note(check, before["command"], seen, "after the fix")


def _note(check: CheckContext, command: str, seen: Observed, when: str) -> None:
    name, passed = f"{check.call.node}/output", not check.report.fails()
    item = evidence_of(name, Command(run=command), seen, passed, f", {when}" if passed else "")
    check.evidence.append(item.model_copy(update={"tree": check.call.tree}))


def _command_for(paths: list[str]) -> str | None:
    names = {path: posixpath.basename(path) for path in paths}
    for runner, pattern in (
        ("sh", r"reproduce\.sh"),
        (_PYTHON, r"test_.*\.py|.*_test\.py"),
        ("node --test", r".*[._-]test\.[cm]?js|test-.*\.[cm]?js"),
    ):
        if found := [f"./{path}" for path, name in names.items() if re.fullmatch(pattern, name)]:
            return f"{runner} {shlex.join(found)}"
    return None


fails_before = workflow(_fails_before)
passes_after = workflow(_passes_after)
