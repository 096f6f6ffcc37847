"""The `execute` strategy: one bounded piece of work."""

from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Evidence
from agentsam.contracts.graph import Node
from agentsam.work import outputs
from agentsam.work.bindings import bind, worst_trust
from agentsam.work.inputs import NodeCall, Output
from agentsam.work.nodes import agent
from agentsam.work.nodes.command import run_node_command
from agentsam.work.nodes.waiting import wait_for
from agentsam.work.scope import Scope


async def execute(scope: Scope, node: Node, tree: str) -> Output:
    key, policy = scope.key(node), node.execution
    if node.is_agent:
        return await agent.work(scope, f"{key}/r0", node, tree)
    if node.kind in ("test", "approval"):  # all that they do is judge
        return Output(key, "none", None, tree)
    bound = await bind(scope, f"{key}/input", node.inputs or [], tree, node.objective)
    inputs = {binding.name: binding.value for binding in bound}
    value: Any = inputs  # an aggregate only gathers
    proof = []
    if policy.command:
        value, tree, evidence = await run_node_command(scope, node, tree, inputs)
        proof = [evidence.id]
    if policy.workflow:
        site = scope.job.gate_site
        call = NodeCall(node=key, objective=node.objective, inputs=inputs, tree=tree, site=site)
        child = await scope.run.spawn(f"{key}/workflow", policy.workflow, call)
        value = await scope.run.join(child)
        if node.output_type in ("feedback", "claims") and isinstance(value, dict):
            # What the child has journalled, so that later nodes and criteria can cite it.
            seen = [Evidence.model_validate(item) for item in value.pop("evidence", ())]
            scope.evidence += seen
            proof += [item.id for item in seen if item.status == "pass"]
    if policy.wait:
        value = await wait_for(scope, key, policy.wait, tree, inputs)
    if problem := outputs.mismatch(value, outputs.schema_of(node.output) or {}):
        message = f"The output of {key!r} does not fit its contract: {problem}."
        raise AgentsamError("output_invalid", message)
    return Output(key, node.output_type, value, tree, worst_trust(bound), proof)
