"""`agentsam init`."""

from typing import Annotated

import typer

from agentsam.cli.output import Json, commands, print_json, say
from agentsam.control.setup.init import initialise
from agentsam.system.project import Project

cli = commands()


@cli.command()
def init(
    gates: Annotated[
        list[str] | None,
        typer.Option("--gate", metavar="CMD", help="Use this check instead of the detected ones."),
    ] = None,
    json: Json = False,
) -> None:
    """Detect the project's test command and write agentsam.toml."""
    done = initialise(Project.find(), gates or ())
    if json:
        return print_json(done)
    say(f"{'Wrote' if done['created'] else 'Added [task] to'} {done['path']}.")
    for gate in done["gates"]:
        say(f"  Gate: {gate['command']}  (from {gate['source']})")
    if not done["gates"]:
        say("  No test command was found. Put yours in `gates`, or runs will prove nothing.")
    say("Choose an agent there and commit the file. Then:")
    say("  agentsam doctor")
    return say('  agentsam run start "What to do"')
