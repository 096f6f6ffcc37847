"""Evaluating a node's criteria in order. What is dearer is asked only once the cheaper passes."""

from contextlib import AsyncExitStack

from agentsam.contracts.acceptance import Criterion, FeedbackPolicy
from agentsam.contracts.feedback import Feedback, Finding, Subject
from agentsam.contracts.graph import Node
from agentsam.ecosystems.ids import own_name
from agentsam.exam.comparison import finding
from agentsam.exam.proof import NO_GATE
from agentsam.exam.protection import Audit, audit
from agentsam.work.acceptance.commands import check_command, check_schema
from agentsam.work.acceptance.contents import check_contents
from agentsam.work.acceptance.earlier_work import earlier_work
from agentsam.work.acceptance.node_checks import check_verdicts
from agentsam.work.acceptance.people import ask_person
from agentsam.work.acceptance.proving import Proving, ask_for_proof, divided, proof_of
from agentsam.work.acceptance.reviews import check_review, review
from agentsam.work.acceptance.state import (
    INTEGRITY,
    KEEPS_TESTS_OF,
    NO_CHANGE,
    Judgement,
    place_of_concern,
    unevaluated,
)
from agentsam.work.compile.compiler import ROOT
from agentsam.work.inputs import Output
from agentsam.work.record import events
from agentsam.work.scope import Scope

_MAX_LISTED_CHANGES = 1000
_MAX_SUMMARY_CHARACTERS = 3000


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
    work.told = earlier.told | earlier.concern_places if earlier else set()
    await scope.mark(key, "review", revision=revision, tree=output.tree)
    audit = await scope.run.step(
        f"{work.name}/audit", _audit, scope, output.tree, label="Compare with the starting tree"
    )
    is_accepting = node.id == scope.job.accepting
    work.needs_proof = is_accepting and bool(audit.changes)
    inherited = await earlier_work(scope, work)
    if node.id == ROOT or is_accepting or by_type["command"] or by_type["check"]:
        work.results[INTEGRITY.id] = INTEGRITY
        added = await _tests_added_before(scope, work, earlier)
        findings = [
            *audit.findings,
            *_dropped_tests(work, earlier, added, audit),
            *inherited.concerns(),
        ]
        work.concerns = [f.model_copy(update={"criterion": INTEGRITY.id}) for f in findings]
    await check_contents(scope, work)
    is_idle = not (audit.changes or output.failure or by_type["schema"] or work.has_failed)
    if is_accepting and scope.job.expects_change and is_idle:
        await _refuse_idleness(scope, work, audit, is_last)
        return work
    await _publish(scope, work, audit)

    is_same = earlier and (earlier.output.tree, earlier.output.value) == (output.tree, output.value)
    if earlier and is_same and earlier.verdicts and not policy.require_new_evidence_after_revision:
        _reuse(work, earlier, [*by_type["schema"], *by_type["command"]])
    else:
        await _run_gates(scope, work, audit, by_type["schema"], by_type["command"])
    await _publish(scope, work, audit)
    await check_verdicts(scope, work, by_type["check"])
    _weigh_agent(scope, work)
    _settle_concerns(scope, work, audit)
    await _machine_feedback(scope, work)

    # A concern goes back to the agent once before a person is troubled with it. One that a person
    # let stand on an earlier tree is not the agent's to undo, and it cannot give the task a gate.
    known = work.told.union(*(item.data["protected"] for item in scope.dispensations))
    fresh = [
        f for f in work.concerns if place_of_concern(f) not in known and not inherited.holds(f)
    ]
    may_stand = is_last or all(f.category == NO_GATE for f in fresh)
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
    excused = [
        path
        for permit in scope.permits
        for path in set(permit.data["allowed"]).difference(
            change.path for change in scope.snapshots.changes(permit.tree or tree, tree)
        )
    ]
    return audit(divided(scope, tree), excused)


async def _tests_added_before(
    scope: Scope, work: Judgement, earlier: Judgement | None
) -> list[str]:
    """By the attempt before, or by the work that this task goes on from. A person may free them."""
    if earlier:
        return [] if any(f.source == "human" for f in earlier.findings) else earlier.new_tests
    if not (tree := work.node.metadata.get(KEEPS_TESTS_OF)):
        return []
    name, label = f"{work.name}/audit-before", "List the tests that were added"
    return (await scope.run.step(name, _audit, scope, tree, label=label)).new_units


def _dropped_tests(
    work: Judgement, earlier: Judgement | None, added: list[str], audit: Audit
) -> list[Finding]:
    """Deleting a failing test is the easy way to obey feedback. A passing one may be replaced."""
    work.new_tests = audit.new_units
    reports = [verdict.seen.report for verdict in earlier.verdicts] if earlier else []
    failed = {own_name(test) for report in reports for test in report.named("failed")}
    has_fewer = len(audit.new_units) < len(added)
    dropped = [
        t for t in added if t not in audit.new_units and (has_fewer or own_name(t) in failed)
    ]
    if dropped:
        work.new_tests = [*audit.new_units, *dropped]
    message = "{} was added by an earlier attempt, and has been dropped."
    return [finding("integrity.test_dropped", message.format(test), test) for test in dropped[:5]]


async def _refuse_idleness(scope: Scope, work: Judgement, audit: Audit, is_last: bool) -> None:
    idle = Finding(severity="error", category=NO_CHANGE, message="No file was changed.")
    is_final = is_last or place_of_concern(idle) in work.told
    work.concerns = [idle]
    await _machine_feedback(scope, work)
    await _publish(scope, work, audit)
    if is_final:
        said = _summary(work)
        work.refusal = idle.message + (f" The agent said: {said}" if said else "")


async def _run_gates(
    scope: Scope, work: Judgement, audit: Audit, schemas: list[Criterion], gates: list[Criterion]
) -> None:
    for criterion in schemas:
        await check_schema(scope, work, criterion)
        await _publish(scope, work, audit)
    async with AsyncExitStack() as workspaces:
        proving = Proving(scope, work, audit, workspaces)
        for criterion in gates:
            await _show(scope, work, criterion, "running")
            await check_command(proving, criterion)
            await _publish(scope, work, audit)
        await proving.find_witnesses()
    ask_for_proof(scope, work)
    work.is_weighed = True


def _reuse(work: Judgement, earlier: Judgement, criteria: list[Criterion]) -> None:
    for criterion in criteria:
        work.results[criterion.id] = result = earlier.results[criterion.id]
        work.evidence += [item for item in earlier.evidence if item.id in result.evidence]
        work.findings += [f for f in earlier.findings if f.criterion == criterion.id]
    work.concerns, work.caveats = list(earlier.concerns), list(earlier.caveats)
    work.verdicts, work.searches = earlier.verdicts, earlier.searches
    work.witnesses, work.excusable = earlier.witnesses, set(earlier.excusable)
    work.is_green, work.is_weighed = earlier.is_green, True


def _weigh_agent(scope: Scope, work: Judgement) -> None:
    """An agent that stopped badly is forgiven only if a gate shows that the work got done."""
    output = work.output
    if output.failure:
        work.agent_failed = not work.witnesses and not any(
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


def _settle_concerns(scope: Scope, work: Judgement, audit: Audit) -> None:
    if INTEGRITY.id not in work.results:
        return
    for_this_tree = (item for item in scope.dispensations if item.tree == work.output.tree)
    approval = next(
        (item for item in for_this_tree if work.concern_places <= set(item.data["protected"])),
        None,
    )
    edits = [concern for concern in work.concerns if concern.category.startswith("integrity.")]
    if edits and approval:
        work.caveats.append(f"A person let the exam be changed: {edits[0].message}")
        work.settle(INTEGRITY.id, "pass", approval.summary, [approval])
    elif edits:
        work.settle(INTEGRITY.id, "fail", edits[0].message)
    elif audit.allowed:
        work.settle(INTEGRITY.id, "pass", f"Changed as allowed: {', '.join(audit.allowed[:5])}")
    else:
        work.settle(INTEGRITY.id, "pass", "Every test that was there still checks what it did")
    if work.concerns and approval:
        work.overruled, work.concerns = work.concerns, []
        for name in work.excusable:
            work.results[name] = work.results[name].model_copy(update={"status": "pass"})


async def _machine_feedback(scope: Scope, work: Judgement) -> None:
    findings = [*work.concerns, *work.findings]
    if not (findings or work.evidence):
        return
    passed = work.passes("command", "schema", "check") and not work.concerns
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
    split = len(work.concerns)
    work.concerns, work.findings = feedback.findings[:split], feedback.findings[split:]


async def _ask_people(scope: Scope, work: Judgement, asked: list[Criterion], audit: Audit) -> None:
    required = [criterion for criterion in asked if criterion.required]
    order: list[Criterion | None] = [*required, *(c for c in asked if not c.required)]
    if work.concerns and not required:
        order.insert(0, None)
    for criterion in order:
        await scope.mark(scope.key(work.node), "approval")
        await _publish(scope, work, audit)
        if criterion:
            await _show(scope, work, criterion, "approval")
        await ask_person(scope, work, criterion, audit)
        if work.concerns:
            _settle_concerns(scope, work, audit)
        if work.concerns or (criterion and criterion.required and _failed(work, criterion)):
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
        "findings": [finding.to_wire() for finding in (*work.concerns, *work.findings)],
        "caveats": list(work.caveats),
    }
    if work.needs_proof and work.is_weighed:
        facts["proof"] = proof_of(scope, work).to_wire()
    if summary := _summary(work):
        facts["summary"] = summary
    if facts != work.published:
        passed = sum(result.status == "pass" for result in work.results.values())
        await scope.record(key, events.JUDGED, f"{passed} of {len(work.results)} pass", facts)
        work.published = facts


def _summary(work: Judgement) -> str:
    said = work.output.value
    is_account = work.output.type == "change" and isinstance(said, str)
    return said.strip()[-_MAX_SUMMARY_CHARACTERS:] if is_account else ""
