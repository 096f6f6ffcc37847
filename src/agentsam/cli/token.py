"""`agentsam token`."""

from typing import Annotated

import typer

from agentsam.cli.output import Json, commands, local_time, print_json, print_table, say, warn
from agentsam.cli.worker import AppOption
from agentsam.control import tokens
from agentsam.control.wiring import open_app, open_existing_app

cli = commands("Make, list and revoke the tokens that `agentsam serve` accepts.")


@cli.command()
def create(
    name: Annotated[str, typer.Argument(help="Who holds it. Decisions are recorded under it.")],
    scope: Annotated[
        list[str] | None, typer.Option(help="operate or approve. Every token may read.")
    ] = None,
    app: AppOption = None,
    as_json: Json = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    scopes = [part for given in scope or () for part in given.split(",")]
    made = tokens.create(open_app(app), name, scopes)
    if as_json:
        print_json(made)
    else:
        warn(f"The token of {name}, who may {', '.join(made['scopes'])}:")
        say(made["token"])


@cli.command("list")
def list_tokens(app: AppOption = None, as_json: Json = False) -> None:
    """Show each token's name and scopes."""
    found = tokens.listed(open_existing_app(app))
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (t["name"], " ".join(t["scopes"]), _time(t["createdAt"]), _time(t["revokedAt"]))
            for t in found
        ]
        print_table(("NAME", "SCOPES", "MADE", "REVOKED"), rows)
    else:
        say("There are no tokens. Make one with: agentsam token create NAME --scope operate")


@cli.command()
def revoke(name: str, app: AppOption = None, as_json: Json = False) -> None:
    """Refuse a token from now on, and end its open streams."""
    tokens.revoke(open_existing_app(app), name)
    if as_json:
        print_json({"revoked": name})
    else:
        say(f"Revoked {name}.")


def _time(epoch_ms: int | None) -> str:
    return "" if epoch_ms is None else local_time(epoch_ms)
