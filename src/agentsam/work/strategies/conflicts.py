"""Deciding a conflict: by evidence, or by asking a person."""

from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.contracts.results import Conflict, Side
from agentsam.engine.hooks.chain import notifying
from agentsam.work import outputs
from agentsam.work.record import events
from agentsam.work.scope import Scope

_TIMES_ASKED = 5
_AGENT = "agent"


def plain(value: Any) -> str:
    """Letter case and spacing are no disagreement."""
    return " ".join(outputs.compact(value).casefold().split())


async def decide(
    scope: Scope, node: Node, name: str, kind: Any, subject: str, sides: list[Side]
) -> Conflict:
    policy = node.execution.conflict_policy or "surface"
    name = f"{scope.key(node)}/{name}"
    conflict = Conflict(id=name, kind=kind, subject=subject, sides=sides, policy=policy)
    proven = [index for index, side in enumerate(sides) if side.evidence]
    if policy == "prefer_evidence" and len(proven) == 1:
        conflict = conflict.model_copy(update={"winner": proven[0], "resolved_by": "evidence"})
    await scope.record(name, events.CONFLICT, subject, conflict.to_wire())
    # Changes that nothing decides stop the run. Whoever retries it is there to be asked.
    is_retried = scope.run.id != scope.run.origin_id
    if policy == "request_review" or (kind == "change" and conflict.winner is None and is_retried):
        winner = await _ask(scope, node, conflict)
        by = _AGENT if winner is None else "person"
        conflict = conflict.model_copy(update={"winner": winner, "resolved_by": by})
        await scope.record(name, events.CONFLICT, subject, conflict.to_wire())
    return conflict


async def _ask(scope: Scope, node: Node, conflict: Conflict) -> int | None:
    """The side that stands, or None if an agent is to combine them."""
    lines = [f"There is a conflict over {conflict.subject}. Answer with the side that stands:"]
    choices: dict[str, int | None] = {}
    for index, side in enumerate(conflict.sides):
        value = f": {outputs.compact(side.value)[:300]}" if conflict.kind == "claim" else ""
        lines.append(f"{index + 1}. {', '.join(side.nodes)}{value}")
        choices |= {plain(name): index for name in side.nodes}
    # What the question offers wins over a node that happens to be called "1" or "agent".
    choices |= {plain(index + 1): index for index in range(len(conflict.sides))}
    if conflict.kind == "change" and scope.job.agent:
        lines.append(f"Or answer {_AGENT}, to have the agent combine them.")
        choices[_AGENT] = None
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
        if plain(answer) in choices:
            return choices[plain(answer)]
        lines[0] = f"{outputs.compact(answer)[:50]!r} is no side. Answer with a number:"
    raise AgentsamError("needs_human", f"No answer named a side of {conflict.subject}.")
