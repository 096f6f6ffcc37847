"""`agentsam doctor`."""

import typer

from agentsam.cli.output import FAILED, OK, Json, commands, one_line, print_json, say
from agentsam.system.project import Project

cli = commands()
_MARKS = {True: "✓", False: "✗", None: "○"}


@cli.command()
def doctor(json: Json = False) -> None:
    """Report what is here and how to mend what is not. Exits 1 if something needed is broken."""
    from agentsam.control.setup.doctor import examine

    probes = examine(Project.find())
    broken = sum(probe.ok is False for probe in probes)
    if json:
        print_json({"ok": not broken, "checks": [vars(probe) for probe in probes]})
    else:
        width = max(len(probe.name) for probe in probes)
        for probe in probes:
            say(f"{_MARKS[probe.ok]} {probe.name:<{width}}  {one_line(probe.detail, 500)}")
            if probe.fix and not probe.ok:
                say(f"  {'':<{width}}  -> {one_line(probe.fix, 500)}")
        say(f"\nTo mend: {broken}." if broken else "\nNothing that is needed is broken.")
    raise typer.Exit(FAILED if broken else OK)
