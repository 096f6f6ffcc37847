"""`agentsam knowledge`."""

from typing import Annotated

import typer

from agentsam.cli.index import show_progress
from agentsam.cli.output import Json, commands, print_json, say, warn
from agentsam.control import knowledge
from agentsam.system.project import Project

cli = commands("Search the repository's index, and see whether it helped.")


@cli.callback()
def _group() -> None:
    pass


@cli.command(context_settings={"ignore_unknown_options": True})
def retrieval(
    question: Annotated[str, typer.Argument(help="Any text: a question, a name, a stack trace.")],
    limit: Annotated[int, typer.Option(min=1, help="Excerpts at most.")] = 10,
    max_bytes: Annotated[int | None, typer.Option(min=0, help="Their size at most.")] = None,
    path: Annotated[list[str] | None, typer.Option(help="A file known to matter.")] = None,
    json: Json = False,
) -> None:
    """Bring the index up to date, and show the best evidence for a question."""
    found = knowledge.retrieve(
        Project.find(), question, limit, path or (), max_bytes, show_progress
    )
    if json:
        return print_json(found.to_wire())
    for item in found.evidence:
        say(f"--- {item.ref} ({item.reason})\n{item.text}\n")
    for warning in found.receipt.get("warnings", ()):
        warn(warning)
    return say(f"{len(found.evidence)} excerpts, {found.receipt['bytesInjected']:,} bytes.")
