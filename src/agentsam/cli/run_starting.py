"""`agentsam run start`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from agentsam.cli.output import Json, commands, one_line, option, print_json, say, warn
from agentsam.cli.run_common import (
    AppReference,
    Detach,
    Url,
    Wait,
    carry_on,
    check_mode,
    connect,
    json_or_text,
)
from agentsam.contracts.errors import invalid

cli = commands()


@cli.command()
def start(
    objective: Annotated[str | None, typer.Argument(help="What to do.")] = None,
    task: Annotated[Path | None, option("--task", "FILE", "A task in YAML or JSON.")] = None,
    cookbook: Annotated[str | None, option("--cookbook", "ID", "A cookbook to run.")] = None,
    preset: Annotated[str | None, option("--preset", "ID", "A cookbook's preset.")] = None,
    inputs: Annotated[list[str] | None, option("--input", "KEY=VALUE", "An input.")] = None,
    model: Annotated[
        str | None, option("--model", "PROVIDER:NAME", "The built-in agent's model.")
    ] = None,
    base_url: Annotated[str | None, option("--base-url", "URL", "The model's server.")] = None,
    agent: Annotated[str | None, option("--agent", "NAME", "An outside agent.")] = None,
    agent_command: Annotated[
        str | None, option("--agent-command", "CMD", "Any program; it reads the prompt.")
    ] = None,
    gates: Annotated[
        list[str] | None, option("--gate", "CMD", "A check that must pass, run in this folder.")
    ] = None,
    allow_edit: Annotated[
        list[str] | None, option("--allow-edit", "GLOB", "Protected files that may change.")
    ] = None,
    keep_green: Annotated[
        bool, typer.Option("--keep-green", help="The work is meant to change no behaviour.")
    ] = False,
    known_failures: Annotated[
        list[str] | None, option("--known-failure", "TEST", "A test that may go on failing.")
    ] = None,
    max_revisions: Annotated[
        int | None, option("--max-revisions", "N", "How often failures go back (2).")
    ] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Wait for a person's yes.")] = False,
    runtime: Annotated[
        str | None, option("--runtime", "NAME", "local, sandbox, srt, container or a machine.")
    ] = None,
    repository: Annotated[
        str | None, option("--repository", "URL[#BRANCH]", "Work on it, and push the result.")
    ] = None,
    issue: Annotated[
        str | None, option("--issue", "REF", "Take the task from an issue: its number or URL.")
    ] = None,
    pr: Annotated[bool, typer.Option("--pr", help="Open a pull request and follow it.")] = False,
    base: Annotated[
        str | None, option("--base", "BRANCH", "Where the pull request goes (this branch).")
    ] = None,
    from_run: Annotated[str | None, option("--from", "RUN", "Start on that run's result.")] = None,
    attempts: Annotated[
        int | None, option("--attempts", "N", "Try N times, and keep the best proven.")
    ] = None,
    attempt_agents: Annotated[
        list[str] | None, option("--attempt-agent", "NAME", "Another agent, or PROVIDER:MODEL.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the graph and the prompts; run nothing.")
    ] = False,
    detach: Detach = False,
    wait: Wait = False,
    app: AppReference = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Start a task. Exits 0 if accepted, 1 if not, 2 on bad input and 3 while it waits."""
    from agentsam.contracts.authored import explaining
    from agentsam.contracts.requests import TaskRequest
    from agentsam.contracts.task import Task
    from agentsam.control.runtimes import lack_of_sandbox
    from agentsam.system.authored_files import AuthoredFile

    check_mode(detach, wait)
    file = AuthoredFile.read(task) if task else None
    control = connect(url, app, starting=True)
    with explaining(lambda at: _flag(str(at[0]))):
        request = TaskRequest(
            objective=objective,
            task=file.parse(Task) if file else None,
            cookbook=cookbook,
            preset=preset,
            inputs=dict(map(_pair, inputs or ())),
            gates=gates or [],
            folder="" if repository else control.project.folder_here(),
            allow_edit=allow_edit or [],
            keep_green=keep_green,
            known_failures=known_failures or [],
            max_revisions=max_revisions,
            approve=approve,
            model=model,
            base_url=base_url,
            agent=agent,
            agent_command=agent_command,
            runtime=runtime,
            repository=repository,
            issue=issue,
            pr=pr,
            base=base,
            from_run=from_run,
            attempts=attempts,
            attempt_agents=attempt_agents or [],
        )
    if dry_run:
        shown = control.preview(request, file)
        return print_json(shown) if as_json else _show(shown)
    run_id = control.start(request, file)
    if not url and (lack := lack_of_sandbox(control.project, runtime)):
        warn(lack)
    if not detach:
        warn(f"Run {run_id}")
    return carry_on(control, run_id, detach, wait, as_json)


def _flag(field: str) -> str:
    names = {
        "objective": "The objective",
        "gates": "--gate",
        "inputs": "--input",
        "known_failures": "--known-failure",
        "from_run": "--from",
        "attempt_agents": "--attempt-agent",
        "folder": "This folder",
    }
    return names.get(field, f"--{field.replace('_', '-')}")


def _pair(text: str) -> tuple[str, Any]:
    """A list or a mapping is JSON. Anything else stays text, so that 1.10 is not 1.1."""
    key, equals, value = text.partition("=")
    if not equals:
        raise invalid(f"--input takes KEY=VALUE, not {text!r}.")
    return key, json_or_text(value) if value.startswith(("[", "{")) else value


def _show(shown: dict[str, Any]) -> None:
    def draw(node: dict[str, Any], depth: int) -> None:
        inputs = ", ".join(binding["from"] for binding in node["inputs"]) or "nothing"
        shape = f"{node['strategy']}, {node['kind']}: {inputs} -> {node['output']['type']}"
        say(f"{'  ' * depth}{node['id']} ({shape}) {one_line(node['objective'], 60)}")
        for criterion in node.get("acceptance", {}).get("criteria", ()):
            kind = " ".join(criterion["evaluator"].values())
            say(f"{'  ' * depth}  {'must' if criterion['required'] else 'should'} pass: {kind}")
        for child in node["nodes"]:
            draw(child, depth + 1)

    draw(shown["graph"]["nodes"][0], 0)
    for name, prompt in shown["prompts"].items():
        say(f"\n--- The prompt of {name}\n{prompt['text']}")
