"""`agentsam studio`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from agentsam.cli.output import commands, say
from agentsam.cli.worker import AppOption
from agentsam.control import tokens
from agentsam.control.wiring import open_app
from agentsam.engine.app import host_of

cli = commands()


@cli.command()
def studio(
    port: Annotated[int, typer.Option(min=0, max=65_535, help="By default any free one.")] = 0,
    app: AppOption = None,
    browser: Annotated[
        bool, typer.Option("--browser/--no-browser", help="Open it, or only print the link.")
    ] = True,
    worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Also work on runs in this process.")
    ] = True,
) -> None:
    """Open Studio on this project, signed in, until Ctrl-C."""
    import tempfile
    import threading
    import webbrowser

    from agentsam.server.service import Service

    os.environ.pop(tokens.TOKEN_VARIABLE, None)  # so that no agent or gate inherits it
    opened, token = open_app(app), tokens.new_token()
    service = Service(opened, port=port, token=token, worker=worker)
    link = f"{service.url}/#token={token}"
    state = host_of(opened).project.ensure_state()

    # Every user can read a browser's command line, so it is given a private file that leads on.
    with tempfile.NamedTemporaryFile("w", dir=state, prefix="studio-", suffix=".html") as page:

        def ready() -> None:
            say(f"Studio is at {link}\nThe link signs you in until this command ends (Ctrl-C).")
            if browser:
                page.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">')
                page.flush()
                address = Path(page.name).as_uri()
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

        service.work(ready)
