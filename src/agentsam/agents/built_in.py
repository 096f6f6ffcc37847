"""This package's workflows, by name. Their code is imported when a run first needs it."""

from agentsam.engine.registry import Workflow

COWORKER = Workflow("agent.coworker", "agentsam.agents.work:coworker")
WORKFLOWS: tuple[Workflow, ...] = (COWORKER,)
