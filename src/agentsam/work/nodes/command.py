"""A node that a command works on."""

import asyncio
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentsam.contracts.acceptance import Command
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Evidence
from agentsam.contracts.graph import Node
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import milliseconds
from agentsam.engine.step_context import current_step
from agentsam.exam.gates import site_for, step_seconds
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import Workspace
from agentsam.system.process import CommandResult, run_command, shell
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.delivery import commit_tree
from agentsam.work import outputs
from agentsam.work.scope import Scope

_MAX_VARIABLE_CHARACTERS = 16_000
_MAX_POLLED_CHARACTERS = 64 * 1024


@dataclass(frozen=True)
class Done:
    tree: str
    text: str
    duration_ms: int


async def run_node_command(
    scope: Scope, node: Node, tree: str, inputs: dict[str, Any]
) -> tuple[Any, str, Evidence]:
    """Its value, the tree that it leaves, and the evidence that it exited with 0."""
    command, key = scope.job.task.commands[node.execution.command or ""], scope.key(node)
    site = site_for(command, scope.job.gate_site)
    done = await scope.run.step(
        f"{key}/command",
        _execute,
        scope.run.project,
        command,
        site,
        tree,
        inputs,
        node.writes,
        label=f"Run {command.shown}",
        timeout=step_seconds(command),
        reserve=Usage(tool_calls=1),
    )
    evidence = Evidence(
        id=f"{key}/command",
        kind="command",
        status="pass",
        summary=f"{command.run}: exit status 0",
        ref=f"{key}/command",
        tree=tree,
        data={"command": command.run, "exitCode": 0, "durationMs": done.duration_ms},
    )
    await scope.add_evidence(evidence)
    schema = None if node.execution.wait else outputs.schema_of(node.output)
    try:
        value = done.text.strip() if schema is None else outputs.parse(done.text, schema)
    except ValueError as error:
        message = f"The output of {key!r} does not fit its contract: {error}."
        raise AgentsamError("output_invalid", message) from None
    return value, done.tree, evidence


def input_variables(inputs: dict[str, Any]) -> dict[str, str]:
    """Short inputs by name, so that a shell command needs no JSON parser."""
    texts = {name: outputs.as_text(value) for name, value in inputs.items()}
    return {
        f"AGENTSAM_INPUT_{name.upper().replace('-', '_')}": text
        for name, text in texts.items()
        if len(text) <= _MAX_VARIABLE_CHARACTERS and "\0" not in text
    }


async def _execute(
    project: Project,
    command: Command,
    site: RuntimeSpec,
    tree: str,
    inputs: dict[str, Any],
    writes: bool,
) -> Done:
    step = current_step()
    env = input_variables(inputs) | {"AGENTSAM_IDEMPOTENCY_KEY": step.idempotency_key}
    ran, written, tree = await _run(project, command, site, tree, inputs, env, writes)
    printed = redact(ran.output, site.secrets)
    step.attach(step.name, printed)
    if ran.exit_code != 0:
        how = "timed out" if ran.exit_code is None else f"exited with status {ran.exit_code}"
        message = f"`{command.shown}` {how}. {printed.strip()[-600:]}".strip()
        raise AgentsamError("command_failed", message)
    text = printed if written is None else redact(written.decode(errors="replace"), site.secrets)
    return Done(tree, text, ran.duration_ms)


async def command_passes(
    root: Path, command: Command, site: RuntimeSpec, tree: str, inputs: dict[str, Any]
) -> CommandResult | None:
    """The check of a node that waits for a command. Runs store this function's name."""
    env = input_variables(inputs)
    ran, _, _ = await _run(Project(root), command, site, tree, inputs, env, writes=False)
    if ran.exit_code != 0:
        return None
    printed = redact(ran.output, site.secrets)[-_MAX_POLLED_CHARACTERS:]
    return CommandResult(0, printed, ran.duration_ms)


async def _run(
    project: Project,
    command: Command,
    site: RuntimeSpec,
    tree: str,
    inputs: dict[str, Any],
    env: dict[str, str],
    writes: bool,
) -> tuple[CommandResult, bytes | None, str]:
    """How it ended, what it wrote as its output, and the tree that it leaves."""
    document, seconds = json.dumps(inputs).encode(), milliseconds(command.timeout) / 1000
    if command.host:
        return *await _on_host(project, command, site, tree, env, document, seconds), tree
    async with Workspace(project, site) as workspace:
        await workspace.restore(tree)
        ran = await workspace.run(
            command.script,
            env=env | _exchange("{exchange}"),
            files={"inputs.json": document},
            collect=["output"],
            timeout=seconds,
        )
        return ran, ran.collected.get("output"), await workspace.snapshot() if writes else tree


def _exchange(folder: str) -> dict[str, str]:
    return {"AGENTSAM_INPUTS": f"{folder}/inputs.json", "AGENTSAM_OUTPUT": f"{folder}/output"}


async def _on_host(
    project: Project,
    command: Command,
    site: RuntimeSpec,
    tree: str,
    env: dict[str, str],
    inputs: bytes,
    seconds: float,
) -> tuple[CommandResult, bytes | None]:
    commit = await asyncio.to_thread(commit_tree, project, site.start, tree, "Work by agentsam")
    with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
        Path(folder, "inputs.json").write_bytes(inputs)
        env = site.host_variables() | site.named_secrets() | env | _exchange(folder)
        ran = await run_command(
            shell(command.script),
            cwd=project.root,
            env=env | {"AGENTSAM_COMMIT": commit},
            timeout=seconds,
        )
        output = Path(folder, "output")
        return ran, output.read_bytes() if output.is_file() else None
