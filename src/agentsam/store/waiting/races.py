"""Recording the winner of a race, and withdrawing what the losers had opened."""

from agentsam.contracts.values import to_json
from agentsam.store import runs, step_rows
from agentsam.store.database import Tx
from agentsam.store.journal import JournalEntry
from agentsam.store.runs import Lease
from agentsam.store.step_rows import StepRow
from agentsam.store.waiting import signals, waits


def decide(tx: Tx, lease: Lease, name: str, winner: str, losing: list[str]) -> StepRow:
    run = runs.fenced(tx, lease)
    freed = []
    for wait in losing:
        row = step_rows.find(tx, run.id, wait)
        if row and (row.state == "waiting" or row.kind == "event"):
            waits.withdraw(tx, run.id, wait)
            if row.state == "done" and row.key:
                freed.append(row.key)
    for key in freed:  # an event that a loser took goes to the next wait for it
        signals.offer(tx, runs.get(tx, run.root_id), key)
    entry = JournalEntry("decision.made", name, {"winner": winner})
    return step_rows.settle(tx, run.id, name, "race", to_json(winner), entry)
