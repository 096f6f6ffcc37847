"""`agentsam run approve | reject | answer | signal | retry | cancel`."""

import sys
from typing import Annotated

import typer

from agentsam.cli.output import WAITING, Json, commands, print_json, say, warn
from agentsam.cli.run_common import (
    AppReference,
    Detach,
    RunId,
    Url,
    Wait,
    WaitId,
    app_flag,
    carry_on,
    check_mode,
    connect,
    hints,
    json_or_text,
)
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Budget
from agentsam.control.api import Control

cli = commands()
Tree = Annotated[
    str | None, typer.Option("--tree", metavar="ID", help="Refuse unless it is about this tree.")
]


@cli.command()
def approve(
    run_id: RunId,
    note: Annotated[str | None, typer.Option(help="Kept in the receipt.")] = None,
    tree: Tree = None,
    wait_id: WaitId = None,
    detach: Detach = False,
    wait: Wait = False,
    app: AppReference = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Say yes to what a run asks, and carry it on."""
    check_mode(detach, wait)
    control = connect(url, app)
    try:
        control.approve(run_id, wait_id, note=note, tree=tree)
    except AgentsamError as error:
        if error.code != "tree_unseen":
            raise
        if as_json or not sys.stdin.isatty():
            commands_now = "\n".join(hints(control, control.get(run_id)))
            raise AgentsamError(error.code, f"{error.message}\n{commands_now}") from None
        control.approve(run_id, note=note, tree=_shown_and_confirmed(control, run_id))
    carry_on(control, run_id, detach, wait, as_json)


def _shown_and_confirmed(control: Control, run_id: str) -> str:
    waits = control.get(run_id)["waits"]
    owner = next((wait["ownerRunId"] for wait in waits if wait["kind"] == "approval"), run_id)
    change = control.diff(owner)
    say(f"The work has changed since someone else decided on it. It is now:\n\n{change['patch']}")
    if not typer.confirm("Approve this change?", default=False):
        raise typer.Exit(WAITING)
    return str(change["tree"])


@cli.command()
def reject(
    run_id: RunId,
    note: Annotated[str | None, typer.Option(help="What to change in a revision.")] = None,
    final: Annotated[bool, typer.Option("--final", help="End it despite the note.")] = False,
    tree: Tree = None,
    wait_id: WaitId = None,
    detach: Detach = False,
    wait: Wait = False,
    app: AppReference = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Say no. With a note the task is revised; without one it ends."""
    check_mode(detach, wait)
    control = connect(url, app)
    control.reject(run_id, wait_id, note=note, final=final, tree=tree)
    carry_on(control, run_id, detach, wait, as_json)


@cli.command()
def answer(
    run_id: RunId,
    value: Annotated[str, typer.Argument(metavar="ANSWER")],
    as_value: Annotated[bool, typer.Option("--parse", help="Read the answer as JSON.")] = False,
    wait_id: WaitId = None,
    detach: Detach = False,
    wait: Wait = False,
    app: AppReference = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Answer a run's question, and carry it on."""
    check_mode(detach, wait)
    control = connect(url, app)
    control.answer(run_id, json_or_text(value) if as_value else value, wait_id)
    carry_on(control, run_id, detach, wait, as_json)


@cli.command()
def signal(
    run_id: RunId,
    key: Annotated[str, typer.Argument(help="The event's key.")],
    payload: Annotated[str, typer.Argument(help="JSON, or else text.")] = "null",
    dedupe_key: Annotated[str | None, typer.Option(help="A repeat is ignored.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Send an event to a run. It is kept until the run waits for it; a worker carries on."""
    control = connect(url)
    accepted = control.signal(run_id, key, json_or_text(payload), dedupe_key)
    run = control.get(run_id)
    if as_json:
        print_json(run | {"signalAccepted": accepted})
        return
    say(f"Sent {key} to {run['id']}." if accepted else "That event had been sent already.")
    if run["unattended"]:
        say(f"No worker is alive. Carry on with: agentsam worker --until-idle{app_flag(run)}")


@cli.command()
def retry(
    run_id: RunId,
    note: Annotated[str | None, typer.Option(help="What to do in the next revision.")] = None,
    max_revisions: Annotated[
        int | None, typer.Option(min=1, max=100, help="How many more revisions it gets.")
    ] = None,
    max_model_calls: Annotated[int | None, typer.Option(help="A new limit.")] = None,
    max_tool_calls: Annotated[int | None, typer.Option(help="A new limit.")] = None,
    max_cost: Annotated[float | None, typer.Option(help="A new limit, in dollars.")] = None,
    detach: Detach = False,
    wait: Wait = False,
    app: AppReference = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Continue a run that ended badly from where it stopped, as a new run."""
    check_mode(detach, wait)
    control = connect(url, app)
    budget = Budget(max_model_calls, max_tool_calls, max_cost=max_cost)
    new_id = control.retry(run_id, budget, note=note, revisions=max_revisions)
    if not detach:
        warn(f"Run {new_id}")
    carry_on(control, new_id, detach, wait, as_json)


@cli.command()
def cancel(run_id: RunId, url: Url = None, as_json: Json = False) -> None:
    """End a run, its descendants and their commands."""
    run = connect(url).cancel(run_id)
    if as_json:
        print_json(run)
        return
    say(f"Run {run['id']} {'is' if run['cancelAccepted'] else 'had ended as'} {run['status']}.")
