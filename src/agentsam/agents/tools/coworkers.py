"""Co-workers and successors: child runs, each with a conversation and files of its own."""

from dataclasses import replace

from agentsam.agents.built_in import COWORKER
from agentsam.agents.context import AgentContext, AgentResult
from agentsam.agents.tools.tool import FLAG, WORDS, Tool, ToolResult, refused, takes
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.contracts.prompt import Prompt
from agentsam.contracts.records import Outcome
from agentsam.trees.snapshots import Snapshots

_MOST_AT_ONCE = 8
_MOST_LISTED = 30
_NAME = {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$"}


async def spawn(
    context: AgentContext, step: str, name: str, task: str, read_only: bool = False
) -> ToolResult:
    if name in context.coworkers:
        raise refused(f"{name} is at work already; choose another name.")
    if len(context.coworkers) == _MOST_AT_ONCE:
        raise refused(f"{_MOST_AT_ONCE} co-workers are at work already; join them first.")
    prompt = Prompt(
        objective=task,
        instructions=["You are a co-worker. Do only this task, then answer with a short report."],
        constraints=context.prompt.constraints,
        context=context.prompt.context,
    )
    child = await _start(context, f"{step}/{name}", name, prompt, read_only or context.read_only)
    context.coworkers[name] = child, context.tree
    return ToolResult(f"{name} has started, on a copy of the files as they are now.")


async def join(context: AgentContext, step: str, names: list[str] | None = None) -> ToolResult:
    wanted = list(dict.fromkeys(names or context.coworkers))
    if not wanted:
        raise refused("No co-worker is at work.")
    for name in wanted:
        if name not in context.coworkers:
            raise refused(f"No co-worker is named {name!r}.{suggestion(name, context.coworkers)}")
    children, bases = zip(*map(context.coworkers.pop, wanted), strict=True)
    outcomes = await context.run.join_all(f"{step}/children", children)
    finished = list(zip(wanted, bases, outcomes, strict=True))
    return await context.run.step(
        f"{step}/merge", _merge, context.snapshots, context.tree, finished, label="Merge the work"
    )


async def handoff(context: AgentContext, step: str, notes: str) -> ToolResult:
    if context.coworkers:
        raise refused("Join your co-workers first.")
    handed = ContextRef(
        id="handoff", kind="memory", trust="untrusted", content_ref="handoff", content=notes
    )
    taking_over = "Another agent began this task. Its edits are in the files; its notes follow."
    prompt = context.prompt.model_copy(
        update={
            "instructions": [*context.prompt.instructions, taking_over],
            "context": [*context.prompt.context, handed],
        }
    )
    child = await _start(context, f"{step}/successor", "successor", prompt, context.read_only, True)
    (outcome,) = await context.run.join_all(f"{step}/children", [child])
    if outcome.error:
        raise outcome.error
    done: AgentResult = outcome.value
    return ToolResult(
        done.text,
        done.failure is None,
        done.tree,
        done.files_read,
        done.searches,
        answer=done.text,
        failure=done.failure,
        left_behind=done.left_behind,
        gave_up=done.gave_up,
    )


async def _start(
    context: AgentContext,
    step: str,
    role: str,
    prompt: Prompt,
    read_only: bool,
    hands_off: bool = False,
) -> str:
    try:
        return await context.run.spawn(
            step,
            COWORKER.name,
            role,
            context.spec,
            prompt,
            context.site,
            context.tree,
            read_only,
            context.depth + 1,
            # The agent judges a co-worker's failure, so it must not fail the run by itself.
            relationship="handoff" if hands_off else "optional",
            metadata={"role": role, "objective": prompt.objective[:500]},
        )
    except AgentsamError as error:
        if error.code not in ("budget_exhausted", "limit_exceeded"):
            raise
        raise refused(f"{error.message} Do the work yourself.") from None


def _merge(snapshots: Snapshots, tree: str, finished: list[tuple[str, str, Outcome]]) -> ToolResult:
    total, reports = ToolResult("", tree=tree), []
    for name, base, outcome in finished:
        if outcome.error:
            reports.append(f"{name} is {outcome.status}; nothing is kept. {outcome.error.message}")
            continue
        done: AgentResult = outcome.value
        merge = snapshots.merge(base, tree, done.tree)
        changed = [change.path for change in snapshots.changes(tree, merge.tree)]
        lines = [f"{name} {'gave up' if done.gave_up else 'reports'}: {done.text}", done.failure]
        if changed:
            lines.append(f"Merged into your files: {', '.join(changed[:_MOST_LISTED])}")
        if merge.conflicts:
            theirs = snapshots.diff(base, snapshots.overlay(base, done.tree, merge.conflicts))
            lines.append(
                f"Not merged, as they conflict with your files: {', '.join(merge.conflicts)}."
                f" Apply what you need of them yourself:\n{theirs.decode(errors='replace')}"
            )
        reports.append("\n".join(filter(None, lines)))
        tree = merge.tree
        total = replace(
            total,
            files_read=total.files_read + done.files_read,
            searches=total.searches + done.searches,
            left_behind=total.left_behind + done.left_behind,
        )
    return replace(total, text="\n\n".join(reports), tree=tree)


DELEGATING = (
    Tool(
        "spawn",
        "Start a co-worker on a task that stands alone. It has its own copy of the files, and does"
        " not see this conversation.",
        takes({"name": _NAME, "task": WORDS}, read_only=FLAG),
        spawn,
        waits=True,
    ),
    Tool(
        "join",
        "Sleep until co-workers finish (by default, all); get their reports and merge their edits.",
        takes({}, names={"type": "array", "items": WORDS}),
        join,
        waits=True,
    ),
    Tool(
        "handoff",
        "End your work, and let a fresh agent finish the task from the files and your notes.",
        takes({"notes": WORDS}),
        handoff,
        waits=True,
    ),
)
