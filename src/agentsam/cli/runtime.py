"""`agentsam runtime`."""

from pathlib import Path
from typing import Annotated

import typer

from agentsam.cli.output import Json, commands, print_json, print_table, say
from agentsam.control import runtimes
from agentsam.system.project import Project

cli = commands("The places where commands can run.")


@cli.command("list")
def list_(json: Json = False) -> None:
    """Show each runtime, and try whether it can be used now."""
    listed = runtimes.list_runtimes(Project.find())
    if json:
        return print_json({"runtimes": listed})
    rows = []
    for entry in listed:
        runtime = entry["runtime"]
        offered = ",".join(sorted(name for name, has in runtime["capabilities"].items() if has))
        system = f"{runtime['os']}/{runtime['architecture']}"
        rows.append((entry["id"], runtime["status"], entry["destination"] or "-", system, offered))
    print_table(("NAME", "STATUS", "DESTINATION", "SYSTEM", "CAPABILITIES"), rows)
    if problems := [entry["problem"] for entry in listed if entry["problem"]]:
        say("\n" + "\n".join(problems))
    return None


@cli.command()
def add(
    name: Annotated[str, typer.Argument(help="What --runtime will call it.")],
    destination: Annotated[str, typer.Argument(help="[USER@]HOST or ssh://[USER@]HOST[:PORT].")],
    identity: Annotated[Path | None, typer.Option(help="A private key file for ssh.")] = None,
    ssh_config: Annotated[Path | None, typer.Option(help="Used instead of ~/.ssh/config.")] = None,
    python: Annotated[str | None, typer.Option(help="Python 3.11 or later, there.")] = None,
    provider: Annotated[str, typer.Option(help="Who hosts it, such as aws.")] = "custom",
    substrate: Annotated[str, typer.Option(help="What it is, such as vm.")] = "host",
    capability: Annotated[
        list[str] | None, typer.Option(help="Something it offers, such as browser. Repeatable.")
    ] = None,
    json: Json = False,
) -> None:
    """Enrol a machine that ssh can reach."""
    entry = runtimes.add_machine(
        name,
        destination,
        identity=identity,
        ssh_config=ssh_config,
        python=python,
        provider=provider,
        substrate=substrate,
        capabilities=capability or (),
    )
    if json:
        return print_json(entry)
    system = f"{entry['runtime']['os']}/{entry['runtime']['architecture']}"
    return say(f"Enrolled {name} ({system}). Use it with `agentsam run start --runtime {name}`.")


@cli.command()
def remove(name: str, json: Json = False) -> None:
    """Forget a machine. Runs that have started on it go on using it."""
    runtimes.remove_machine(name)
    return print_json({"removed": name}) if json else say(f"Removed {name}.")
