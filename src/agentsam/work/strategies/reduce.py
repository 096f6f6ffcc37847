"""The `reduce` strategy: claims, findings and changes are combined, and no disagreement is lost."""

from dataclasses import dataclass, replace
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.contracts.results import Conflict, Side
from agentsam.engine.hooks.chain import notifying
from agentsam.trees.snapshots import Snapshots
from agentsam.work import outputs
from agentsam.work.bindings import worst_trust
from agentsam.work.inputs import Output
from agentsam.work.record import events
from agentsam.work.scope import Scope

_WORST_FIRST = ("fail", "revise", "unknown", "pass_with_notes", "pass")
_TIMES_ASKED = 5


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
    tree, conflicts = await _merge_changes(scope, node, unmerged, tree)
    value: dict[str, Any] = {"results": [entry_of(part) for part in parts], "claims": []}
    for number, (subject, sides) in enumerate(_positions(parts), 1):
        winner: int | None = 0
        if len(sides) > 1:
            conflict = await _decide(scope, node, f"claim{number}", "claim", subject, sides)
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
            _, sides = subjects.setdefault(_plain(claim["subject"]), (claim["subject"], {}))
            side = sides.setdefault(_plain(claim["value"]), Side(nodes=[], value=claim["value"]))
            if part.node not in side.nodes[-1:]:
                side.nodes.append(part.node)
                side.evidence.extend(part.proof)
    return [(subject, list(sides.values())) for subject, sides in subjects.values()]


def _plain(value: Any) -> str:
    """Letter case and spacing are no disagreement."""
    return " ".join(outputs.compact(value).casefold().split())


@dataclass(frozen=True)
class _Merged:
    tree: str
    paths: list[str]
    """Those of the first conflict, if there is one."""
    rivals: list[int]


async def _merge_changes(
    scope: Scope, node: Node, changes: list[tuple[str, Output]], tree: str
) -> tuple[str, list[Conflict]]:
    """A change that loses is left out whole, since half of one is not what anybody checked."""
    conflicts: list[Conflict] = []
    if node.execution.conflict_policy == "prefer_evidence":
        changes = sorted(changes, key=lambda change: not change[1].proof)
    while changes:
        name = f"change{len(conflicts) + 1}"
        trees = [(base, branch.tree) for base, branch in changes]
        merged = await scope.run.step(
            f"{scope.key(node)}/{name}/merge", _merge, scope.snapshots, tree, trees, label="Merge"
        )
        if not merged.paths:
            return merged.tree, conflicts
        rivals = [changes[index][1] for index in merged.rivals]
        camps = [rivals[:-1], rivals[-1:]]
        sides = [
            Side(
                nodes=[branch.node for branch in camp] or ["the work so far"],
                value={"trees": [branch.tree for branch in camp] or [tree]},
                evidence=[name for branch in camp for name in branch.proof],
            )
            for camp in camps
        ]
        subject = ", ".join(merged.paths)
        conflicts.append(conflict := await _decide(scope, node, name, "change", subject, sides))
        if conflict.winner is None or not camps[1 - conflict.winner]:
            who = " and ".join(name for side in sides for name in side.nodes)
            raise AgentsamError("needs_human", f"The changes of {who} conflict in {subject}.")
        changes = [change for change in changes if change[1] not in camps[1 - conflict.winner]]
    return tree, conflicts


def _merge(snapshots: Snapshots, tree: str, changes: list[tuple[str, str]]) -> _Merged:
    for index, (base, theirs) in enumerate(changes):
        merge = snapshots.merge(base, tree, theirs)
        if merge.conflicts:
            rivals = [
                earlier
                for earlier in range(index)
                if {c.path for c in snapshots.changes(*changes[earlier])} & set(merge.conflicts)
            ]
            return _Merged(tree, merge.conflicts, [*rivals, index])
        tree = merge.tree
    return _Merged(tree, [], [])


async def _decide(
    scope: Scope, node: Node, name: str, kind: Any, subject: str, sides: list[Side]
) -> Conflict:
    policy = node.execution.conflict_policy or "surface"
    name = f"{scope.key(node)}/{name}"
    conflict = Conflict(id=name, kind=kind, subject=subject, sides=sides, policy=policy)
    proven = [index for index, side in enumerate(sides) if side.evidence]
    if policy == "prefer_evidence" and len(proven) == 1:
        conflict = conflict.model_copy(update={"winner": proven[0], "resolved_by": "evidence"})
    await scope.record(name, events.CONFLICT, subject, conflict.to_wire())
    if policy == "request_review":
        winner = await _ask(scope, node, conflict)
        conflict = conflict.model_copy(update={"winner": winner, "resolved_by": "person"})
        await scope.record(name, events.CONFLICT, subject, conflict.to_wire())
    return conflict


async def _ask(scope: Scope, node: Node, conflict: Conflict) -> int:
    lines = [f"There is a conflict over {conflict.subject}. Answer with the side that stands:"]
    choices: dict[str, int] = {}
    for index, side in enumerate(conflict.sides):
        value = f": {outputs.compact(side.value)[:300]}" if conflict.kind == "claim" else ""
        lines.append(f"{index + 1}. {', '.join(side.nodes)}{value}")
        choices |= {_plain(name): index for name in (*side.nodes, index + 1)}
    await scope.mark(scope.key(node), "waiting")
    timeout = scope.job.task.acceptance.timeout
    for attempt in range(_TIMES_ASKED):
        name, question = f"{conflict.id}/ask{attempt + 1}", "\n".join(lines)
        asking = scope.run.ask(name, question, timeout=timeout)
        try:
            answer = await notifying(scope.run, scope.job.hooks, name, question, asking, "input")
        except TimeoutError as error:
            message = f"Nobody decided the conflict over {conflict.subject} in time."
            raise AgentsamError("needs_human", message) from error
        if _plain(answer) in choices:
            return choices[_plain(answer)]
        lines[0] = f"{outputs.compact(answer)[:50]!r} is no side. Answer with a number:"
    raise AgentsamError("needs_human", f"No answer named a side of {conflict.subject}.")
