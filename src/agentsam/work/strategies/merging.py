"""Merging the changes of parallel branches, one after another."""

import re
from dataclasses import dataclass

from agentsam.contracts.documents import OutputContract
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.contracts.results import Conflict, Side
from agentsam.trees.siding import merge_for
from agentsam.trees.snapshots import Snapshots
from agentsam.work.inputs import Output
from agentsam.work.nodes import agent
from agentsam.work.scope import Scope
from agentsam.work.strategies.conflicts import decide

_MARKER = re.compile(rb"^[<>]{7} [0-9a-f]{40}", re.MULTILINE)


@dataclass(frozen=True)
class _Merged:
    tree: str
    paths: list[str]
    """Those of the first conflict, if there is one."""
    rivals: list[int]
    """The changes that touch those paths. The last is the one that could not be merged."""


async def merge_changes(
    scope: Scope, node: Node, changes: list[tuple[str, Output]], tree: str
) -> tuple[str, list[Conflict]]:
    """A person's choice decides one conflict, and the rest of both sides stays. A change that
    loses on evidence is left out whole, since nobody has looked at the rest of it."""
    conflicts: list[Conflict] = []
    if node.execution.conflict_policy == "prefer_evidence":
        changes = sorted(changes, key=lambda change: not change[1].proof)
    first = 0  # those before it are in `tree`
    while changes[first:]:
        name = f"change{len(conflicts) + 1}"
        step = f"{scope.key(node)}/{name}"
        trees = [(base, branch.tree) for base, branch in changes]
        merging = _merge, scope.snapshots, tree, trees, first
        merged = await scope.run.step(f"{step}/merge", *merging, label="Merge")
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
        conflicts.append(conflict := await decide(scope, node, name, "change", subject, sides))
        if conflict.resolved_by is None:
            who = " and ".join(name for side in sides for name in side.nodes)
            raise AgentsamError("needs_human", f"The changes of {who} conflict in {subject}.")
        losers = [] if conflict.winner is None else camps[1 - conflict.winner]
        if conflict.resolved_by == "evidence" and losers and not first:
            changes = [change for change in changes if change[1] not in losers]
            continue
        index = merged.rivals[-1]
        base, theirs = trees[index]
        if conflict.winner is not None:
            order = (theirs, merged.tree) if conflict.winner else (merged.tree, theirs)
            siding = merge_for, scope.snapshots, base, *order
            tree = await scope.run.step(f"{step}/side", *siding, label="Take that side")
        elif combined := await _by_agent(scope, step, conflict, base, merged, theirs):
            tree = combined
        else:  # the person is asked again
            continue
        first = index + 1
    return tree, conflicts


async def _by_agent(
    scope: Scope, step: str, conflict: Conflict, base: str, merged: _Merged, theirs: str
) -> str | None:
    """None if the agent left a conflict."""
    snapshots, run = scope.snapshots, scope.run
    marked = await run.step(f"{step}/mark", _marked, snapshots, base, merged.tree, theirs)
    who = " and ".join(name for side in conflict.sides for name in side.nodes)
    objective = (
        f"The changes of {who} conflict in {conflict.subject}. Resolve that so that the intent of"
        " both is kept, and remove the conflict markers. They were made for this task:"
        f" {scope.job.task.objective}"
    )
    change = OutputContract(type="change")
    resolver = Node(id="resolve", kind="code", objective=objective, inputs=[], output=change)
    output = await agent.work(scope, f"{step}/resolve", resolver, marked)
    is_left = await run.step(f"{step}/check", _has_markers, snapshots, output.tree, merged.paths)
    return None if is_left or output.failure else output.tree


def _merge(snapshots: Snapshots, tree: str, changes: list[tuple[str, str]], first: int) -> _Merged:
    for index, (base, theirs) in enumerate(changes[first:], first):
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


def _marked(snapshots: Snapshots, base: str, ours: str, theirs: str) -> str:
    return snapshots.merge(base, ours, theirs).marked


def _has_markers(snapshots: Snapshots, tree: str, paths: list[str]) -> bool:
    return any(map(_MARKER.search, snapshots.read_many(tree, paths).values()))
