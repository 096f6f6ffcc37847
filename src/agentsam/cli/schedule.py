"""`agentsam schedule`."""

from typing import Annotated

import typer

from agentsam.cli.output import Json, commands, local_time, print_json, print_table, say
from agentsam.cli.worker import AppOption
from agentsam.control import schedules
from agentsam.control.wiring import open_app, open_existing_app

cli = commands("Start workflows by the calendar. Ticks fire while some worker runs.")


@cli.command()
def add(
    name: str,
    cron: Annotated[str, typer.Argument(help='Five fields, such as "30 2 * * MON-FRI".')],
    workflow: str,
    arguments: Annotated[list[str] | None, typer.Argument(help="JSON, or else text.")] = None,
    timezone: Annotated[str, typer.Option(help="Such as Europe/Paris.")] = "UTC",
    missed: Annotated[
        str, typer.Option(help="Of ticks with no worker, run the 'latest', run 'all', or 'skip'.")
    ] = "latest",
    dedupe_key: Annotated[
        str | None, typer.Option(help="Start nothing while a run with this key is unfinished.")
    ] = None,
    queue: str | None = None,
    app: AppOption = None,
    json: Json = False,
) -> None:
    """Add a schedule, or replace the one of that name."""
    options = {"timezone": timezone, "missed": missed, "dedupe_key": dedupe_key, "queue": queue}
    saved = schedules.add(open_app(app), name, cron, workflow, arguments or [], **options)
    if json:
        print_json(saved.to_wire())
    else:
        say(f"{saved.name} next starts {saved.workflow} at {_time(saved.next_at)}.")


@cli.command("list")
def list_schedules(app: AppOption = None, json: Json = False) -> None:
    """Show each schedule with its next tick."""
    found = open_existing_app(app).schedules()
    if json:
        print_json({"schedules": [schedule.to_wire() for schedule in found]})
    elif found:
        print_table(
            ("NAME", "CRON", "ZONE", "WORKFLOW", "MISSED", "NEXT", "LAST RUN"),
            (
                (s.name, s.cron, s.timezone, s.workflow, s.missed, _time(s.next_at), last)
                for s in found
                for last in [s.last_run_id or "-"]
            ),
        )
    else:
        say("There are no schedules.")


@cli.command()
def remove(name: str, app: AppOption = None, json: Json = False) -> None:
    """Remove a schedule. Runs that it has started go on."""
    open_existing_app(app).unschedule(name)
    if json:
        print_json({"removed": name})
    else:
        say(f"Removed {name}.")


def _time(epoch_ms: int | None) -> str:
    return "never" if epoch_ms is None else f"{local_time(epoch_ms)} local time"
