"""Evaluating a node's criteria in order. What is dearer is asked only once the cheaper passes."""

from agentsam.contracts.acceptance import Criterion, FeedbackPolicy
from agentsam.contracts.feedback import Feedback, Finding, Subject
from agentsam.contracts.graph import Node
from agentsam.exam.protection import Audit, Exam
from agentsam.work.acceptance.commands import check_command, check_schema
from agentsam.work.acceptance.contents import check_contents
from agentsam.work.acceptance.node_checks import check_verdicts
from agentsam.work.acceptance.people import ask_person
from agentsam.work.acceptance.reviews import check_review, review
from agentsam.work.acceptance.state import INTEGRITY, Judgement, unevaluated
from agentsam.work.compile.compiler import ROOT
from agentsam.work.inputs import Output
from agentsam.work.record import events
from agentsam.work.scope import Scope

_MAX_LISTED_CHANGES = 1000


async def judge(
    scope: Scope,
    node: Node,
    output: Output,
    policy: FeedbackPolicy,
    earlier: Judgement | None,
    is_last: bool,
) -> Judgement:
    key, revision = scope.key(node), earlier.revision + 1 if earlier else 0
    by_type = {
        kind: [criterion for criterion in node.criteria if criterion.evaluator.type == kind]
        for kind in ("command", "schema", "check", "review", "human")
    }
    results = {criterion.id: unevaluated(criterion) for criterion in node.criteria}
    work = Judgement(node, output, revision, f"{key}/r{revision}", results)
    await scope.mark(key, "review", revision=revision, tree=output.tree)
    audit = await scope.run.step(
        f"{work.name}/audit", _audit, scope, output.tree, label="Compare with the starting tree"
    )
    if node.id == ROOT or by_type["command"] or by_type["check"]:
        work.results[INTEGRITY.id] = INTEGRITY
        work.protected = [f.model_copy(update={"criterion": INTEGRITY.id}) for f in audit.findings]
    await check_contents(scope, work)
    await _publish(scope, work, audit)

    is_same = earlier and (earlier.output.tree, earlier.output.value) == (output.tree, output.value)
    for criterion in (*by_type["schema"], *by_type["command"]):
        if earlier and is_same and not policy.require_new_evidence_after_revision:
            _reuse(work, earlier, criterion)
        elif criterion.evaluator.type == "schema":
            await check_schema(scope, work, criterion)
        else:
            await _show(scope, work, criterion, "running")
            await check_command(scope, work, criterion, audit)
        await _publish(scope, work, audit)
    await check_verdicts(scope, work, by_type["check"])
    _weigh_agent(scope, work)
    _settle_integrity(scope, work, audit)
    await _machine_feedback(scope, work)

    # A protected edit goes back to the agent once before a person is troubled with it.
    # One that a person let stand on an earlier tree is not the agent's to undo.
    known = {place for item in scope.dispensations for place in item.data["protected"]}
    may_stand = is_last or work.protected_places <= known.union(
        earlier.protected_places if earlier else ()
    )
    if work.passes("command", "schema", "check") and may_stand:
        await check_verdicts(scope, work, [c for c in by_type["review"] if c.evaluator.node_ref])
        for criterion in (c for c in by_type["review"] if c.evaluator.rubric_ref):
            await _show(scope, work, criterion, "running")
            await check_review(scope, work, criterion)
            await _publish(scope, work, audit)
        for number, reviewer in enumerate(policy.reviewers, 1):
            rubric, name = scope.job.task.rubrics[reviewer.rubric_ref], f"reviewer{number}"
            advice = await review(scope, work, name, rubric, reviewer.persona)
            work.findings += [f.model_copy(update={"criterion": name}) for f in advice.findings]
        if work.passes("command", "schema", "check", "review") and not work.grave(policy):
            await _ask_people(scope, work, by_type["human"], audit)
    await _publish(scope, work, audit)
    return work


def _audit(scope: Scope, tree: str) -> Audit:
    return Exam(scope.snapshots, scope.job.gate_site.start, scope.job.rules).audit(tree)


def _reuse(work: Judgement, earlier: Judgement, criterion: Criterion) -> None:
    work.results[criterion.id] = result = earlier.results[criterion.id]
    work.evidence += [item for item in earlier.evidence if item.id in result.evidence]
    work.findings += [f for f in earlier.findings if f.criterion == criterion.id]
    work.protected += [f for f in earlier.protected if f.criterion == criterion.id]
    work.caveats = list(earlier.caveats)


def _weigh_agent(scope: Scope, work: Judgement) -> None:
    """An agent that stopped badly is forgiven only if a gate shows that the work got done."""
    output = work.output
    if output.failure:
        work.agent_failed = not any(
            criterion.required
            and work.results[criterion.id].status == "pass"
            and not scope.job.baselines[criterion.evaluator.reference].is_green
            for criterion in work.node.criteria
            if criterion.evaluator.type == "command"
        )
        work.findings.append(
            Finding(
                severity="error" if work.agent_failed else "warning",
                category="agent.failed",
                message=output.failure,
            )
        )
    if output.left_behind and not work.passes("command"):
        listed = ", ".join(output.left_behind[:10])
        message = f"Ignored files are not part of the work, so the gates did not see: {listed}."
        work.findings.append(
            Finding(severity="warning", category="integrity.left_behind", message=message)
        )


def _settle_integrity(scope: Scope, work: Judgement, audit: Audit) -> None:
    if INTEGRITY.id not in work.results:
        return
    for_this_tree = (item for item in scope.dispensations if item.tree == work.output.tree)
    approval = next(
        (item for item in for_this_tree if work.protected_places <= set(item.data["protected"])),
        None,
    )
    if work.protected and approval:
        work.caveats.append(f"A person let the exam be changed: {work.protected[0].message}")
        work.protected = []
        work.settle(INTEGRITY.id, "pass", approval.summary, [approval])
    elif work.protected:
        work.settle(INTEGRITY.id, "fail", work.protected[0].message)
    elif audit.allowed:
        work.settle(INTEGRITY.id, "pass", f"Changed as allowed: {', '.join(audit.allowed[:5])}")
    else:
        work.settle(INTEGRITY.id, "pass", "No protected file was changed")


async def _machine_feedback(scope: Scope, work: Judgement) -> None:
    findings = [*work.protected, *work.findings]
    if not (findings or work.evidence):
        return
    passed = work.passes("command", "schema", "check", "integrity")
    feedback = await scope.add_feedback(
        Feedback(
            id=f"{work.name}/machine",
            subject=Subject(type="node", id=work.output.node),
            source="machine",
            verdict="revise" if not passed else "pass_with_notes" if findings else "pass",
            findings=findings,
            evidence=[item.id for item in work.evidence],
            tree=work.output.tree,
            revision=work.revision,
        )
    )
    split = len(work.protected)
    work.protected, work.findings = feedback.findings[:split], feedback.findings[split:]


async def _ask_people(scope: Scope, work: Judgement, asked: list[Criterion], audit: Audit) -> None:
    required = [criterion for criterion in asked if criterion.required]
    order: list[Criterion | None] = [*required, *(c for c in asked if not c.required)]
    for criterion in [None] * bool(work.protected and not required) + order:
        await scope.mark(scope.key(work.node), "approval")
        await _publish(scope, work, audit)
        if criterion:
            await _show(scope, work, criterion, "approval")
        await ask_person(scope, work, criterion, audit)
        if work.protected:
            _settle_integrity(scope, work, audit)
        if work.protected or (criterion and criterion.required and _failed(work, criterion)):
            return


def _failed(work: Judgement, criterion: Criterion) -> bool:
    return work.results[criterion.id].status == "fail"


async def _show(scope: Scope, work: Judgement, criterion: Criterion, status: str) -> None:
    if work.node.kind not in ("test", "approval"):
        await scope.mark(f"{scope.key(work.node)}/{criterion.id}", status)


async def _publish(scope: Scope, work: Judgement, audit: Audit) -> None:
    key = scope.key(work.node)
    facts = {
        "node": key,
        "revision": work.revision,
        "tree": work.output.tree,
        "changes": [vars(change) for change in audit.changes[:_MAX_LISTED_CHANGES]],
        "criteria": [result.to_wire() for result in work.results.values()],
        "findings": [finding.to_wire() for finding in (*work.protected, *work.findings)],
        "caveats": list(work.caveats),
    }
    if facts != work.published:
        passed = sum(result.status == "pass" for result in work.results.values())
        await scope.record(key, events.JUDGED, f"{passed} of {len(work.results)} pass", facts)
        work.published = facts
