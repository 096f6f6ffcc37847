"""`agentsam catalog`."""

from pathlib import Path
from typing import Annotated

import typer

from agentsam.cli.output import FAILED, Json, commands, print_json, print_table, say
from agentsam.system.project import Project

cli = commands("Skills, cookbooks, presets and rubrics: the package's and this project's.")
Kind = Annotated[str, typer.Argument(help="skill, cookbook, preset, rubric or fixture.")]


@cli.command("list")
def list_entries(
    kind: Annotated[str | None, typer.Argument(help="Only this kind, such as skills.")] = None,
    as_json: Json = False,
) -> None:
    """Show each entry with its version and where it comes from."""
    from agentsam.catalog.entries import kind_named
    from agentsam.control.catalog import listing

    found = listing(Project.find())
    if kind:
        found = {(plural := f"{kind_named(kind)}s"): found[plural]}
    if as_json:
        return print_json(found)
    rows = [
        (row["kind"], row["id"], row.get("version", "-"), row.get("source", "-"), said)
        for rows in found.values()
        for row in rows
        for said in [f"BROKEN: {row['problem']}" if "problem" in row else row["description"]]
    ]
    return print_table(("KIND", "ID", "VERSION", "FROM", "DESCRIPTION"), rows)


@cli.command()
def show(
    entry: Annotated[str, typer.Argument(help="ID, or KIND/ID.")], as_json: Json = False
) -> None:
    """Show an entry's inputs, its hash and its files."""
    from agentsam.control import catalog

    shown = catalog.show(Project.find(), entry)
    if as_json:
        return print_json(shown)
    say(f"{shown['kind']} {shown['id']}, version {shown['version']}, from the {shown['source']}")
    say(f"SHA-256 {shown['sha256']}\n{shown['description']}")
    if "inputs" in shown:
        say("It needs an agent." if shown["needsAgent"] else "It needs no model.")
    for item in shown.get("inputs", ()):
        default = "" if item["default"] is None else f", {item['default']} by default"
        required = ", required" if item["required"] else ""
        say(f"  {item['name']} ({item['type']}{required}{default})")
        if item["description"]:
            say(f"      {item['description']}")
    for name, text in shown["files"].items():
        say(f"\n--- {name}\n{text.rstrip()}")
    return None


@cli.command()
def validate(
    path: Annotated[Path | None, typer.Argument(help="An entry that is not in place yet.")] = None,
    as_json: Json = False,
) -> None:
    """Read every entry and compile what can run. Exits 1 if any has a mistake."""
    from agentsam.control import catalog

    report = catalog.validate(Project.find(), path)
    if as_json:
        print_json(report)
    else:
        say("\n".join(report["problems"]) or f"All {report['entries']} entries are valid.")
    raise typer.Exit(0 if report["ok"] else FAILED)


@cli.command()
def new(
    kind: Kind,
    name: Annotated[str, typer.Argument(metavar="ID")],
    copy: Annotated[
        bool, typer.Option("--copy", help="Start the next version of an entry that exists.")
    ] = False,
    into: Annotated[
        Path | None, typer.Option(help="Write it here, as a candidate, and not into the catalog.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a new entry into agentsam-catalog/."""
    from agentsam.control import catalog

    written = catalog.new(Project.find(), kind, name, copy, into)
    return print_json({"written": written}) if as_json else say("\n".join(written))
