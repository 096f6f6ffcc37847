"""`agentsam run diff | apply | verify`."""

import sys
from typing import Annotated

import typer

from agentsam.cli.output import FAILED, OK, Json, commands, print_json, say, warn
from agentsam.cli.run_common import RunId, Url, connect

cli = commands()


@cli.command()
def diff(
    run_id: RunId,
    revision: Annotated[int | None, typer.Option(help="An earlier one; the first is 0.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show a task's change as a patch."""
    found = connect(url).diff(run_id, revision)
    if as_json:
        print_json(found)
    elif not found["changes"]:
        warn("The run has changed no file.")
    elif sys.stdout.isatty():
        say(found["patch"].rstrip("\n"))
    else:  # byte for byte, so that `git apply` takes it
        sys.stdout.buffer.write(found["patch"].encode(errors="surrogateescape"))


@cli.command()
def apply(
    run_id: RunId,
    unaccepted: Annotated[
        bool, typer.Option("--unaccepted", help="Take work that was not accepted.")
    ] = False,
    unchecked: Annotated[
        bool, typer.Option("--unchecked", help="Do not run the gates on the merged files first.")
    ] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Merge an accepted change into the working tree. On a conflict nothing is changed."""
    applied = connect(url).apply(run_id, unaccepted, unchecked)
    if as_json:
        print_json(applied)
        return
    if applied["checked"]:
        warn("The working tree had changed. The gates pass on the merged files.")
    for change in applied["changes"]:
        say(f"{change['status']} {change['path']}")
    if not applied["changes"]:
        say("The working tree holds this change already.")


@cli.command()
def verify(
    run_id: RunId,
    rerun: Annotated[bool, typer.Option("--rerun", help="Also run the gates again.")] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Check a receipt against its journal, artifacts and branch. Exits 0 or 1."""
    found = connect(url).verify(run_id, rerun)
    if as_json:
        print_json(found)
    for check in () if as_json else found["checks"]:
        say(f"{'✓' if check['ok'] else '✗'} {check['detail']}")
    raise typer.Exit(OK if found["ok"] else FAILED)
