"""One attempt by any agent, as steps of the calling workflow."""

from dataclasses import replace
from functools import partial
from importlib import import_module

from agentsam.agents import giving_up
from agentsam.agents.compiler import CompiledPrompt, compile_prompt
from agentsam.agents.context import AgentContext, AgentResult, Conversation
from agentsam.agents.instructions import instructions_for
from agentsam.agents.spec import AgentSpec
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.prompt import Prompt
from agentsam.engine.hooks.chain import as_subagent
from agentsam.engine.run import Run
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import Workspace

__all__ = ["AgentResult", "Conversation", "run_agent"]


async def run_agent(
    run: Run,
    scope: str,
    spec: AgentSpec,
    prompt: Prompt,
    site: RuntimeSpec,
    tree: str,
    *,
    read_only: bool = False,
    depth: int = 0,
    resume: Conversation | None = None,
) -> AgentResult:
    """Work on `tree`, in a fresh conversation unless one is resumed.

    Raises only what no revision can mend.
    """
    async with Workspace(run.project, site) as workspace:
        context = AgentContext(run, scope, spec, prompt, site, tree, read_only, depth, workspace)
        context.conversation = resume
        compiled = await _open_session(context)
        # Imported by name, so that a worker loads only the kind of agent that it meets.
        kind = import_module(f"agentsam.agents.{'loop' if spec.built_in else 'external.attempt'}")
        try:
            result: AgentResult = await kind.work(context, compiled)
        except AgentsamError as error:
            await context.hook(scope, "session_end", reason="error", error=error.message)
            raise
        finally:
            for connection in context.connections.values():
                await connection.close()
        reason = "error" if result.failure else "complete"
        await context.hook(
            scope, "session_end", reason=reason, error=result.failure, final_message=result.text
        )
        return result


async def coworker(
    run: Run,
    role: str,
    spec: AgentSpec,
    prompt: Prompt,
    site: RuntimeSpec,
    tree: str,
    read_only: bool,
    depth: int,
) -> AgentResult:
    """The workflow of a child that an agent spawns or hands off to."""
    body = partial(run_agent, run, role, spec, prompt, site, tree, read_only=read_only, depth=depth)
    return await as_subagent(run, spec.hooks, role, prompt.objective, body)


async def _open_session(context: AgentContext) -> CompiledPrompt:
    scope, objective = context.scope, context.prompt.objective
    start = await context.hook(
        scope, "session_start", agent=context.spec.describe(), prompt=objective
    )
    submitted = await context.hook(scope, "user_prompt_submitted", prompt=objective)
    context.prompt = context.prompt.model_copy(
        update={
            "objective": submitted.input["prompt"],
            "instructions": [*context.prompt.instructions, *start.context, *submitted.context],
        }
    )
    rules = await instructions_for(context)
    compiled = compile_prompt(context.prompt, giving_up.offer(context.spec), rules)
    transformed = await context.hook(
        scope, "user_prompt_transformed", prompt=objective, transformed_prompt=compiled.user
    )
    user = "\n\n".join([transformed.input["transformed_prompt"], *transformed.context])
    return replace(compiled, user=user)
