"""`agentsam index`."""

import sys
from collections import Counter
from typing import Annotated

import typer

from agentsam.cli.output import Json, commands, print_json, print_table, say
from agentsam.control import knowledge
from agentsam.system.project import Project

cli = commands()


def show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"Indexing: {done:,} of {total:,} files" if done < total else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


@cli.command()
def index(
    skipped: Annotated[
        bool, typer.Option("--skipped", help="List each file that is left out, and why.")
    ] = False,
    json: Json = False,
) -> None:
    """Bring the repository's index up to date."""
    report = knowledge.index(Project.find(), show_progress)
    if json:
        return print_json(report)
    files, parsed = report["files"], report["filesParsed"]
    say(f"{files:,} files are indexed as {report['generationId']}; {parsed:,} were parsed.")
    if skipped:
        print_table(("SKIPPED", "REASON"), ((s["path"], s["reason"]) for s in report["skipped"]))
    elif reasons := Counter(item["reason"] for item in report["skipped"]):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        say(f"Skipped: {counts}. --skipped lists them.")
    return None
