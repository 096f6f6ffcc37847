"""`agentsam worker`."""

from typing import Annotated

import typer

from agentsam.cli.output import commands
from agentsam.control.wiring import open_app
from agentsam.engine.host import DEFAULT_CONCURRENCY

cli = commands()

AppOption = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:ATTRIBUTE", help="Use this App's store and workflows."),
]


@cli.command()
def worker(
    app: AppOption = None,
    lease: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="How soon another worker takes over if this one dies."
        ),
    ] = None,
    concurrency: Annotated[int, typer.Option(help="Runs at a time.")] = DEFAULT_CONCURRENCY,
    queue: Annotated[list[str] | None, typer.Option(help="Serve only these queues.")] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing is running or due.")
    ] = False,
) -> None:
    """Work on runs, and fire timers and pollers, until stopped."""
    open_app(app).work(until_idle=until_idle, concurrency=concurrency, lease=lease, queues=queue)
