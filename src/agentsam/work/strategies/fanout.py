"""The `fanout` strategy: independent nodes, or one node for each item of a list, at once."""

from dataclasses import replace
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.work import outputs
from agentsam.work.bindings import read_source, worst_trust
from agentsam.work.compile.outline import outline
from agentsam.work.compile.validation import MAX_NODES
from agentsam.work.inputs import Output
from agentsam.work.record import events
from agentsam.work.scope import Scope
from agentsam.work.strategies.children import failure_of, start_child, take_result
from agentsam.work.strategies.reduce import combine, entry_of

DEFAULT_CONCURRENCY = 4


async def fan_out(scope: Scope, node: Node, tree: str) -> Output:
    key, policy = scope.key(node), node.execution
    plan: list[tuple[Node, Output | None, str]] = [(child, None, "") for child in node.nodes]
    if policy.over:
        items = await _items(scope, node, tree)
        plan = [(node.nodes[0], item, f"[{number}]") for number, item in enumerate(items, 1)]
    needed = {"fail_fast": len(plan), "collect_all": min(1, len(plan))}.get(
        policy.failure_policy, policy.minimum_success or 0
    )
    if needed > len(plan):
        raise AgentsamError("blocked", f"{key!r} needs {needed} successes of {len(plan)} items.")
    lane = key, policy.concurrency or DEFAULT_CONCURRENCY
    children = [
        await start_child(scope, child, tree, item=item, suffix=suffix, lane=lane)
        for child, item, suffix in plan
    ]
    outcomes = await scope.run.join_all(
        f"{key}/join",
        children,
        until_successes=needed if policy.failure_policy == "minimum_success" else None,
        until_failures=len(plan) - needed + 1,
    )
    branches, failures = [], []
    for (child, _, suffix), outcome in zip(plan, outcomes, strict=True):
        if outcome.error is None:
            branches.append(take_result(scope, child, outcome, shared=not policy.over))
            continue
        name = scope.key(child) + suffix
        error = {"code": outcome.error.code, "message": outcome.error.message}
        branches.append(Output(name, "none", None, tree, error=error))
        failures.append((outcome.status == "cancelled", failure_of(name, outcome, f"{key}/join")))
    if len(plan) - len(failures) < needed:
        # A sibling that was cancelled because of the failure is not its cause.
        raise min(failures, key=lambda failure: failure[0])[1]
    trust = worst_trust(branches)
    value: Any = [entry_of(branch) for branch in branches]
    output = Output(key, node.output_type, value, tree, trust, branches=branches, base=tree)
    if policy.conflict_policy is None:  # a later reduce takes the branches up
        return output
    combined = await combine(scope, node, [output], tree)
    if node.output_type in ("claims", "feedback"):
        output = replace(output, value=combined.value)
    return replace(output, tree=combined.tree, base=None)


async def _items(scope: Scope, node: Node, tree: str) -> list[Output]:
    key, over = scope.key(node), node.execution.over or ""
    values, origin = await read_source(scope, f"{key}/over", over, tree)
    if isinstance(values, dict) and isinstance(values.get("claims"), list):
        values = values["claims"]
    if not isinstance(values, list) or len(values) > MAX_NODES:
        raise AgentsamError("blocked", f"{over} is not a list of at most {MAX_NODES:,} items.")
    lines: dict[str, Any] = {}
    for number, value in enumerate(values, 1):
        rows = outline(node.nodes[0], key, f"{scope.suffix}[{number}]")
        first = next(iter(rows.values()))
        first["label"] += f": {outputs.compact(value)[:60]}"
        lines |= rows
    await scope.record(key, events.PLANNED, f"{len(values)} items", {"nodes": lines})
    return [Output(over, "json", value, tree, origin.trust) for value in values]
