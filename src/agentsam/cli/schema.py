"""`agentsam schema`."""

from typing import Annotated

import typer

from agentsam.cli.output import Json, commands, print_json, say

cli = commands()


@cli.command(no_args_is_help=False)
def schema(
    name: Annotated[str | None, typer.Argument(help="Such as task or agentsam.task.v1.")] = None,
    as_json: Json = False,
) -> None:
    """Print a document's JSON Schema, for editors and validators, or list them."""
    from agentsam.contracts.schemas import SCHEMAS, json_schema

    if name is not None:
        print_json(json_schema(name))
    elif as_json:
        print_json(list(SCHEMAS))
    else:
        say("\n".join(SCHEMAS))
