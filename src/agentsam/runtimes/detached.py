"""Runs one command in a workspace of its own. `Workspace.detached_argv` gives the arguments."""

import asyncio
import json
import sys
from pathlib import Path

from pydantic import TypeAdapter

from agentsam.contracts.errors import AgentsamError
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import Workspace
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots


async def main(project: Project, request_tree: str) -> int:
    order = json.loads(Snapshots(project, "").read(request_tree, "order") or b"")
    has_spoken = False

    def pass_on(chunk: bytes) -> None:
        nonlocal has_spoken
        has_spoken = True
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()

    async with Workspace(
        project, TypeAdapter(RuntimeSpec).validate_python(order["site"])
    ) as workspace:
        await workspace.restore(order["tree"])
        ran = await workspace.run(order["command"], on_output=pass_on)
    if not has_spoken:  # the output of a failed setup is not streamed
        pass_on(ran.output.encode())
    return 1 if ran.exit_code is None else ran.exit_code


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main(Project(Path(sys.argv[1])), sys.argv[2])))
    except AgentsamError as error:
        sys.exit(error.message)
