"""`agentsam mcp`."""

from pathlib import Path
from typing import Annotated

import typer

from agentsam.cli.output import commands

cli = commands()


@cli.command()
def mcp(
    project: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="A folder of the repository.")
    ] = Path(),
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Offer only retrieval and looking at runs.")
    ] = False,
    any_gate: Annotated[
        bool, typer.Option("--any-gate", help="Let the client give shell commands as gates.")
    ] = False,
) -> None:
    """Serve retrieval and run control to another agent over stdio, but never approval."""
    from agentsam.mcp.server import serve

    serve(project, read_only=read_only, any_gate=any_gate)
