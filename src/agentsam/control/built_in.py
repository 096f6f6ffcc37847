"""The workflows behind runs that exist only over the control API."""

from typing import Any

from agentsam.engine.registry import Workflow
from agentsam.store import api_runs

GROUP = Workflow(api_runs.GROUP, f"{__name__}:group", "agent_runs")
APPROVAL = Workflow("agentsam.approval", f"{__name__}:approval", "agent_runs")
WORKFLOWS = (GROUP, APPROVAL)


async def group(run: Any) -> None:
    """Once it has a child it is done, and like any run it ends only after its attached children."""
    await run.wait_for_event(api_runs.GROUP)


async def approval(run: Any, summary: str, action: Any) -> None:
    await run.approval(api_runs.ASKED, summary, action=action)
