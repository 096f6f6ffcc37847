"""This package's workflows, by name. Their code is imported when a run first needs it."""

from agentsam.engine.registry import Workflow

TASK = Workflow("agentsam.task", "agentsam.work.workflows:task", "agent_runs")
NODE = Workflow("agentsam.node", "agentsam.work.workflows:node")
WORKFLOWS = (TASK, NODE)
