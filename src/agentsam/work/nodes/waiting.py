"""A node that waits for an event, a time or a poller, with no model and no process."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentsam import pollers
from agentsam.contracts.graph import Wait
from agentsam.exam.gates import site_for
from agentsam.work import outputs
from agentsam.work.nodes.command import command_passes
from agentsam.work.scope import Scope


async def wait_for(scope: Scope, key: str, wait: Wait, tree: str, inputs: dict[str, Any]) -> Any:
    await scope.mark(key, "waiting")
    run, name = scope.run, f"{key}/wait"

    def filled(template: str, escape: Callable[[str], str] = str) -> str:
        if whole := outputs.PLACEHOLDER.fullmatch(template):
            return outputs.as_text(inputs[whole[1]])
        return outputs.PLACEHOLDER.sub(lambda m: escape(outputs.as_text(inputs[m[1]])), template)

    async def poll(check: Callable[..., Any], *arguments: Any) -> Any:
        return await run.poll(name, check, *arguments, interval=wait.interval, timeout=wait.timeout)

    if wait.event is not None:
        return await run.wait_for_event(filled(wait.event), timeout=wait.timeout, name=name)
    if wait.url is not None:
        url = filled(wait.url, lambda text: quote(text, safe=""))
        if wait.field is None:
            return {"status": await poll(pollers.http_status, url)}
        values = None if wait.equals is None else [wait.equals]
        return await poll(pollers.json_field, url, wait.field, values)
    if wait.file is not None:
        path: Path = await poll(pollers.file_exists, run.project.root / filled(wait.file))
        return {"path": str(path)}
    if wait.command is not None:
        command = scope.job.task.commands[wait.command]
        site = site_for(command, scope.job.gate_site)
        ended = await poll(command_passes, run.project.root, command, site, tree, inputs)
        return {"exitCode": ended.exit_code, "output": ended.output}
    await run.sleep(name, datetime.fromisoformat(wait.until) if wait.until else wait.duration or 0)
    return None
