"""The `agentsam` command. Each subcommand's module is imported only when it is used."""

import io
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from agentsam.cli.output import print_json, say_that_it_is_local, warn
from agentsam.contracts.codes import meaning_of
from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.system.project import Project

# Each is a module of this package with a Typer named `cli`.
COMMANDS = (
    "check",
    "demo",
    "init",
    "doctor",
    "run",
    "worker",
    "studio",
    "serve",
    "token",
    "index",
    "knowledge",
    "queue",
    "schedule",
    "runtime",
    "catalog",
    "feedback",
    "brand",
    "schema",
    "mcp",
)
_LOCAL_ONLY = ("check", "studio", "token", "queue", "schedule", "mcp")


class _LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(f"There is no command {cmd_name!r}.{suggestion(cmd_name, COMMANDS)}")
        command = typer.main.get_command(import_module(f"agentsam.cli.{cmd_name}").cli)
        command.name = cmd_name
        return command


cli = typer.Typer(
    cls=_LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"agentsam {version('agentsam')}")
        raise typer.Exit


@cli.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Proves a change by its tests, whether you, your agent or ours made it.

    \b
    Judge your present change, with no agent or key:
      agentsam check
    Have that done whenever your own agent wants to stop:
      agentsam init --hook claude
    Hand over a task, and get back a proven branch:
      agentsam run start "Fix the failing test" --agent codex
    Read the result, and take it into your files:
      agentsam run diff last
      agentsam run apply last
    Watch a whole task in a throwaway repository:
      agentsam demo
    Find out what this machine lacks:
      agentsam doctor
    """
    if context.invoked_subcommand in _LOCAL_ONLY:
        say_that_it_is_local(context.invoked_subcommand)
    if (project := Project.find()).apply_note.exists():
        from agentsam.trees.applying import finish_interrupted

        if told := finish_interrupted(project):
            warn(f"agentsam: {told}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as on standard error, in any locale
    try:
        cli(prog_name="agentsam")
    except AgentsamError as error:
        if "--json" in sys.argv:
            print_json({"error": {"code": error.code, "message": error.message}})
        warn(f"agentsam: {error.message}")
        sys.exit(meaning_of(error.code).exit_status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
