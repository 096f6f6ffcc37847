"""`agentsam index`."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from agentsam.cli.output import (
    FAILED,
    OK,
    WAITING,
    Json,
    commands,
    local_time,
    print_json,
    print_table,
    say,
    warn,
)
from agentsam.control import knowledge
from agentsam.knowledge.indexing import Progress
from agentsam.system.project import Project

cli = commands()
_VERBS = {"files": "Indexing", "chunks": "Embedding"}
_LOG_EVERY_SECONDS = 2


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    """One line that changes on a terminal; elsewhere, a line now and then."""
    on_terminal, last = sys.stderr.isatty(), time.monotonic()

    def show(unit: str, done: int, total: int) -> None:
        nonlocal last
        line = f"{_VERBS[unit]}: {done:,} of {total:,} {unit}"
        if on_terminal:
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - last > _LOG_EVERY_SECONDS:
            last = time.monotonic()
            warn(line)

    try:
        yield show
    finally:
        if on_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def describe_vectors(semantic: dict[str, Any]) -> str:
    text = f"{semantic['embedded']:,} of {semantic['chunks']:,} chunks have a vector"
    text += f" from {semantic['model']} ({semantic['backend']})."
    if setback := semantic["setback"]:
        text += f" Run {setback['runId']} stopped: {setback['message']}"
    return text


@cli.command()
def index(
    skipped: Annotated[
        bool, typer.Option("--skipped", help="List each file that is left out, and why.")
    ] = False,
    json: Json = False,
) -> None:
    """Bring the repository's index up to date."""
    with showing_progress() as progress:
        report = knowledge.index(Project.find(), progress)
    if json:
        print_json(report)
    else:
        _print(report, skipped)
    state = (report["semantic"] or {}).get("state", "")
    raise typer.Exit({"failed": FAILED, "waiting": WAITING}.get(state, OK))


def _print(report: dict[str, Any], list_skipped: bool) -> None:
    files, parsed = report["files"], report["filesParsed"]
    say(f"Generation {report['generationId']}: {files:,} files, {parsed:,} newly parsed.")
    if list_skipped:
        print_table(("SKIPPED", "REASON"), ((s["path"], s["reason"]) for s in report["skipped"]))
    elif reasons := Counter(item["reason"] for item in report["skipped"]):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        say(f"Skipped: {counts}. --skipped lists them.")
    if semantic := report["semantic"]:
        say(f"Embedding calls: {semantic['embeddingCalls']:,}. {describe_vectors(semantic)}")
        if semantic["state"] == "waiting":
            when = f" after {local_time(semantic['wakeAt'])}" if semantic["wakeAt"] else ""
            say(f"A worker, or `agentsam index`, continues it{when}.")
