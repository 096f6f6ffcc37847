"""A node that an agent works on. An answer that breaks its contract is sent back, within bounds."""

from typing import Any

from agentsam.agents.work import AgentResult, run_agent
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Node
from agentsam.contracts.prompt import Prompt
from agentsam.ecosystems.table import is_test
from agentsam.engine.step_context import current_step
from agentsam.trees.snapshots import Snapshots
from agentsam.work import outputs, prompts
from agentsam.work.acceptance.granting import granted
from agentsam.work.bindings import bind, worst_trust
from agentsam.work.commit_message import issue_title
from agentsam.work.inputs import Output
from agentsam.work.prompts import Revision
from agentsam.work.scope import Scope

_HINT_CHARACTERS = 1000
_MAX_HINTS = 5
_ABOUT_THE_EXAM = ("integrity.", "proof.", "work.")


async def work(
    scope: Scope, name: str, node: Node, tree: str, revision: Revision | None = None
) -> Output:
    job = scope.job
    if revision:
        failures = prompts.revision_context(revision)
    else:
        scope.conversations.pop(scope.key(node), None)
        failures = prompts.baseline_context(job.task, node, job.baselines)
    question = _question(scope, node, revision)
    bound = await bind(scope, name, node.inputs or [], tree, question, _quoted(scope, node))
    context = [*failures, *(ref for binding in bound for ref in binding.context)]
    prompt = prompts.node_prompt(job.task, node, context)
    result, value = await _answer(
        scope, name, node, prompts.revised(prompt, revision) if revision else prompt, tree
    )
    return Output(
        scope.key(node),
        node.output_type,
        value,
        result.tree if node.writes else tree,
        "untrusted" if failures else worst_trust(bound),
        failure=result.failure,
        left_behind=result.left_behind,
    )


def _quoted(scope: Scope, node: Node) -> float:
    """How much of the retrieved code to paste. An outside agent reads the files anyway."""
    spec, allowed = scope.job.agent, node.execution.tools
    if not (spec and spec.built_in):
        return 0
    can_read = "read_file" in spec.tools and (allowed is None or "read_file" in allowed)
    return 1 / 3 if can_read else 1


def _question(scope: Scope, node: Node, revision: Revision | None) -> str:
    """What failed says where to look. A test's name says it with less noise than its output."""
    hints = [outputs.as_text(scope.item.value)] if scope.item else []
    if title := issue_title(scope.job.task):
        hints.append(title)
    for seen in prompts.failing_at_start(scope.job.task, node, scope.job.baselines).values():
        failed = seen.report.named("failed")
        hints += _telling(failed) if failed else [seen.tail[-_HINT_CHARACTERS:]]
    findings = revision.findings if revision else []
    hints += _telling([f.message for f in findings if not f.category.startswith(_ABOUT_THE_EXAM)])
    return "\n".join([node.objective, *(hint[:_HINT_CHARACTERS] for hint in hints)])


def _telling(failures: list[str]) -> list[str]:
    """Test files that fail whole, and together, have a cause that lies in none of them."""
    whole = [text for text in failures if "::" not in text and is_test(text.partition(" ")[0])]
    return [text for text in failures if len(whole) == 1 or text not in whole][:_MAX_HINTS]


async def _answer(
    scope: Scope, name: str, node: Node, prompt: Prompt, tree: str
) -> tuple[AgentResult, Any]:
    result = await _attempt(scope, name, prompt, tree, node)
    schema, repairs = outputs.schema_of(node.output), 0
    while schema is not None:
        try:
            return result, outputs.parse(result.text, schema)
        except ValueError as error:
            problem = result.failure or str(error)
        if (repairs := repairs + 1) > node.execution.max_repairs:
            message = f"The answer of {scope.key(node)!r} does not fit its contract: {problem}"
            raise AgentsamError("output_invalid", message)
        again = prompts.repair(prompt, result.text, problem)
        tree = result.tree if node.writes else tree
        result = await _attempt(scope, f"{name}/repair{repairs}", again, tree, node)
    return result, None if node.output_type == "none" else result.text


async def _attempt(scope: Scope, name: str, prompt: Prompt, tree: str, node: Node) -> AgentResult:
    run, job = scope.run, scope.job
    assert job.agent, "a task that needs an agent does not start without one"
    spec, allowed = job.agent, node.execution.tools
    if allowed is not None:
        tools = [tool for tool in spec.tools if tool in allowed]
        spec = spec.model_copy(update={"tools": tools, "mcp": spec.mcp if "mcp" in allowed else {}})
    result = await run_agent(
        run,
        name,
        spec,
        prompt,
        job.agent_site,
        tree,
        read_only=not node.writes,
        resume=scope.conversations.get(scope.key(node)),
    )
    scope.conversations[scope.key(node)] = result.conversation
    facts = scope.snapshots, tree, result, job.agent.command is None
    await run.step(f"{name}/finished", _journal, *facts, label="The agent has finished")
    if result.gave_up:
        stop = AgentsamError("blocked", f"The agent gave up: {result.gave_up}")
        tree = result.tree if node.writes else tree
        grant = await granted(scope, name, tree, stop)
        again = "You gave up before, and a person asks you to go on from those files."
        instructions = [*prompt.instructions, f"{again} {grant.note or ''}".strip()]
        prompt = prompt.model_copy(update={"instructions": instructions})
        return await _attempt(scope, f"{name}/again", prompt, tree, node)
    return result


def _journal(snapshots: Snapshots, before: str, result: AgentResult, is_observed: bool) -> None:
    changed = [change.path for change in snapshots.changes(before, result.tree)]
    seen = {"filesRead": result.files_read, "searches": result.searches}
    facts = (seen if is_observed else dict.fromkeys(seen)) | {"filesChanged": changed}
    current_step().record("agent.finished", result.failure or result.text[:200], facts)
