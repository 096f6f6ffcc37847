"""Budgets are reserved before spending, against the run and every ancestor."""

import json
from collections.abc import Iterator

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.usage import Usage
from agentsam.contracts.values import to_json
from agentsam.store.database import Tx

_COUNTER_OF_LIMIT = {
    "max_model_calls": "model_calls",
    "max_tool_calls": "tool_calls",
    "max_embedding_calls": "embedding_calls",
    "max_child_runs": "child_runs",
    "max_cost": "cost_usd",
}


def parse_usage(stored: str | None) -> Usage:
    return Usage(**json.loads(stored or "{}"))


def limits_of(tx: Tx, run_id: str) -> dict[str, float]:
    """The run's own, without those of its ancestors."""
    return next(_lineage(tx, run_id))[1]


def limits_cost(tx: Tx, run_id: str) -> bool:
    return any("max_cost" in limits for _, limits, _ in _lineage(tx, run_id))


def reserve(tx: Tx, run_id: str, amount: Usage) -> AgentsamError | None:
    """Charge the amount, or charge nothing and return the refusal."""
    for owner, limits, used in _lineage(tx, run_id):
        for limit, allowed in limits.items():
            if problem := _excess(limit, allowed, used, amount):
                return AgentsamError(
                    "budget_exhausted",
                    f"The budget {limit} = {allowed:g} {problem}.",
                    details={"budget": limit, "limit": allowed, "runId": owner},
                )
    charge(tx, run_id, amount)
    return None


def charge(tx: Tx, run_id: str, amount: Usage) -> None:
    for owner, _, used in list(_lineage(tx, run_id)):
        total = {name: count for name, count in vars(used + amount).items() if count}
        tx.run("UPDATE runs SET usage = ? WHERE id = ?", to_json(total), owner)


def _excess(limit: str, allowed: float, used: Usage, amount: Usage) -> str | None:
    counter = _COUNTER_OF_LIMIT.get(limit)
    if counter is None:
        return None
    spent, wanted = getattr(used, counter), getattr(amount, counter)
    if limit == "max_cost" and (amount.model_calls or amount.embedding_calls):
        if used.unpriced_calls:
            return "cannot be kept, because the price of an earlier call is unknown"
        if spent >= allowed:
            return "is used up"
    return "is used up" if wanted and round(spent + wanted, 9) > allowed else None


def _lineage(tx: Tx, run_id: str | None) -> Iterator[tuple[str, dict[str, float], Usage]]:
    while run_id is not None:
        ((parent_id, budget, usage),) = tx.rows(
            "SELECT parent_id, budget, usage FROM runs WHERE id = ?", run_id
        )
        yield run_id, json.loads(budget or "{}"), parse_usage(usage)
        run_id = parent_id
