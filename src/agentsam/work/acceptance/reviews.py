"""An agent's judgement against a rubric. It can refuse work, but it is never evidence."""

from typing import Any

from agentsam.contracts.acceptance import Criterion, Rubric
from agentsam.contracts.documents import OutputContract
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Feedback, Finding, Location, Score, Subject
from agentsam.contracts.graph import Binding, Execution, Node
from agentsam.system.redaction import redact
from agentsam.work import outputs
from agentsam.work.acceptance.state import LEAST_PASSING_SCORE, Judgement
from agentsam.work.nodes import agent
from agentsam.work.scope import Scope

_PERSONA = "You are a careful reviewer. You judge work that someone else did, and change nothing."


async def review(
    scope: Scope, work: Judgement, name: str, rubric: Rubric, persona: str | None = None
) -> Feedback:
    sources = {"diff": "diff", "evidence": "evidence", "knowledge": "knowledge"}
    scope.outputs[work.node.id] = work.output
    if work.output.type not in ("change", "none"):  # the author's account of a change is no guide
        sources["output"] = f"nodes.{work.node.id}"
    instructions = [f"Judge {c.id}: {c.description}" for c in rubric.criteria]
    reviewer = Node(
        id="review",
        kind="review",
        objective=f"Review the work that was done for this objective: {_objective(scope, work)}",
        inputs=[Binding.model_validate({"name": n, "from": at}) for n, at in sources.items()],
        output=OutputContract(type="feedback", json_schema=_scores_schema(rubric)),
        execution=Execution(persona=persona or _PERSONA, instructions=instructions),
    )
    step = f"{work.name}/review-{name}"
    try:
        answer = (await agent.work(scope, step, reviewer, work.output.tree)).value
    except AgentsamError as error:
        if error.code != "output_invalid":
            raise
        finding = {"severity": "info", "category": "review.unusable", "message": error.message}
        answer = {"verdict": "unknown", "findings": [finding]}
    scores = [Score(criterion=c, value=value) for c, value in answer.get("scores", {}).items()]
    return await scope.add_feedback(
        Feedback(
            id=step,
            subject=Subject(type="node", id=work.output.node),
            source="review",
            verdict=answer["verdict"],
            findings=outputs.findings_in(answer),
            scores=scores,
            tree=work.output.tree,
            revision=work.revision,
            author=redact(scope.job.agent.describe()) if scope.job.agent else None,
        )
    )


async def check_review(scope: Scope, work: Judgement, criterion: Criterion) -> None:
    rubric = scope.job.task.rubrics[criterion.evaluator.reference]
    feedback = await review(scope, work, criterion.id, rubric)
    scores = {score.criterion: score.value for score in feedback.scores}
    findings = feedback.findings + [
        Finding(
            severity="error",
            category="requirement.missing",
            message=f"The reviewer finds this not met: {wanted.description}",
            location=Location(symbol=wanted.id),
        )
        for wanted in rubric.criteria
        if wanted.required and scores.get(wanted.id, 1) < LEAST_PASSING_SCORE
    ]
    passed = feedback.verdict in ("pass", "pass_with_notes") and findings == feedback.findings
    status = "pass" if passed else "unevaluated" if feedback.verdict == "unknown" else "fail"
    if status == "fail" and not findings:
        message = f"The reviewer's verdict is {feedback.verdict}."
        findings = [Finding(severity="error", category="review.refused", message=message)]
    work.add(criterion, findings)
    verdict = feedback.verdict.replace("_", " ")
    work.settle(criterion.id, status, f"A reviewer's opinion: {verdict}")


def _objective(scope: Scope, work: Judgement) -> str:
    return work.node.objective or scope.job.task.objective


def _scores_schema(rubric: Rubric) -> dict[str, Any]:
    score = {"type": "number", "minimum": 0, "maximum": 1}
    scores = {
        "type": "object",
        "properties": dict.fromkeys((criterion.id for criterion in rubric.criteria), score),
        "additionalProperties": False,
    }
    return {"properties": {"scores": scores}}
