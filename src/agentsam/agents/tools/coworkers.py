"""Co-workers and successors: child runs, each with a conversation and files of its own."""

from dataclasses import replace

from agentsam.agents.built_in import COWORKER
from agentsam.agents.context import AgentContext, AgentResult
from agentsam.agents.tools.tool import FLAG, WORDS, Result, Tool, refused, takes
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.contracts.prompt import Prompt
from agentsam.contracts.records import Outcome
from agentsam.trees.snapshots import Snapshots

_MOST_AT_ONCE = 8
_MOST_LISTED = 30
_NAME = {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$"}


async def spawn(
    desk: AgentContext, step: str, name: str, task: str, read_only: bool = False
) -> Result:
    if name in desk.coworkers:
        raise refused(f"{name} is at work already; choose another name.")
    if len(desk.coworkers) == _MOST_AT_ONCE:
        raise refused(f"{_MOST_AT_ONCE} co-workers are at work already; join them first.")
    prompt = Prompt(
        objective=task,
        instructions=["You are a co-worker. Do only this task, then answer with a short report."],
        constraints=desk.prompt.constraints,
        context=desk.prompt.context,
    )
    child = await _start(desk, f"{step}/{name}", name, prompt, read_only or desk.read_only)
    desk.coworkers[name] = child, desk.tree
    return Result(f"{name} has started, on a copy of the files as they are now.")


async def join(desk: AgentContext, step: str, names: list[str] | None = None) -> Result:
    wanted = list(dict.fromkeys(names or desk.coworkers))
    if not wanted:
        raise refused("No co-worker is at work.")
    for name in wanted:
        if name not in desk.coworkers:
            raise refused(f"No co-worker is named {name!r}.{suggestion(name, desk.coworkers)}")
    children, bases = zip(*map(desk.coworkers.pop, wanted), strict=True)
    outcomes = await desk.run.join_all(f"{step}/children", children)
    finished = list(zip(wanted, bases, outcomes, strict=True))
    return await desk.run.step(
        f"{step}/merge", _merge, desk.snapshots, desk.tree, finished, label="Merge the work"
    )


async def handoff(desk: AgentContext, step: str, notes: str) -> Result:
    if desk.coworkers:
        raise refused("Join your co-workers first.")
    handed = ContextRef(
        id="handoff", kind="memory", trust="untrusted", content_ref="handoff", content=notes
    )
    taking_over = "Another agent began this task. Its edits are in the files; its notes follow."
    prompt = desk.prompt.model_copy(
        update={
            "instructions": [*desk.prompt.instructions, taking_over],
            "context": [*desk.prompt.context, handed],
        }
    )
    child = await _start(desk, f"{step}/successor", "successor", prompt, desk.read_only, True)
    (outcome,) = await desk.run.join_all(f"{step}/children", [child])
    if outcome.error:
        raise outcome.error
    done: AgentResult = outcome.value
    return Result(
        done.text,
        done.failure is None,
        done.tree,
        done.files_read,
        done.searches,
        answer=done.text,
        failure=done.failure,
        left_behind=done.left_behind,
    )


async def _start(
    desk: AgentContext,
    step: str,
    role: str,
    prompt: Prompt,
    read_only: bool,
    hands_off: bool = False,
) -> str:
    try:
        return await desk.run.spawn(
            step,
            COWORKER.name,
            *(role, desk.spec, prompt, desk.site, desk.tree, read_only, desk.depth + 1),
            # The agent judges a co-worker's failure, so it must not fail the run by itself.
            relationship="handoff" if hands_off else "optional",
            metadata={"role": role, "objective": prompt.objective[:500]},
        )
    except AgentsamError as error:
        if error.code not in ("budget_exhausted", "limit_exceeded"):
            raise
        raise refused(f"{error.message} Do the work yourself.") from None


def _merge(snapshots: Snapshots, tree: str, finished: list[tuple[str, str, Outcome]]) -> Result:
    total, reports = Result("", tree=tree), []
    for name, base, outcome in finished:
        if outcome.error:
            reports.append(f"{name} is {outcome.status}; nothing is kept. {outcome.error.message}")
            continue
        done: AgentResult = outcome.value
        merge = snapshots.merge(base, tree, done.tree)
        changed = [change.path for change in snapshots.changes(tree, merge.tree)]
        lines = [f"{name} reports: {done.text}", done.failure]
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
