"""Promotion is a run: evaluate a candidate beside the current version, ask a person, install it."""

import json
import os
import uuid
from typing import Any

from pydantic import BaseModel

from agentsam.catalog.entries import FOLDER, Catalog
from agentsam.contracts.catalog import Expectation
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.feedback import Feedback, Subject
from agentsam.contracts.graph import WorkBudget
from agentsam.contracts.records import Outcome
from agentsam.engine.host import current_host
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.store import ledger
from agentsam.store.database import Database
from agentsam.system.project import Project
from agentsam.work.built_in import TASK
from agentsam.work.inputs import TaskInput
from agentsam.work.record.history import TaskHistory
from agentsam.work.workflows import release_snapshots

Wire = dict[str, Any]
_SIDES = ("current", "candidate")
_AT_ONCE = 4
_JUDGED = ("accepted", "blocked", "revision_limit")


class PromotionCase(BaseModel):
    name: str
    why: str
    expect: Expectation
    current: TaskInput | str
    """Text says why this side cannot run."""
    candidate: TaskInput | str
    budgets: dict[str, WorkBudget | None]


class Proposal(BaseModel):
    candidate: Wire
    current: Wire | None
    files: dict[str, str]
    previous: dict[str, str]
    """The project's own files that it replaces."""
    diff: str
    keep: str | None = None
    cases: list[PromotionCase] = []
    compared: list[Wire] = []
    """Results that needed no run."""
    cautions: list[str] = []

    @property
    def name(self) -> str:
        return f"{self.candidate['kind']}/{self.candidate['id']}"


async def promote(run: Run, proposal: Proposal) -> Wire:
    if proposal.keep:
        await run.on_prune("snapshots", release_snapshots, proposal.keep)
    results = [*proposal.compared, *await _evaluate(run, proposal.cases)]
    report: Wire = {
        "entry": proposal.name,
        "current": proposal.current,
        "candidate": proposal.candidate,
        "cases": results,
        "regressed": [
            r["name"] for r in results if r["current"]["ok"] and not r["candidate"]["ok"]
        ],
        "improved": [r["name"] for r in results if r["candidate"]["ok"] and not r["current"]["ok"]],
        "cautions": proposal.cautions,
        "diff": proposal.diff,
    }
    await run.step("report", _attach, "evaluation.json", report, label="Keep the evaluation")
    good = sum(result["candidate"]["ok"] for result in results)
    worse = [r for r in results if r["name"] in report["regressed"]]
    if not worse and not good:
        worse = results
    if worse:
        listed = "; ".join(f"{r['name']}: {r['candidate']['detail']}" for r in worse[:5])
        how = "regresses" if report["regressed"] else "passes no case"
        raise AgentsamError("regressed", f"The candidate {proposal.name} {how}. {listed}.")
    summary = (
        f"Promote {proposal.name} to version {proposal.candidate['version']}? It passes {good} of"
        f" {len(results)} cases, {len(report['improved'])} of them newly, and none regressed."
    )
    try:
        yes = await run.approval("promote", " ".join([summary, *proposal.cautions]), action=report)
    except AgentsamError as error:
        if error.code == "approval_denied":
            said = {"by": error.details["by"], "note": error.details["note"]}
            await run.step("ledger", _note_refusal, run.origin_id, proposal.name, said)
        raise
    receipt = report | {"schema": "agentsam.promotion.v1", "runId": run.id}
    receipt |= {"approvedBy": yes.by, "note": yes.note}
    await run.step("install", _install, run.origin_id, proposal, receipt, label="Install it")
    return receipt


async def _evaluate(run: Run, cases: list[PromotionCase]) -> list[Wire]:
    children = {}
    for case in cases:
        for side in _SIDES:
            if isinstance(frozen_input := getattr(case, side), TaskInput):
                budget = case.budgets.get(side)
                children[case.name, side] = await run.spawn(
                    f"{side}:{case.name}",
                    TASK.name,
                    frozen_input,
                    budget=budget.to_budget() if budget else None,
                    lane=("cases", _AT_ONCE),
                    metadata={"objective": f"{case.name}, with the {side} version"},
                )
    outcomes = await run.join_all("cases", list(children.values())) if children else []
    ended = dict(zip(children, outcomes, strict=True))
    results = []
    for case in cases:
        result: Wire = {"name": case.name, "why": case.why, "expect": case.expect.to_wire()}
        for side in _SIDES:
            if outcome := ended.get((case.name, side)):
                result[side] = await run.step(
                    f"judge:{side}:{case.name}", _judge, case.expect, outcome
                )
            else:
                result[side] = {"ok": False, "detail": getattr(case, side).rstrip(".")}
        results.append(result)
    return results


def _judge(expect: Expectation, outcome: Outcome) -> Wire:
    """A run that broke has not refused anything."""
    receipt = current_host().database.read(TaskHistory, outcome.run_id).receipt()
    found = {finding.category for feedback in receipt.feedback for finding in feedback.findings}
    was_refused = receipt.stop_reason in _JUDGED and receipt.gates == "fail"
    problems = [f"{name} was not reported" for name in expect.findings if name not in found]
    problems += [f"{name} was reported" for name in expect.absent if name in found]
    if outcome.ok and not expect.accepted:
        problems.insert(0, "it was accepted, and should be refused")
    elif not outcome.ok and (expect.accepted or not was_refused):
        problems.insert(0, (receipt.stop_message or "it did not end well").rstrip(".")[:300])
    return {
        "ok": not problems,
        "detail": ", ".join(problems) or "as expected",
        "runId": outcome.run_id,
    }


def _note_refusal(run_id: str, name: str, said: Wire) -> None:
    facts = {"runId": run_id, "entry": name, "note": said["note"]}
    _enter(current_host().database, "decision", f"{run_id}/refusal", said["by"], facts)


def _attach(name: str, document: Wire) -> None:
    current_step().attach(name, json.dumps(document, indent=1), "application/json")


def _install(origin_id: str, proposal: Proposal, receipt: Wire) -> None:
    host, wanted = current_host(), proposal.candidate
    entry = Catalog(host.project).find(wanted["kind"], wanted["id"])
    now = entry.identity()["sha256"] if entry else None
    # After a crash the candidate may be in place already.
    if now not in (wanted["sha256"], proposal.current and proposal.current["sha256"]):
        raise AgentsamError(
            "conflict", f"{proposal.name} has changed since it was evaluated; promote it again."
        )
    _replace(host.project, proposal.previous, proposal.files)
    facts: Wire = {"receipt": receipt, "files": proposal.files, "previous": proposal.previous}
    note = f"Version {wanted['version']} of {proposal.name} was promoted."
    facts |= {"runId": receipt["runId"], "entry": proposal.name, "note": note}
    _enter(host.database, "promotion", f"{origin_id}/promotion", receipt["approvedBy"], facts)
    _attach("promotion.json", receipt)


def promotions_of(database: Database, name: str) -> list[Wire]:
    """Newest first, those that were rolled back too."""
    found = database.read(ledger.entries, None, ["promotion"])
    return [entry for entry in found if entry["entry"] == name]


def roll_back(project: Project, database: Database, name: str, by: str | None) -> Wire:
    undone = {entry["undoes"] for entry in database.read(ledger.entries, None, ["rollback"])}
    last = next((e for e in promotions_of(database, name) if e["id"] not in undone), None)
    if last is None:
        raise invalid(f"{name} has no promotion to undo.")
    entry = Catalog(project).find(*name.split("/"))
    own = entry.files if entry and entry.source == "project" else {}
    if own not in (last["files"], last["previous"]):
        raise AgentsamError(
            "conflict", f"{name} was edited after its promotion, and a rollback would lose that."
        )
    _replace(project, last["files"], last["previous"])
    before = last["receipt"]["current"]
    note = f"{name} is back at version {before['version']}." if before else f"{name} is removed."
    facts = {"runId": last["runId"], "entry": name, "note": note, "undoes": last["id"]}
    return _enter(database, "rollback", f"{last['id']}/rollback", by, facts)


def _replace(project: Project, old: dict[str, str], new: dict[str, str]) -> None:
    top = project.root / FOLDER
    for name, text in new.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        draft = top / f".{uuid.uuid4().hex}"
        draft.write_text(text, "utf-8")
        os.replace(draft, top / name)
    for name in old.keys() - new.keys():
        (top / name).unlink(missing_ok=True)
        if (top / name).parent.exists() and not any((top / name).parent.iterdir()):
            (top / name).parent.rmdir()


def _enter(database: Database, kind: str, key: str, by: str | None, facts: Wire) -> Wire:
    verdict = Feedback(
        id=key,
        subject=Subject(type="decision", id=facts["entry"]),
        source="human",
        verdict="pass" if kind == "promotion" else "fail",
        author=by,
    )
    entry = {"id": key, "kind": kind, "feedback": verdict.to_wire()}
    return database.write(ledger.append, entry | {"attachments": [], "observations": []} | facts)
