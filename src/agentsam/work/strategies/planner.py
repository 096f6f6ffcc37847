"""Goal-oriented action planning: the cheapest order of actions that makes the goal true."""

import heapq
from collections.abc import Mapping, Sequence

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Action, Fact

MAX_STATES = 100_000
_State = frozenset[tuple[str, bool, Fact]]


def _facts(facts: Mapping[str, Fact]) -> _State:
    """Tagged, since Python takes True for 1. A missing fact is not false."""
    return frozenset((name, isinstance(value, bool), value) for name, value in facts.items())


def least_cost(
    state: Mapping[str, Fact], goal: Mapping[str, Fact], actions: Sequence[Action]
) -> list[str] | None:
    """The ids of the actions, or None if there is no way. Equal costs go by length, then by id."""
    wanted = _facts(goal)
    moves = [(a, _facts(a.preconditions), _facts(a.effects)) for a in _relevant(goal, actions)]
    frontier: list[tuple[float, int, list[str], _State]] = [(0, 0, [], _facts(state))]
    expanded: set[_State] = set()
    while frontier:
        cost, length, path, current = heapq.heappop(frontier)
        if wanted <= current:
            return path
        if current in expanded:
            continue
        expanded.add(current)
        if len(expanded) + len(frontier) > MAX_STATES:
            raise AgentsamError("limit_exceeded", f"No plan was found in {MAX_STATES:,} states.")
        for action, needs, effects in moves:
            if needs <= current:
                after = frozenset(f for f in current if f[0] not in action.effects) | effects
                if after not in expanded:
                    step = (cost + action.cost, length + 1, [*path, action.id], after)
                    heapq.heappush(frontier, step)
    return None


def _relevant(goal: Mapping[str, Fact], actions: Sequence[Action]) -> list[Action]:
    """Those that can lead to the goal. Each of the others would double the states to search."""
    needed = _facts(goal)
    while True:
        useful = [action for action in actions if _facts(action.effects) & needed]
        wider = needed.union(*(_facts(action.preconditions) for action in useful))
        if wider == needed:
            return useful
        needed = wider
