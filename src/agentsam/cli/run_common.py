"""What the `run` commands share."""

import json
import os
import re
from typing import Annotated, Any

import typer

from agentsam.cli.checklist import showing
from agentsam.cli.output import FAILED, OK, URL_VARIABLE, WAITING, print_json, say
from agentsam.cli.receipts import as_text
from agentsam.cli.ways_on import next_steps
from agentsam.contracts.errors import invalid
from agentsam.control.api import Control, Wire
from agentsam.control.local import LocalControl
from agentsam.control.wiring import open_app, open_existing_app

_EXECUTES = re.compile("agentsam (worker|run (approve|answer|retry))")
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar=URL_VARIABLE,
        help="Use this server, with the token in AGENTSAM_CONTROL_PLANE_TOKEN.",
    ),
]
RunId = Annotated[str, typer.Argument(metavar="ID", help="A run's id, its start, or last.")]
Detach = Annotated[bool, typer.Option("--detach", help="Leave the work to a worker.")]
Wait = Annotated[bool, typer.Option("--wait", help="Stay through waits, until the run ends.")]
WaitId = Annotated[
    str | None, typer.Option("--wait-id", help="Which one is meant, where several are open.")
]
AppReference = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:ATTRIBUTE", help="The App with the run's workflow."),
]


def connect(url: str | None, app: str | None = None, *, starting: bool = False) -> Control:
    """A server has its own application, so `app` counts only without a URL."""
    if not url:
        return LocalControl(open_app(app) if starting else open_existing_app(app))
    from agentsam.control.remote.control import RemoteControl
    from agentsam.control.tokens import TOKEN_VARIABLE

    return RemoteControl(url, os.environ.get(TOKEN_VARIABLE))


def check_mode(detach: bool, wait: bool) -> None:
    if detach and wait:
        raise invalid("Give --detach or --wait, not both.")


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def carry_on(control: Control, run_id: str, detach: bool, wait: bool, as_json: bool) -> None:
    """Work the run in the foreground, report it, and exit with the status that it earned."""
    run_id = control.resolve(run_id)
    if not detach:
        with showing(control, run_id) as display:
            display.skip_the_past()
            control.attend(run_id, wait=wait, on_change=display.refresh)
    status = report(control, run_id, as_json)
    raise typer.Exit(OK if detach and status == WAITING else status)


def app_flag(run: Wire) -> str:
    """A process executes a user's own workflow only if it has loaded it."""
    return "" if run["workflow"].startswith("agentsam.") else " --app MODULE:ATTRIBUTE"


def hints(control: Control, run: Wire, receipt: Wire | None = None) -> list[str]:
    """The next steps, whose commands would go to the wrong store without the URL."""
    lines = list(next_steps(run, receipt))
    if lines and control.url and not os.environ.get(URL_VARIABLE):
        lines.append(f"Give each run command --url {control.url}")
    elif not control.url and (app := app_flag(run)) and _EXECUTES.search("\n".join(lines)):
        lines.append(f"To execute its workflow, that command needs{app}.")
    return lines


def report(control: Control, run_id: str, as_json: bool) -> int:
    receipt = control.receipt(run_id)
    if as_json:
        print_json(receipt)
    else:
        say(as_text(receipt))
        for line in hints(control, control.get(run_id), receipt):
            say(line)
    return (
        WAITING if not receipt["terminal"] else OK if receipt["status"] == "completed" else FAILED
    )
