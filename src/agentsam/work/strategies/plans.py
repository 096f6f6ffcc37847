"""Carrying out a plan. The planner runs in a step, and again only when an action fails."""

from collections.abc import Awaitable, Callable

from agentsam.contracts.errors import AgentsamError, RetryClass
from agentsam.contracts.graph import Action, Node, Plan
from agentsam.work.compile.compiler import action_node
from agentsam.work.compile.outline import outline
from agentsam.work.inputs import Output
from agentsam.work.record import events
from agentsam.work.scope import Scope
from agentsam.work.strategies.children import in_child
from agentsam.work.strategies.planner import least_cost

Perform = Callable[[Scope, Node, str], Awaitable[Output]]


async def carry_out(scope: Scope, node: Node, plan: Plan, tree: str, perform: Perform) -> Output:
    key, state, why = scope.key(node), dict(plan.state), ""
    usable = {action.id: action for action in plan.actions}
    taken: list[str] = []
    for number in range(1, plan.max_replans + 2):
        order = await scope.run.step(
            f"{key}/plan{number}", least_cost, state, plan.goal, [*usable.values()], label="Plan"
        )
        if order is None:
            raise AgentsamError("blocked", f"No other plan reaches the goal. {why}")
        steps = [
            action_node(usable[name], scope.job.task, f"{node.id}-{number}-{place}-")
            for place, name in enumerate(order, 1)
        ]
        lines = {k: v for step in steps for k, v in outline(step, key, scope.suffix).items()}
        facts = {"nodes": lines, "actions": order}
        await scope.record(key, events.PLANNED, " -> ".join(order), facts)
        for place, (name, step) in enumerate(zip(order, steps, strict=True)):
            try:
                tree = await _act(scope, usable[name], step, tree, perform)
            except AgentsamError as error:
                if error.retry_class != RetryClass.REPLAN:
                    raise
                why = f"{name} failed: {error.message}"
                await _drop(scope, steps[place:], error)
                await scope.record(key, "plan.revised", why, {"action": name})
                del usable[name]
                break
            state |= usable[name].effects
            taken.append(name)
        else:
            return Output(key, node.output_type, {"actions": taken, "state": state}, tree)
    raise AgentsamError("blocked", f"The limit of {plan.max_replans} new plans is reached. {why}")


async def _act(scope: Scope, action: Action, node: Node, tree: str, perform: Perform) -> str:
    """Its event is waited for here and not in the child, so that it can be sent to the task."""
    await scope.mark(scope.key(node), "running")
    for step in node.nodes or [node]:
        is_queued = action.execution == "queue" and not step.execution.wait
        tree = (await (in_child if is_queued else perform)(scope, step, tree)).tree
    await scope.mark(scope.key(node), "completed")
    return tree


async def _drop(scope: Scope, steps: list[Node], error: AgentsamError) -> None:
    failed = [steps[0], *steps[0].nodes[:1]]
    for inner in (inner for step in steps for inner in step.walk()):
        if inner in failed:
            await scope.mark(scope.key(inner), "failed", error=error.message)
        else:
            await scope.mark(scope.key(inner), "cancelled")
