"""A task's receipt is stored once its run has ended, and never changes after that."""

import json
from typing import Any

from agentsam.store import journal
from agentsam.store.database import Database, Tx
from agentsam.work.record.history import TaskHistory
from agentsam.work.record.ledger import enter_ending

RECEIPT = "receipt.json"


def seal(database: Database, run_id: str) -> dict[str, Any]:
    """The stored receipt, or the draft of a run that has not ended."""
    stored = database.read(journal.artifact_content, run_id, RECEIPT)
    if stored is None:
        receipt = database.read(TaskHistory, run_id).receipt().to_wire()
        if receipt["draft"]:
            return receipt
        stored = database.write(_store_once, run_id, json.dumps(receipt, indent=1).encode())
    return dict(json.loads(stored))


def _store_once(tx: Tx, run_id: str, content: bytes) -> bytes:
    tx.lock_tree(run_id)
    if earlier := journal.artifact_content(tx, run_id, RECEIPT):
        return earlier
    journal.store_artifact(tx, run_id, journal.Attachment(RECEIPT, content, "application/json"))
    enter_ending(tx, run_id, json.loads(content))
    return content
