"""What the ledger says about each skill, cookbook, model and criterion."""

from collections import Counter, defaultdict
from typing import Any

from agentsam.contracts.values import Duration, milliseconds
from agentsam.engine.host import current_host
from agentsam.engine.run import Run
from agentsam.store import ledger
from agentsam.store.database import Tx

Wire = dict[str, Any]
GROUPS = {
    "skill": "skillId",
    "cookbook": "cookbookId",
    "model": "modelId",
    "criterion": "criterion",
}
_JUDGING = ("verdict", "outcome", "decision", "ending")
_LISTED = 5


def analysis(tx: Tx, since: Duration | None) -> Wire:
    found = ledger.entries(tx, None, _JUDGING, 0 if since is None else tx.now - milliseconds(since))
    return {
        "entries": len(found),
        "by": {group: _rows(found, key) for group, key in GROUPS.items()},
        "disputed": _disputed(found),
    }


def _rows(found: list[Wire], key: str) -> list[Wire]:
    """An entry counts once for each name, as the worst that it observed. Worst names first."""
    judged: dict[str, list[tuple[Wire, bool]]] = defaultdict(list)
    for entry in found:
        seen = [o for o in entry["observations"] if key in o and o["outcome"] != "unknown"]
        if key in ("cookbookId", "modelId"):  # an advisory criterion does not fail the whole
            seen = [o for o in seen if "criterion" not in o]
        for name in dict.fromkeys(o[key] for o in seen):
            passed = all(o["outcome"].startswith("pass") for o in seen if o[key] == name)
            judged[name].append((entry, passed))
    rows = [_row(key, name, verdicts) for name, verdicts in judged.items()]
    return sorted(rows, key=lambda row: (-row["failureRate"], -row["failed"], row["id"]))


def _row(key: str, name: str, verdicts: list[tuple[Wire, bool]]) -> Wire:
    failures = [entry for entry, passed in verdicts if not passed]
    categories = Counter(
        category
        for entry in failures
        for own in [{o.get("criterion") for o in entry["observations"] if o.get(key) == name}]
        for category in sorted(
            {f["category"] for f in entry["feedback"]["findings"] if f.get("criterion") in own}
        )
    )
    return {
        "id": name,
        "runs": len({entry["runId"] for entry, _ in verdicts}),
        "passed": len(verdicts) - len(failures),
        "failed": len(failures),
        "failedByPeople": sum(entry["kind"] != "ending" for entry in failures),
        "failureRate": round(len(failures) / len(verdicts), 4),
        "categories": dict(categories.most_common(_LISTED)),
        "notes": [entry["note"] for entry in failures if entry.get("note")][:_LISTED],
        "failedRuns": list(dict.fromkeys(entry["runId"] for entry in failures))[:_LISTED],
    }


def last_words(found: list[Wire]) -> dict[str, Wire]:
    """For each run, the latest verdict or outcome that a person gave. `found` is newest first."""
    return {
        entry["runId"]: entry
        for entry in reversed(found)
        if entry["kind"] in ("verdict", "outcome") and entry["feedback"]["verdict"] != "unknown"
    }


def _disputed(found: list[Wire]) -> list[Wire]:
    """Runs on which a person and the checks disagree: a check is missing, or a false alarm."""
    said = last_words(found)
    return [
        {
            "runId": ending["runId"],
            "stopReason": ending["stopReason"],
            "verdict": word["feedback"]["verdict"],
            "note": word.get("note"),
            "used": ending["used"],
        }
        for ending in found
        if ending["kind"] == "ending" and (word := said.get(ending["runId"]))
        if (word["feedback"]["verdict"] == "pass") != (ending["stopReason"] == "accepted")
    ]


async def scheduled(run: Run, since: str | None = None) -> Wire:
    def read() -> Wire:
        return current_host().database.read(analysis, since)

    return await run.step("analyse", read, label="Analyse the ledger")
