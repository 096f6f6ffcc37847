"""The lines of a task's checklist, before they run."""

from typing import Any

from agentsam.contracts.graph import Node
from agentsam.work.acceptance.state import INTEGRITY
from agentsam.work.compile.compiler import ROOT

_LABEL_CHARACTERS = 100
_UNTITLED = {"fanout": "Work in parallel", "reduce": "Combine the results"}


def outline(node: Node, parent: str | None = None, suffix: str = "") -> dict[str, dict[str, Any]]:
    key = node.id + suffix
    title = node.objective.strip().partition("\n")[0] or _UNTITLED.get(node.strategy, node.id)
    lines = {key: _line("Do the work" if node.id == ROOT else title, parent)}
    for child in () if node.execution.over else node.nodes:
        lines |= outline(child, key, suffix)
    if node.kind not in ("test", "approval"):  # such a node is its one criterion
        for criterion in node.criteria:
            lines[f"{key}/{criterion.id}"] = _line(criterion.description or criterion.id, key)
    if node.id == ROOT:
        lines[f"{key}/{INTEGRITY.id}"] = _line(INTEGRITY.description, key)
    return lines


def _line(label: str, parent: str | None) -> dict[str, Any]:
    return {"label": label[:_LABEL_CHARACTERS], "parent": parent}
