"""A person's decision, which holds for one tree."""

from typing import Any

from agentsam.contracts.acceptance import Criterion
from agentsam.contracts.approval import TreeApproval
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Evidence, Feedback, Finding, Subject, Verdict
from agentsam.contracts.results import FileChange
from agentsam.engine.hooks.chain import notifying
from agentsam.exam.protection import Audit
from agentsam.work.acceptance.state import INTEGRITY, Judgement
from agentsam.work.record.ledger import enter_decision
from agentsam.work.scope import Scope

_MAX_LISTED_CHANGES = 200


async def ask_person(
    scope: Scope, work: Judgement, criterion: Criterion | None, audit: Audit
) -> None:
    """Without a criterion, the question is only whether the concerns may stand."""
    tree, own = work.output.tree, criterion.id if criterion else INTEGRITY.id
    name = f"{work.name}/{own}"
    parts = dict.fromkeys([criterion.description if criterion else "", work.node.objective])
    summary = ": ".join(filter(None, parts)) or "Accept this work?"
    if work.concerns:
        summary = _question(work.concerns)
    if scope.job.unattended:
        raise AgentsamError("needs_human", f"A person would have to decide. {summary}")
    listed_changes = audit.changes[:_MAX_LISTED_CHANGES]
    action = TreeApproval(
        tree=tree,
        node=work.output.node,
        revision=work.revision,
        changes=[FileChange(path=change.path, status=change.status) for change in listed_changes],
        protected=work.concerns,
        output=work.output.value,
    )
    timeout = (work.node.acceptance and work.node.acceptance.timeout) or (
        scope.job.task.acceptance.timeout
    )
    asking = scope.run.approval(name, summary, action=action.to_wire(), timeout=timeout)
    try:
        yes = await notifying(scope.run, scope.job.hooks, name, summary, asking)
        decision: dict[str, Any] = {"by": yes.by, "note": yes.note}
        verdict: Verdict = "pass_with_notes" if yes.note else "pass"
    except TimeoutError as error:
        raise AgentsamError("needs_human", "Nobody decided in time.") from error
    except AgentsamError as error:
        if error.code != "approval_denied":
            raise
        decision = {"by": error.details["by"], "note": error.details["note"]}
        is_final = error.details["details"].get("verdict") == "fail"
        verdict = "revise" if decision["note"] and not is_final else "fail"
    approved, note = verdict.startswith("pass"), decision["note"]
    told = "Approved" if approved else "Rejected"
    if by := decision["by"]:
        told += f" by {by}"
    evidence = Evidence(
        id=name,
        kind="user_confirmation",
        status="pass" if approved else "fail",
        summary=told,
        tree=tree,
        data=decision | {"protected": sorted(work.concern_places)},
    )
    finding = Finding(
        severity="info" if approved else "error",
        category="human.note",
        source="human",
        message=note or f"{told}.",
        evidence=[name],
    )
    await scope.add_evidence(evidence)
    feedback = await scope.add_feedback(
        Feedback(
            id=name,
            subject=Subject(type="node", id=work.output.node),
            source="human",
            verdict=verdict,
            findings=[finding] if note or not approved else [],
            evidence=[name],
            tree=tree,
            revision=work.revision,
            author=by,
        )
    )
    await scope.run.step(f"{name}/ledger", enter_decision, scope.run.id, feedback, label="Note it")
    if criterion:
        work.settle(criterion.id, evidence.status, told, [evidence])
        work.add(criterion, [] if approved else feedback.findings)
    elif not approved:
        work.findings += feedback.findings
    if verdict == "fail" and (criterion is None or criterion.required):
        work.rejection = f"{told}: {note}" if note else f"{told}."


def _question(concerns: list[Finding]) -> str:
    listed = " ".join(finding.message for finding in concerns[:5])
    if len(concerns) > 5:
        listed += f" There are {len(concerns) - 5} more."
    if any(finding.category.startswith("integrity.") for finding in concerns):
        return f"The gates pass, but the work changed what they check. {listed}"
    return f"Accept this change all the same? {listed}"
