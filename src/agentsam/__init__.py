"""A durable harness for AI agents. Models decide, machinery waits, evidence accepts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentsam.contracts.errors import AgentsamError as AgentsamError
    from agentsam.contracts.policies import Budget as Budget
    from agentsam.contracts.policies import QueuePolicy as QueuePolicy
    from agentsam.contracts.policies import Retry as Retry
    from agentsam.contracts.usage import Usage as Usage
    from agentsam.engine.app import App as App
    from agentsam.engine.run import Run as Run
    from agentsam.engine.step_context import current_step as current_step

# Resolved on first use, so that a command pays only for the layers that it needs.
_HOMES = {
    "AgentsamError": "contracts.errors",
    "App": "engine.app",
    "Budget": "contracts.policies",
    "QueuePolicy": "contracts.policies",
    "Retry": "contracts.policies",
    "Run": "engine.run",
    "Usage": "contracts.usage",
    "current_step": "engine.step_context",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agentsam' has no attribute {name!r}")
    return getattr(import_module(f"agentsam.{_HOMES[name]}"), name)
