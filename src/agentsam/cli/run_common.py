"""What the `run` commands share."""

import json
from typing import Annotated, Any

import typer

from agentsam.cli.checklist import showing
from agentsam.cli.output import FAILED, OK, WAITING, print_json, say
from agentsam.cli.receipts import as_text, next_steps
from agentsam.contracts.errors import invalid
from agentsam.control.local import LocalControl
from agentsam.control.wiring import open_app

RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, or the start of it.")]
Detach = Annotated[bool, typer.Option("--detach", help="Leave the work to a worker.")]
Wait = Annotated[bool, typer.Option("--wait", help="Stay through waits, until the run ends.")]
WaitId = Annotated[
    str | None, typer.Option("--wait-id", help="Which one is meant, where several are open.")
]
AppReference = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:ATTRIBUTE", help="The App with the run's workflow."),
]


def connect(app: str | None = None) -> LocalControl:
    return LocalControl(open_app(app))


def check_mode(detach: bool, wait: bool) -> None:
    if detach and wait:
        raise invalid("Give --detach or --wait, not both.")


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def carry_on(control: LocalControl, run_id: str, detach: bool, wait: bool, as_json: bool) -> None:
    """Work the run in the foreground, report it, and exit with the status that it earned."""
    from agentsam.control.foreground import work_on

    run_id = control.resolve(run_id)
    if not detach:
        with showing(control, run_id) as display:
            display.skip_the_past()
            work_on(control.app, run_id, wait=wait, on_change=display.refresh)
    status = report(control, run_id, as_json)
    raise typer.Exit(OK if detach and status == WAITING else status)


def report(control: LocalControl, run_id: str, as_json: bool) -> int:
    receipt = control.receipt(run_id)
    if as_json:
        print_json(receipt)
    else:
        say(as_text(receipt))
        for line in next_steps(control.get(run_id), receipt):
            say(line)
    return (
        WAITING if not receipt["terminal"] else OK if receipt["status"] == "completed" else FAILED
    )
