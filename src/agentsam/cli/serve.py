"""`agentsam serve`."""

import os
from typing import Annotated

import typer

from agentsam.cli.output import commands, say, warn
from agentsam.cli.worker import AppOption
from agentsam.control import tokens
from agentsam.control.wiring import open_app

cli = commands()


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 8787,
    app: AppOption = None,
    worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Also work on runs in this process.")
    ] = True,
) -> None:
    """Serve the HTTP API and Studio. Every request needs a token."""
    import logging

    from agentsam.server.service import Service

    # Taken out, so that no agent or gate inherits the right to approve its own work.
    given = os.environ.pop(tokens.TOKEN_VARIABLE, "").strip()
    opened = open_app(app)
    service = Service(opened, host, port, token=given and tokens.check_token(given), worker=worker)
    if not given and (first := tokens.create_first(opened)):
        say(f"The operator's token, which is shown only this once: {first}")
    elif not given and all(token["revokedAt"] for token in tokens.listed(opened)):
        warn("Every token is revoked. Make one with: agentsam token create NAME --scope operate")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")  # AGENTSAM_LOG has its own
    logging.getLogger("agentsam.server").setLevel(logging.INFO)
    service.work(lambda: say(f"Serving on {service.url}"))
