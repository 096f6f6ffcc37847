"""`agentsam queue`."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from agentsam.cli.output import Json, commands, local_time, print_json, print_table, say, span
from agentsam.cli.worker import AppOption
from agentsam.contracts.errors import invalid
from agentsam.control import queues
from agentsam.control.wiring import open_existing_app

cli = commands("Show the backlog, and deal with dead letters and old runs.")
cli.info.no_args_is_help = False

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)]
All = Annotated[bool, typer.Option("--all", help="Every dead letter.")]


def _show(
    app: str | None,
    json: bool,
    part: str,
    header: Sequence[str],
    cells: Callable[[dict[str, Any]], Sequence[Any]],
) -> None:
    rows = queues.status(open_existing_app(app))[part]
    if json:
        print_json({part: rows})
    else:
        print_table(header, (["-" if c is None else c for c in cells(row)] for row in rows))


@cli.callback(invoke_without_command=True)
def _default(context: typer.Context, app: AppOption = None, json: Json = False) -> None:
    if context.invoked_subcommand is None:
        backlog(app, json)
    elif app or json:
        raise invalid(f"Put the options after '{context.invoked_subcommand}'.")


@cli.command()
def backlog(app: AppOption = None, json: Json = False) -> None:
    """Count each queue's runs. This is the default."""
    header = (
        "QUEUE",
        "PRIORITY",
        "LIMIT",
        "COST",
        "QUEUED",
        "RUNNING",
        "WAITING",
        "DEAD",
        "OLDEST",
    )
    keys = ("name", "priority", "concurrency", "costClass", "queued", "running", "waiting")

    def cells(queue: dict[str, Any]) -> Sequence[Any]:
        oldest = queue["oldestQueuedMs"]
        return (*(queue[key] for key in keys), queue["deadLetters"], oldest and span(oldest))

    _show(app, json, "queues", header, cells)


@cli.command("dead-letters")
def dead_letters(app: AppOption = None, json: Json = False) -> None:
    """List the runs that used up their retries, checks or crashes."""

    def cells(letter: dict[str, Any]) -> Sequence[Any]:
        where = letter["runId"], letter["workflow"], letter["destination"]
        return (*where, local_time(letter["createdAt"]), letter["error"]["message"])

    _show(app, json, "deadLetters", ("RUN", "WORKFLOW", "IN", "SINCE", "ERROR"), cells)


@cli.command()
def breakers(app: AppOption = None, json: Json = False) -> None:
    """List the circuit breakers."""

    def cells(breaker: dict[str, Any]) -> Sequence[Any]:
        retry_at = breaker["retryAt"] and local_time(breaker["retryAt"])
        return breaker["name"], breaker["state"], breaker["failures"], retry_at

    _show(app, json, "breakers", ("BREAKER", "STATE", "FAILURES", "NEXT TRY"), cells)


@cli.command()
def workers(app: AppOption = None, json: Json = False) -> None:
    """List the workers that are alive."""

    def cells(worker: dict[str, Any]) -> Sequence[Any]:
        served = ", ".join(worker["queues"] or ["all"])
        runtimes, workflows = ", ".join(worker["runtimes"]), ", ".join(worker["workflows"])
        return worker["id"], served, runtimes, worker["rootRunId"], workflows

    _show(app, json, "workers", ("WORKER", "QUEUES", "RUNTIMES", "ONLY RUN", "WORKFLOWS"), cells)


@cli.command()
def redrive(ids: Ids = None, all: All = False, app: AppOption = None, json: Json = False) -> None:
    """Retry dead letters from their failed steps, as new runs."""
    redriven = queues.redrive(open_existing_app(app), _chosen(ids, all))
    lines = [f"{old} goes on as {new}." for old, new in redriven.items()]
    _report(json, {"redriven": redriven}, "\n".join(lines) or "There is nothing to redrive.")


@cli.command()
def discard(ids: Ids = None, all: All = False, app: AppOption = None, json: Json = False) -> None:
    """Give up on dead letters. Their runs stay until they are pruned."""
    discarded = queues.discard(open_existing_app(app), _chosen(ids, all))
    _report(json, {"discarded": discarded}, f"Dead letters discarded: {len(discarded)}.")


@cli.command()
def prune(
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Such as 30d. Default: idle_retention_ttl.")
    ] = None,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Also delete the ledger's entries of that age.")
    ] = False,
    app: AppOption = None,
    json: Json = False,
) -> None:
    """Delete runs that ended long enough ago, with all that they kept."""
    if feedback and older_than is None:
        raise invalid("--feedback needs --older-than, since idle_retention_ttl is for runs.")
    opened = open_existing_app(app)
    entries = queues.prune_feedback(opened, older_than) if feedback and older_than else 0
    pruned = queues.prune(opened, older_than)
    text = f"Runs pruned: {len(pruned)}." + (f" Ledger entries: {entries}." if feedback else "")
    _report(json, {"pruned": pruned, "ledgerEntries": entries}, text)


def _chosen(ids: list[str] | None, all: bool) -> list[str] | None:
    if bool(ids) == all:
        raise invalid("Give either the ids of dead letters or --all.")
    return ids or None


def _report(json: bool, document: dict[str, Any], text: str) -> None:
    if json:
        print_json(document)
    else:
        say(text)
