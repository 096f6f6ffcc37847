"""What a run that is made of tasks adds to its receipt."""

from typing import Any

from agentsam.store import journal
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.work.built_in import ATTEMPTS, PULL_REQUEST
from agentsam.work.record import events


def pull_request(tx: Tx, run_id: str) -> dict[str, Any] | None:
    """As last seen. None until it has been opened."""
    if queries.run_info(tx, run_id).workflow != PULL_REQUEST.name:
        return None
    return latest(tx, run_id, events.PULL_REQUEST)


def attempts(tx: Tx, run_id: str) -> dict[str, Any] | None:
    members = [run for run in queries.own_tree(tx, run_id) if run.kind == "run"]
    holder = next((run for run in members if run.workflow == ATTEMPTS.name), None)
    if holder is None:
        return None
    if chosen := latest(tx, holder.id, events.CHOSEN):
        return chosen
    from agentsam.contracts.following import Attempt, Attempts

    begun = [run.id for run in members if run.parent_id == holder.id]
    return Attempts(all=[Attempt(number=n, run_id=id) for n, id in enumerate(begun, 1)]).to_wire()


def latest(tx: Tx, run_id: str, type: str) -> dict[str, Any] | None:
    found = [event.data for event in journal.events(tx, run_id) if event.type == type]
    return found[-1] if found else None
