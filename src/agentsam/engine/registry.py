"""The workflows that a process has loaded, by name."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.values import check_name
from agentsam.engine import codec

WorkflowFunction = Callable[..., Awaitable[Any]]


@dataclass(frozen=True)
class Workflow:
    name: str
    source: WorkflowFunction | str | None
    """The function, or "module:name" to import at first use. None if only the name is known."""
    queue: str | None = None
    stays: bool = False
    """When it is started by itself it is about the project's folder, and so stays on that host."""

    @property
    def function(self) -> WorkflowFunction | None:
        return codec.dereference(self.source) if isinstance(self.source, str) else self.source

    def encode_arguments(self, arguments: Sequence[Any]) -> str:
        if callable(self.source):
            return codec.encode_arguments(self.source, arguments, skip=1)
        return codec.encode(list(arguments), f"An argument of {self.name}")


class Registry:
    def __init__(self) -> None:
        self._workflows: dict[str, Workflow] = {}

    def add(self, workflow: Workflow) -> None:
        check_name(workflow.name, "A workflow's name")
        if callable(workflow.source) and not inspect.iscoroutinefunction(workflow.source):
            raise invalid(f"The workflow {workflow.name!r} must be an async function.")
        if self._workflows.setdefault(workflow.name, workflow) != workflow:
            raise AgentsamError("already_exists", f"Two workflows are named {workflow.name!r}.")

    def names(self) -> tuple[str, ...]:
        return tuple(self._workflows)

    def find(self, workflow: WorkflowFunction | str) -> Workflow:
        """A name need not be loaded here, since another worker may have it."""
        if isinstance(workflow, str):
            name = check_name(workflow, "A workflow's name")
            return self._workflows.get(name) or Workflow(name, None)
        path = f"{getattr(workflow, '__module__', '')}:{getattr(workflow, '__qualname__', '')}"
        for known in self._workflows.values():
            if known.source is workflow or known.source == path:
                return Workflow(known.name, workflow, known.queue)
        name = getattr(workflow, "__name__", repr(workflow))
        raise invalid(f"{name!r} is not a workflow of this app; decorate it with @app.workflow.")
