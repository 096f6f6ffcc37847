"""What people decided in a task, from its journal."""

from collections.abc import Iterator
from typing import Any

from agentsam.contracts.records import Event
from agentsam.contracts.values import iso_time
from agentsam.work.record import events


def decisions(journal: list[Event]) -> Iterator[dict[str, Any]]:
    answered_by = None
    for entry in journal:
        data, found = entry.data, None
        if entry.type == "input.received":
            answered_by = data["by"]
        elif entry.type == events.DECISION:
            found = data
        elif entry.type == events.EVIDENCE and data["kind"] == "user_confirmation":
            said = {key: data.get("data", {}).get(key) for key in ("by", "note")}
            kind = "approved" if data["status"] == "pass" else "rejected"
            found = said | {"kind": kind, "tree": data.get("tree")}
        elif entry.type == events.CONFLICT and data.get("resolvedBy") in ("person", "agent"):
            found = {"kind": "conflict", "by": answered_by} | _choice(data)
        if found:
            yield found | {"runId": entry.run_id, "at": iso_time(entry.created_at)}


def _choice(conflict: dict[str, Any]) -> dict[str, Any]:
    if "winner" not in conflict:
        return {"note": f"The agent is to resolve {conflict['subject']}."}
    side = conflict["sides"][conflict["winner"]]
    tree = side["value"]["trees"][-1] if conflict["kind"] == "change" else None
    return {"tree": tree, "note": f"{', '.join(side['nodes'])} stands for {conflict['subject']}."}
