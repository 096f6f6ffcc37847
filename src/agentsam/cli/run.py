"""`agentsam run`."""

from agentsam.cli import run_deciding, run_following, run_reading, run_results, run_starting
from agentsam.cli.output import commands

cli = commands("Start a task, follow it, decide on it and take its result.")
for part in (run_starting, run_reading, run_deciding, run_results, run_following):
    cli.add_typer(part.cli)
