"""The `reduce` strategy: claims, findings and changes are combined, and no disagreement is lost."""

from dataclasses import replace
from typing import Any

from agentsam.contracts.graph import Node
from agentsam.contracts.results import Side
from agentsam.work.bindings import worst_trust
from agentsam.work.inputs import Output
from agentsam.work.scope import Scope
from agentsam.work.strategies.conflicts import decide, plain
from agentsam.work.strategies.merging import merge_changes

_WORST_FIRST = ("fail", "revise", "unknown", "pass_with_notes", "pass")


async def reduce(scope: Scope, node: Node, tree: str) -> Output:
    names = [b.source.split(".")[1] for b in node.inputs or () if b.source.startswith("nodes.")]
    missing = {"code": "child_failed", "message": "It did not complete."}
    inputs = {
        name: scope.outputs.get(name) or Output(name, "none", None, tree, error=missing)
        for name in names
    }
    combined = await combine(scope, node, list(inputs.values()), tree)
    scope.outputs |= {n: replace(output, base=None) for n, output in inputs.items() if output.base}
    return combined


def entry_of(output: Output) -> dict[str, Any]:
    if output.error is None:
        return {"node": output.node, "status": "completed", "output": output.value}
    status = "cancelled" if output.error["code"] == "cancelled" else "failed"
    return {"node": output.node, "status": status, "error": output.error}


async def combine(scope: Scope, node: Node, inputs: list[Output], tree: str) -> Output:
    parts = [part for output in inputs for part in output.branches or [output]]
    unmerged = [(o.base, b) for o in inputs for b in o.branches if o.base and b.tree != o.base]
    tree, conflicts = await merge_changes(scope, node, unmerged, tree)
    value: dict[str, Any] = {"results": [entry_of(part) for part in parts], "claims": []}
    for number, (subject, sides) in enumerate(_positions(parts), 1):
        winner: int | None = 0
        if len(sides) > 1:
            conflict = await decide(scope, node, f"claim{number}", "claim", subject, sides)
            conflicts.append(conflict)
            winner = conflict.winner
        if winner is not None:
            value["claims"].append({"subject": subject, **sides[winner].to_wire()})
    value["conflicts"] = [conflict.to_wire() for conflict in conflicts]
    if reviews := [part.value for part in parts if part.type == "feedback"]:
        verdicts = [review["verdict"] for review in reviews]
        # A check that did not finish has not passed.
        verdicts += ["unknown" for part in parts if part.error]
        value["verdict"] = min(verdicts, key=_WORST_FIRST.index)
        value["findings"] = [finding for review in reviews for finding in review["findings"]]
    return Output(scope.key(node), node.output_type, value, tree, worst_trust(parts))


def _positions(parts: list[Output]) -> list[tuple[str, list[Side]]]:
    """For each subject, one side for each distinct value."""
    subjects: dict[str, tuple[str, dict[str, Side]]] = {}
    for part in parts:
        for claim in part.value["claims"] if part.type == "claims" else ():
            _, sides = subjects.setdefault(plain(claim["subject"]), (claim["subject"], {}))
            side = sides.setdefault(plain(claim["value"]), Side(nodes=[], value=claim["value"]))
            if part.node not in side.nodes[-1:]:
                side.nodes.append(part.node)
                side.evidence.extend(part.proof)
    return [(subject, list(sides.values())) for subject, sides in subjects.values()]
