"""What enters the feedback ledger about a run. No prompt is ever made from it."""

from collections.abc import Iterable
from typing import Any

from agentsam.contracts.feedback import Feedback, Subject, Verdict
from agentsam.contracts.records import RunInfo
from agentsam.contracts.values import iso_time
from agentsam.engine.host import current_host
from agentsam.store import ledger
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.work.record.task_run import TaskRun, has_task

_MAX_FINDINGS = 50


def enter(
    tx: Tx, kind: str, run_id: str, feedback: Feedback, facts: dict[str, Any], *, outcome: str = ""
) -> ledger.Entry:
    """One entry about a whole run, with an observation for each skill that took part."""
    run = queries.run_info(tx, run_id)
    skills = [e["id"] for e in _catalog(run).get("entries", ()) if e["kind"] == "skill"]
    seen = [{"skillId": skill} for skill in (None, *skills)]
    said = {"outcome": outcome or feedback.verdict}
    return _append(tx, kind, run, feedback, facts, (item | said for item in seen))


def enter_decision(run_id: str, feedback: Feedback) -> None:
    """A step. The id is that of the first of a chain of retries, so a decision counts once."""

    def write(tx: Tx) -> None:
        run = queries.run_info(tx, run_id)
        own = feedback.model_copy(update={"id": f"{run.origin_id}/{feedback.id}"})
        note = next((finding.message for finding in feedback.findings), None)
        enter(tx, "decision", run.root_id, own, {"note": note})

    current_host().database.write(write)


def enter_ending(tx: Tx, run_id: str, receipt: dict[str, Any]) -> None:
    """How the run's task ended, and what became of each criterion."""
    run = queries.run_info(tx, run_id)
    is_trial = run.parent_id or run.name
    if is_trial or receipt["stopReason"] == "cancelled":
        return
    verdict: Verdict = "pass" if receipt["stopReason"] == "accepted" else "fail"
    feedback = Feedback(
        id=f"{run.id}/ending",
        subject=Subject(type="run", id=run.id),
        source="machine",
        verdict=verdict,
        findings=receipt["openFindings"][:_MAX_FINDINGS],
        tree=receipt["result"]["tree"],
        revision=receipt["revision"],
    )
    owners = _catalog(run).get("criteria", {})
    judged = [c for c in receipt["criteria"] if c["status"] != "unevaluated"]
    seen = [{"outcome": verdict}] + [
        {"skillId": owners.get(c["id"]), "criterion": c["id"], "outcome": c["status"]}
        for c in judged
    ]
    changed = bool(receipt["result"]["changes"])
    facts = {"stopReason": receipt["stopReason"], "changedFiles": changed}
    _append(tx, "ending", run, feedback, facts, seen)


def _catalog(run: RunInfo) -> dict[str, Any]:
    return dict(run.metadata.get("catalog", {})) if has_task(run) else {}


def _append(
    tx: Tx,
    kind: str,
    run: RunInfo,
    feedback: Feedback,
    facts: dict[str, Any],
    seen: Iterable[dict[str, Any]],
) -> ledger.Entry:
    task = TaskRun.find(tx, run.id)
    shared = {
        "cookbookId": _catalog(run).get("cookbook"),
        "modelId": task.agent if task else None,
        "feedbackRef": feedback.id,
        "runRef": run.id,
    }
    entry = {
        "id": feedback.id,
        "kind": kind,
        "runId": run.id,
        "objective": run.metadata.get("objective"),
        "feedback": feedback.model_copy(update={"created_at": iso_time(tx.now)}).to_wire(),
        "used": [f"{e['kind']}/{e['id']}" for e in _catalog(run).get("entries", ())],
        "observations": [
            {key: value for key, value in (shared | item).items() if value} for item in seen
        ],
    }
    return ledger.append(tx, {"attachments": []} | entry | facts)
