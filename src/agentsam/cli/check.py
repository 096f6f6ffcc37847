"""`agentsam check`."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from agentsam.cli.output import BAD_INPUT, FAILED, OK, WAITING, Json, option, print_json, say, warn
from agentsam.contracts.codes import meaning_of
from agentsam.contracts.errors import AgentsamError, invalid

if TYPE_CHECKING:
    from agentsam.contracts.checking import CheckRequest, CheckResult

cli = typer.Typer(add_completion=False, rich_markup_mode=None)  # it needs no arguments

_STATUSES = {
    "proven": OK,
    "kept_green": OK,
    "failed": FAILED,
    "no_change": BAD_INPUT,
    "needs_person": WAITING,
}
# A known answer is mostly imports, which make many objects and little garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_FLAGS = {"revision": "REV", "gates": "--gate", "known_failures": "--known-failure"}


@cli.command()
def check(
    revision: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="What to judge; the working tree if none.")
    ] = None,
    base: Annotated[
        str | None, option("--base", "REV", "What it is for; the default branch if none.")
    ] = None,
    gates: Annotated[
        list[str] | None, option("--gate", "CMD", "A check that must pass, run in this folder.")
    ] = None,
    keep_green: Annotated[
        bool, typer.Option("--keep-green", help="The change is meant to alter no behaviour.")
    ] = False,
    known_failures: Annotated[
        list[str] | None, option("--known-failure", "TEST", "A test that may go on failing.")
    ] = None,
    allow_edit: Annotated[
        list[str] | None, option("--allow-edit", "GLOB", "Protected files that may change.")
    ] = None,
    runtime: Annotated[
        str | None, option("--runtime", "NAME", "local, sandbox, srt, container or a machine.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Run the gates although an earlier run saw the same.")
    ] = False,
    as_json: Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment.")] = False,
    sarif: Annotated[bool, typer.Option("--sarif", help="Print SARIF 2.1.0.")] = False,
    github: Annotated[
        bool, typer.Option("--github", help="Write annotations and the job summary.")
    ] = False,
    hook: Annotated[
        str | None, option("--hook", "NAME", "Run by claude, codex, gemini or pre-commit.")
    ] = None,
) -> None:
    """Judge a change by its tests, with no agent.

    Exits 0 if it is proven or kept green, 1 if it fails, 2 on bad input or no change, and 3 if a
    person should look.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python would walk through them all once more as it leaves
    from agentsam.cli import check_hooks, check_reports
    from agentsam.contracts.authored import explaining
    from agentsam.contracts.checking import CheckRequest

    if sum((as_json, markdown, sarif, github)) > 1:
        raise invalid("Give only one of --json, --markdown, --sarif and --github.")
    with explaining(lambda at: _FLAGS.get(str(at[0]), f"--{at[0]}".replace("_", "-"))):
        request = CheckRequest(
            revision=revision,
            base=base,
            gates=gates or [],
            keep_green=keep_green,
            known_failures=known_failures or [],
            allow_edit=allow_edit or [],
            runtime=runtime,
            fresh=fresh,
        )
    if hook == check_hooks.PRE_COMMIT:
        request = check_hooks.before_a_push(request)
    elif hook is not None:
        return check_hooks.answer_agent(hook, request)
    try:
        result = _judge(request)
    except AgentsamError as error:
        if not github:
            raise
        # The reason may quote the change, so it must not reach the runner as it is.
        _tell_github(*check_reports.error_for_github(error.message))
        raise typer.Exit(meaning_of(error.code).exit_status) from None
    if as_json:
        print_json(result.to_wire())
    elif sarif:
        print_json(check_reports.as_sarif(result))
    elif markdown:
        say(check_reports.as_markdown(result))
    elif github:
        _tell_github(check_reports.as_workflow_commands(result), check_reports.as_markdown(result))
    else:
        say(check_reports.as_text(result))
    raise typer.Exit(OK if hook and result.outcome == "no_change" else _STATUSES[result.outcome])


def _tell_github(commands: str, markdown: str) -> None:
    say(commands)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(markdown + "\n")


def _judge(request: CheckRequest) -> CheckResult:
    from agentsam.contracts.checking import CheckRequest
    from agentsam.control.checking.running import check, open_for_checks
    from agentsam.engine.app import host_of

    @contextlib.contextmanager
    def watcher(run_id: str) -> Iterator[Callable[[], None]]:
        # Slow to load, and a known answer needs none of them.
        from agentsam.cli.checklist import showing
        from agentsam.control.local import LocalControl
        from agentsam.control.runtimes import lack_of_sandbox

        control = LocalControl(app)
        if lack := lack_of_sandbox(control.project, request.runtime):
            warn(lack)
        if not sys.stderr.isatty():
            yield lambda: None
            return
        with showing(control, run_id, transient=True) as display:
            yield display.refresh

    with contextlib.closing(open_for_checks()) as app:
        here = {"folder": host_of(app).project.folder_here()} if request.gates else {}
        return check(app, CheckRequest.model_validate(request.to_wire() | here), watcher)
