"""What a person is asked to approve in a task: one tree."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentsam.contracts.feedback import Finding
    from agentsam.contracts.results import FileChange


@dataclass(frozen=True)
class TreeApproval:
    """The action of a task's approval.

    A wait stores the digest of its action, and a run that wakes with another is refused. So
    `to_wire` has to give the same JSON in every release.
    """

    tree: str
    node: str
    revision: int
    changes: list[FileChange]
    protected: list[Finding]
    """What the work did to its own exam, which a yes allows."""
    output: Any

    def to_wire(self) -> dict[str, Any]:
        return vars(self) | {
            "changes": [change.to_wire() for change in self.changes],
            "protected": [finding.to_wire() for finding in self.protected],
        }

    @staticmethod
    def of(request: dict[str, Any]) -> TreeApproval | None:
        """From a wait's request. None for a workflow's or a tool's, whose action is any JSON."""
        action, names = request.get("action"), [field.name for field in fields(TreeApproval)]
        if not isinstance(action, dict) or not action.keys() >= set(names):
            return None
        from pydantic import TypeAdapter, ValidationError  # slow to load, and seldom needed

        from agentsam.contracts.feedback import Finding
        from agentsam.contracts.results import FileChange

        shape = TypeAdapter(tuple[str, str, int, list[FileChange], list[Finding], Any])
        try:
            return TreeApproval(*shape.validate_python([action[name] for name in names]))
        except ValidationError:
            return None
