"""`agentsam init`."""

from typing import Annotated, Any

import typer

from agentsam.cli.output import Json, commands, print_json, say
from agentsam.contracts.errors import invalid
from agentsam.control.setup.init import initialise
from agentsam.system.project import Project

cli = commands()


@cli.command()
def init(
    gates: Annotated[
        list[str] | None,
        typer.Option("--gate", metavar="CMD", help="Use this check instead of the detected ones."),
    ] = None,
    hook: Annotated[
        str | None,
        typer.Option(metavar="AGENT", help="Add a stop hook to claude, codex or gemini."),
    ] = None,
    ci: Annotated[
        str | None, typer.Option(metavar="github", help="Add a workflow for pull requests.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="URL", help="Where that workflow gets agentsam.")
    ] = None,
    json: Json = False,
) -> None:
    """Detect the project's test command and write agentsam.toml, or add a hook or a workflow."""
    from agentsam.control.setup.stop_hooks import add_stop_hook, hooked_agent

    project = Project.find()
    if source is not None and ci is None:
        raise invalid("--source goes with --ci.")
    if hook is None and ci is None:
        done = initialise(project, gates or ())
        return print_json(done) if json else _report_settings(done)
    if gates:
        raise invalid("Run `agentsam init --gate CMD` by itself first; the check reads that file.")
    if project.git_folder is None:
        raise invalid(f"{project.root} is not in a git repository; run `git init` there first.")
    added = {}
    if hook is not None:
        hooked_agent(hook)  # before anything is written
    if ci is not None:
        from agentsam.control.setup.ci import add_workflow

        added["ci"] = add_workflow(project, ci, source)
    if hook is not None:
        added["hook"] = add_stop_hook(project, hook)
    if json:
        return print_json(added)
    for done in added.values():
        say(f"Wrote {done['path']}." if done["changed"] else f"{done['path']} has it already.")
        say(f"  {done['next']}")
    return None


def _report_settings(done: dict[str, Any]) -> None:
    say(f"{'Wrote' if done['created'] else 'Added [task] to'} {done['path']}.")
    for gate in done["gates"]:
        say(f"  Gate: {gate['command']}  (from {gate['source']})")
    if not done["gates"]:
        say("  No test command was found. Put yours in `gates`, or runs will prove nothing.")
    say("Choose an agent there and commit the file. Then:")
    say("  agentsam doctor")
    say('  agentsam run start "What to do"')
