"""`agentsam run get | list | watch | tree | events | artifacts | receipt`."""

import json
import sys
import time
from typing import Annotated, Any

import typer

from agentsam.cli.checklist import checklist, showing
from agentsam.cli.output import Json, commands, local_time, one_line, print_json, print_table, say
from agentsam.cli.receipts import as_markdown, as_text, short
from agentsam.cli.run_common import RunId, Url, connect, hints, report

cli = commands()


def _title(run: dict[str, Any]) -> str:
    return one_line(str(run["metadata"].get("objective") or run["workflow"]), 70)


@cli.command()
def get(run_id: RunId, url: Url = None, as_json: Json = False) -> None:
    """Show where a run stands, and what it waits for."""
    control = connect(url)
    run = control.get(run_id)
    if as_json:
        print_json(run)
        return
    say(f"Run {run['id']}: {run['status'].replace('_', ' ')}\n{_title(run)}")
    state = control.state(run_id)
    receipt = control.receipt(run_id) if "errorCode" in run else None
    for line in (*(checklist(state).values() if state else ()), *hints(control, run, receipt)):
        say(line)
    if "errorMessage" in run:
        say(f"{run['errorCode']}: {run['errorMessage']}")


@cli.command("list")
def list_runs(
    text: Annotated[str | None, typer.Argument(help="Words to look for in objectives.")] = None,
    needs_person: Annotated[
        bool, typer.Option("--needs-person", help="Only runs that cannot go on without one.")
    ] = False,
    status: Annotated[list[str] | None, typer.Option(help="Only runs in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Older than this run.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    runs = connect(url).runs(status or (), None, before, limit, text, needs_person)
    if as_json:
        print_json(runs)
    elif runs:
        rows = [(short(r["id"]), r["status"], local_time(r["createdAt"]), _title(r)) for r in runs]
        print_table(("ID", "STATUS", "STARTED", "WHAT"), rows)
    elif text or status or needs_person:
        say("There are no such runs.")
    else:
        say("There are no runs. Start one with: agentsam run start")


@cli.command()
def watch(run_id: RunId, url: Url = None, as_json: Json = False) -> None:
    """Follow a run until it ends. It does none of the work."""
    control = connect(url)
    run_id, said = control.resolve(run_id), list[str]()
    with showing(control, run_id) as display:
        for _ in control.follow(run_id):
            display.refresh()
            if (now := hints(control, control.get(run_id))) != said:
                display.note(said := now)
            time.sleep(0.1)
    raise typer.Exit(report(control, run_id, as_json))


@cli.command()
def tree(run_id: RunId, url: Url = None, as_json: Json = False) -> None:
    """Show a run and its descendants."""

    def draw(run: dict[str, Any]) -> None:
        name = f"{run['name']}: " if "name" in run else ""
        say(f"{'  ' * run['depth']}{short(run['id'])}  {run['status']}  {name}{_title(run)}")
        for child in run["children"]:
            draw(child)

    (print_json if as_json else draw)(connect(url).tree(run_id))


@cli.command()
def events(
    run_id: RunId,
    after: Annotated[int, typer.Option(metavar="SEQ", min=-1, max=2**31)] = -1,
    limit: Annotated[int | None, typer.Option(min=1, max=2**31)] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show a run's journal."""
    found = connect(url).events(run_id, after, limit)
    if as_json:
        print_json(found)
        return
    rows = [(e["seq"], local_time(e["createdAt"]), e["eventType"], e["label"]) for e in found]
    print_table(("SEQ", "TIME", "EVENT", "LABEL"), rows)


@cli.command()
def artifacts(
    run_id: RunId,
    name: Annotated[str | None, typer.Argument(help="Print this one.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List what a run kept, such as prompts and the output of gates, or print one."""
    control = connect(url)
    if name is not None:
        content = control.artifact(run_id, name)
        if as_json:
            print(json.dumps({"name": name, "text": content.decode(errors="replace")}))
        elif sys.stdout.isatty():
            say(content.decode(errors="replace"))
        else:
            sys.stdout.buffer.write(content)
    elif as_json:
        print_json(control.artifacts(run_id))
    else:
        rows = [(a["name"], a["mediaType"], a["size"]) for a in control.artifacts(run_id)]
        print_table(("NAME", "TYPE", "BYTES"), rows)


@cli.command()
def receipt(
    run_id: RunId,
    markdown: Annotated[bool, typer.Option("--markdown", help="For a pull request.")] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show what ran, what was observed, and why it stopped."""
    found = connect(url).receipt(run_id)
    if as_json:
        print_json(found)
    else:
        say(as_markdown(found) if markdown else as_text(found))
