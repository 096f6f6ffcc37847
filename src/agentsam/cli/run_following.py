"""`agentsam run rebase | pr | resume | clean`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from agentsam.cli.output import Json, commands, one_line, print_json, say, warn
from agentsam.cli.run_common import (
    AppReference,
    Detach,
    RunId,
    Url,
    Wait,
    carry_on,
    check_mode,
    connect,
)
from agentsam.cli.ways_on import forge_waits

if TYPE_CHECKING:
    from agentsam.control.api import Control

cli = commands()


@cli.command()
def rebase(
    run_id: RunId,
    onto: Annotated[
        str | None, typer.Option(metavar="REV", help="By default, the branch that it began on.")
    ] = None,
    detach: Detach = False,
    wait: Wait = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Carry an accepted change onto the tip of its base and prove it again, as a new run."""
    _start(lambda control: control.rebase(run_id, onto), url, detach, wait, as_json)


@cli.command()
def pr(
    run_id: RunId,
    base: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="By default, the one that it began on.")
    ] = None,
    detach: Detach = False,
    wait: Wait = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Push an accepted change, open a pull request, and follow it until it is merged or closed."""
    _start(lambda control: control.pull_request(run_id, base), url, detach, wait, as_json)


def _start(
    begin: Callable[["Control"], str], url: str | None, detach: bool, wait: bool, as_json: bool
) -> None:
    check_mode(detach, wait)
    control = connect(url)
    new_id = begin(control)
    if not detach:
        warn(f"Run {new_id}")
    carry_on(control, new_id, detach, wait, as_json)


@cli.command()
def resume(
    run_id: RunId,
    wait: Wait = False,
    app: AppReference = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Work a sleeping or interrupted run in the foreground. A pull request is looked at now."""
    control = connect(url, app)
    if waits := forge_waits(control.get(run_id)):
        control.signal(run_id, waits[0]["request"]["event"])
    carry_on(control, run_id, False, wait, as_json)


@cli.command()
def clean(
    run_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="These, whatever became of them.")
    ] = None,
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="When a run that failed counts as abandoned.")
    ] = "14d",
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Remove the branches and snapshots of merged and abandoned runs. Receipts stay."""
    control = connect(url)
    found = control.clean(run_ids or (), older_than, dry_run=True)
    for item in () if as_json else found:
        say(f"{item['runId']} ({item['why'] or 'named'}): {one_line(item['objective'] or '', 50)}")
        for name in item["branches"]:
            say(f"  the branch {name}")
        if item["snapshots"]:
            say("  its snapshots")
    may_ask = sys.stdin.isatty() and not as_json
    is_wanted = found and not dry_run and (yes or (may_ask and typer.confirm("Remove these?")))
    if is_wanted:
        control.clean([item["runId"] for item in found], older_than, dry_run=False)
    if as_json:
        print_json({"runs": found, "removed": bool(is_wanted)})
    elif not found:
        say("There is nothing to remove.")
    else:
        say("Removed." if is_wanted else "Nothing was removed. Give --yes to remove these.")
