"""This package's workflows, by name. Their code is imported when a run first needs it."""

from agentsam.engine.registry import Workflow

TASK = Workflow("agentsam.task", "agentsam.work.workflows:task", "agent_runs")
NODE = Workflow("agentsam.node", "agentsam.work.workflows:node")
ATTEMPTS = Workflow("agentsam.attempts", "agentsam.work.following.attempts:attempts", "agent_runs")
PULL_REQUEST = Workflow(
    "agentsam.pull_request", "agentsam.work.following.pull_request:pull_request", "agent_runs"
)
WORKFLOWS = (TASK, NODE, ATTEMPTS, PULL_REQUEST)
