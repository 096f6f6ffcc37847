"""Criteria that read the verdict of a node, which runs again for every tree that is judged."""

from collections import defaultdict
from dataclasses import replace

from agentsam.contracts.acceptance import Criterion
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Evidence, Feedback, Finding, Score, Subject
from agentsam.contracts.graph import Node
from agentsam.work import outputs
from agentsam.work.acceptance.state import GRAVE, LEAST_PASSING_SCORE, Judgement
from agentsam.work.inputs import Output
from agentsam.work.nodes.leaf import execute
from agentsam.work.scope import Scope

_NO_VERDICT = ("child_failed", "command_failed", "output_invalid")


async def record_verdict(scope: Scope, node: Node, output: Output) -> None:
    """Journal an output of type feedback."""
    scores = output.value.get("scores", {})
    feedback = Feedback(
        id=f"{output.node}/feedback",
        subject=Subject(type="node", id=output.node),
        source="review" if node.is_agent else "machine",
        verdict=output.value["verdict"],
        findings=outputs.findings_in(output.value),
        scores=[Score(criterion=name, value=value) for name, value in scores.items()],
        evidence=output.proof,
        tree=output.tree,
    )
    await scope.add_feedback(feedback)


async def check_verdicts(scope: Scope, work: Judgement, criteria: list[Criterion]) -> None:
    by_node: dict[str, list[Criterion]] = defaultdict(list)
    for criterion in sorted(criteria, key=lambda criterion: not criterion.required):
        by_node[criterion.evaluator.reference].append(criterion)
    for node in work.node.walk():
        if node.id not in by_node or (node.execution.deferred and work.has_failed):
            continue
        try:
            output = await _verdict(scope, work, node)
        except AgentsamError as error:
            if error.code not in _NO_VERDICT:
                raise
            await scope.mark(scope.key(node), "failed", error=error.message)
            for criterion in by_node[node.id]:
                work.settle(criterion.id, "unevaluated", f"No verdict: {error.message.rstrip('.')}")
            continue
        for criterion in by_node[node.id]:
            await _settle(scope, work, criterion, output, criterion is by_node[node.id][0])


async def _verdict(scope: Scope, work: Judgement, node: Node) -> Output:
    tree, earlier = work.output.tree, scope.outputs.get(node.id)
    if earlier and earlier.tree == tree and work.revision == 0:
        return earlier
    await scope.mark(scope.key(node), "running")
    # Under another id, so that its steps and evidence have names of their own.
    output = await execute(scope, node.model_copy(update={"id": f"{work.name}/{node.id}"}), tree)
    await record_verdict(scope, node, output)
    scope.outputs[node.id] = output
    if earlier and earlier.value == work.output.value:  # the judged node passes this verdict on
        work.output = replace(work.output, value=output.value)
    await scope.mark(scope.key(node), "completed")
    return output


async def _settle(
    scope: Scope, work: Judgement, criterion: Criterion, output: Output, is_first: bool
) -> None:
    """The first of a node's criteria also answers for what the verdict ties to no aspect."""
    aspect, verdict = criterion.evaluator.aspect, output.value["verdict"]
    scores, is_opinion = output.value.get("scores", {}), criterion.evaluator.type == "review"
    findings = [
        finding
        for finding in outputs.findings_in(output.value)
        if aspect in (None, finding.criterion) or (is_first and finding.criterion not in scores)
    ]
    grave = [finding.message for finding in findings if finding.severity in GRAVE]
    is_refused = verdict in ("revise", "fail") and (aspect is None or (is_opinion and is_first))
    is_unknown = aspect not in scores if aspect else verdict == "unknown"
    title = (criterion.description or criterion.id).rstrip(".")
    if grave or is_refused or scores.get(aspect, 1) < LEAST_PASSING_SCORE:
        status, summary = "fail", grave[0] if grave else f"Not met: {title}"
        missing = Finding(severity="error", category="requirement.missing", message=summary)
        if not grave:
            findings.append(missing)
    elif is_unknown:
        status, summary = "unevaluated", f"Not established: {title}"
    else:
        status, summary = "pass", title
    if is_opinion:
        work.add(criterion, findings)
        work.settle(criterion.id, status, f"A reviewer's opinion: {status}")
        return
    seen = {
        item.id: item
        for item in scope.evidence
        if item.id.startswith(f"{output.node}/")
        and aspect in (None, (item.data or {}).get("aspect"))
    }
    evidence = list(seen.values())
    if not evidence and status != "unevaluated":
        facts = {"id": f"{work.name}/{criterion.id}", "status": status, "tree": output.tree}
        item = Evidence.model_validate(facts | {"kind": "metric", "summary": summary})
        evidence = [await scope.add_evidence(item)]
    cited = {"evidence": [item.id for item in evidence]}
    work.add(criterion, [finding.model_copy(update=cited) for finding in findings])
    work.settle(criterion.id, status, summary, evidence)
