"""Judge, send back, judge again: until the work is accepted or a bound is reached."""

from dataclasses import replace

from agentsam.contracts.acceptance import FeedbackPolicy
from agentsam.contracts.documents import OutputContract
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Binding, Execution, Node
from agentsam.work import outputs
from agentsam.work.acceptance.granting import granted
from agentsam.work.acceptance.judge import judge
from agentsam.work.acceptance.proving import vouching
from agentsam.work.acceptance.state import Judgement, signature
from agentsam.work.inputs import Output
from agentsam.work.nodes import agent
from agentsam.work.prompts import Revision
from agentsam.work.scope import Scope


async def until_accepted(scope: Scope, node: Node, output: Output) -> Output:
    policy = node.feedback or scope.job.task.feedback.model_copy(update={"reviewers": []})
    earlier: Judgement | None = None
    usual_revisions = max(policy.max_revisions, 1)
    while True:
        revision = earlier.revision + 1 if earlier else 0
        revisers = _revisers(scope, node, output)
        may_revise = revisers and "acceptance_failure" in policy.revise_on
        is_last = revision >= policy.max_revisions or not may_revise
        work = await judge(scope, node, output, policy, earlier, is_last)
        output = work.output
        if work.passes() and not work.grave(policy):
            accepted = replace(output, failure=None, left_behind=[], vouched=vouching(work))
            return replace(accepted, proof=output.proof + work.proof)
        try:
            _stop_unless_revisable(work, earlier, policy, bool(revisers))
        except AgentsamError as stop:
            if not revisers:
                raise
            grant = await granted(scope, work.name, output.tree, stop)
            work.findings += grant.findings
            limit = revision + (grant.revisions or usual_revisions)
            policy = policy.model_copy(update={"max_revisions": limit})
            await scope.mark(scope.key(node), "running", maxRevisions=limit)
        is_about_shape = any(f.category == "schema.invalid" for f in work.findings)
        output = await _revise(scope, revisers[-1 if is_about_shape else 0], work)
        earlier = work


def _stop_unless_revisable(
    work: Judgement, earlier: Judgement | None, policy: FeedbackPolicy, has_reviser: bool
) -> None:
    if work.rejection:
        raise AgentsamError("rejected", work.rejection)
    if work.refusal:
        raise AgentsamError("blocked", work.refusal)
    findings = [*work.grave(policy), *work.concerns]
    failed = [r for r in work.results.values() if r.required and r.status == "fail"]
    unjudged = [r for r in work.results.values() if r.required and r.status != "pass"]
    causes = [finding.message for finding in findings]
    causes += [f"{r.id}: {r.summary or 'it was not evaluated'}." for r in (*failed, *unjudged)]
    cause = causes[0] if causes else work.output.failure
    has_failed = bool(failed or work.agent_failed or work.concerns)
    wanted = work.grave(policy) or (has_failed and "acceptance_failure" in policy.revise_on)
    if not wanted or not has_reviser:
        raise AgentsamError("blocked", f"Not accepted: {cause}")
    if work.revision >= policy.max_revisions:
        spent = f"{work.revision} revision{'' if work.revision == 1 else 's'}"
        raise AgentsamError("revision_limit", f"Not accepted after {spent}: {cause}")
    if policy.stop_on_repeated_failure and earlier:
        before = [*earlier.grave(policy), *earlier.concerns]
        if set(map(signature, findings)) == set(map(signature, before)):
            raise AgentsamError("blocked", f"The same failure came back: {cause}")


def _revisers(scope: Scope, node: Node, output: Output) -> list[Node]:
    """Who can mend the result: first an agent for its files, then the one that gave its answer."""
    if node.is_agent:
        return [node]
    if scope.job.agent is None:
        return []
    judged = {"acceptance": node.acceptance, "feedback": None}
    revisers = []
    writers = [n for n in node.walk() if n.writes and (n.is_agent or n.execution.decompose)]
    if output.tree != scope.start_tree or writers:
        acceptance = (node.acceptance or scope.job.task.acceptance).model_copy(
            update={"criteria": [c for c in node.criteria if c.evaluator.type != "schema"]}
        )
        has_own_work = node.nodes and node.objective
        revisers.append(
            Node(
                id=node.id,
                kind="code",
                objective=node.objective if has_own_work else scope.job.task.objective,
                inputs=[Binding.model_validate({"name": "knowledge", "from": "knowledge"})],
                output=OutputContract(type="change"),
                acceptance=acceptance,
                execution=Execution(tools=writers[-1].execution.tools if writers else None),
            )
        )
    author = next(
        (n for n in node.walk() if scope.outputs.get(n.id) and _gave(scope, n, output)), None
    )
    if author:
        revisers.append(author.model_copy(update=judged))
    return revisers


def _gave(scope: Scope, node: Node, output: Output) -> bool:
    is_answer = node.is_agent and node.output_type not in ("change", "none")
    return is_answer and scope.outputs[node.id].value == output.value


async def _revise(scope: Scope, reviser: Node, work: Judgement) -> Output:
    key, before, number = scope.key(work.node), work.output, work.revision + 1
    await scope.mark(key, "running", revision=number)
    is_answer = reviser.output_type not in ("change", "none")
    answer = outputs.as_text(before.value) if is_answer else ""
    revision = Revision(number, [*work.concerns, *work.findings], work.evidence, answer)
    after = await agent.work(scope, f"{key}/r{number}", reviser, before.tree, revision)
    if is_answer:
        scope.outputs[reviser.id] = after
    value = after.value if is_answer or before.type == "change" else before.value
    return replace(after, node=key, type=before.type, value=value, branches=before.branches)
