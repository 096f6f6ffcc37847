"""A task that goes on from another's files, and is held to the same acceptance."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agentsam.contracts.acceptance import Command, Criterion, Evaluator
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.following import Base
from agentsam.contracts.graph import Node
from agentsam.system.project import Project
from agentsam.trees.objects import Objects
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.work.acceptance.earlier_work import GOES_ON_FROM
from agentsam.work.acceptance.state import KEEPS_TESTS_OF
from agentsam.work.compile.compiler import compile_task, gate_names, used_outputs
from agentsam.work.compile.preparing import draft_receipt
from agentsam.work.following.inputs import Finished
from agentsam.work.inputs import TaskInput

_NO_MARKERS = "no-conflict-markers"
_UNCHECKED = "not-checked-again"


@dataclass(frozen=True)
class Footing:
    """The files to go on from, and the start that they are judged against."""

    start: Start
    tree: str
    conflicts: list[str] = field(default_factory=list)


def start_at(project: Project, task_input: TaskInput, commit: str | None) -> Start:
    """At a commit, or else at the working tree."""
    site, expose = task_input.job.gate_site, task_input.job.task.environment.expose
    snapshots = Snapshots(project, site.keep)
    start = snapshots.capture_commit(commit, expose) if commit else snapshots.capture(expose)
    # What the first start left out, such as a hidden gate's folder, stays out.
    return replace(start, ignored=[path for path in start.ignored if path in site.start.ignored])


def merged_onto(
    project: Project, task_input: TaskInput, start: Start, old: str, new: str
) -> Footing:
    """The change from `old` to `new`, on `start`. A conflict is left in the files, marked."""
    merge = Snapshots(project, task_input.job.gate_site.keep).merge(old, start.tree, new)
    return Footing(start, merge.marked, merge.conflicts)


def carried(
    earlier: Finished,
    footing: Footing,
    instructions: Sequence[str] = (),
    context: Sequence[ContextRef] = (),
    *,
    is_asked_by_a_person: bool = False,
    pushes: Sequence[list[str]] = (),
) -> TaskInput:
    """With nothing to ask of an agent, the files are judged first, and revised only if need be."""
    task_input, job = earlier.input, earlier.input.job
    criteria, checks, lost = standing_criteria(earlier)
    commands, asked = dict(job.task.commands), list(instructions)
    if lost:
        told = f"Accept it although this cannot be checked again: {'; '.join(lost)}"
        criteria.append(
            Criterion(id=_UNCHECKED, description=told, evaluator=Evaluator(type="human"))
        )
    if footing.conflicts:
        asked.append(
            "The work was merged with newer commits, and they conflict in"
            f" {', '.join(footing.conflicts)}. Resolve that so that the intent of both sides is"
            " kept, and remove the conflict markers."
        )
        # The task's own gates may never read the file.
        files = shlex.join(footing.conflicts)
        commands[_NO_MARKERS] = Command(run=f"! grep -Hns '^[<>]\\{{7\\}} ' -- {files} | grep .")
        evaluator = Evaluator(type="command", command_ref=_NO_MARKERS)
        criteria.append(
            Criterion(id=_NO_MARKERS, description="No conflict is left", evaluator=evaluator)
        )
    # What a node was allowed to edit stays allowed, now that the graph is one node.
    permits = [item.data or {} for item in earlier.receipt.evidence if item.kind == "diff"]
    allowed = [*job.rules.allow_edit, *(f"/{p}" for d in permits for p in d.get("allowed", ()))]
    acceptance = job.task.acceptance.model_copy(
        update={"criteria": criteria, "allow_edit": allowed}
    )
    task = job.task.model_copy(
        update={"acceptance": acceptance, "commands": commands, "expected_output": None}
    )
    # What is asked now must not be repeated when the result is carried on again.
    inherited = [ref for ref in task.context if not ref.id.startswith("now-")]
    now = [ref.model_copy(update={"id": f"now-{ref.id}"}) for ref in context]
    task = task.model_copy(update={"context": [*inherited, *now]})
    root = compile_task(task).nodes[0]
    if asked:
        asked.insert(0, "The files hold earlier work on this task. Keep it, and change only this:")
    metadata: dict[str, object] = {GOES_ON_FROM: {"tree": footing.tree, "pushes": list(pushes)}}
    if not is_asked_by_a_person:
        metadata[KEEPS_TESTS_OF] = footing.tree
    root = root.model_copy(
        update={
            "nodes": checks,
            "metadata": metadata,
            "strategy": "execute" if asked and job.agent else "review",
            "execution": root.execution.model_copy(
                update={"instructions": asked, "tools": _tools(task_input.root)}
            ),
        }
    )
    sites = {
        name: replace(getattr(job, name), start=footing.start)
        for name in ("agent_site", "gate_site")
    }
    hidden = {name: files for name, files in job.hidden.items() if name in gate_names(root)}
    rules = replace(job.rules, allow_edit=allowed)
    parts = {"task": task, "hidden": hidden, "rules": rules, "accepting": root.id}
    job = job.model_copy(update=sites | parts | {"unattended": False})
    draft, before = draft_receipt(job, root), earlier.receipt
    base = Base(
        branch=earlier.base_branch,
        commit=footing.start.head,
        uncommitted=bool(footing.start.dirty),
        follows=before.run_id,
    )
    caveats = list(draft.caveats)
    if footing.conflicts:
        caveats.append(f"The conflict in {', '.join(footing.conflicts)} was left to the agent.")
    known = {
        "base": base,
        "summary": before.summary,
        "decisions": before.decisions,
        "caveats": caveats,
    }
    draft = draft.model_copy(update=known)
    return TaskInput(job=job, root=root, draft=draft, first_tree=footing.tree)


def under_keep(project: Project, earlier: Finished, keep: str) -> Finished:
    """With its trees kept under another name too, so that pruning its run takes none of them."""
    job = earlier.input.job
    trees = {job.gate_site.start.tree, earlier.input.first_start.tree, earlier.tree}
    if len(Objects(project, keep).present(trees)) < len(trees):
        problem = f"The snapshots of run {earlier.receipt.run_id} have been removed."
        raise AgentsamError("tree_not_found", problem)
    sites = {name: replace(getattr(job, name), keep=keep) for name in ("agent_site", "gate_site")}
    task_input = earlier.input.model_copy(update={"job": job.model_copy(update=sites)})
    return earlier.model_copy(update={"input": task_input})


class Standing(NamedTuple):
    criteria: list[Criterion]
    checks: list[Node]
    """The nodes that the criteria name."""
    lost: list[str]
    """Required criteria that need the output of a node which does not run again."""


def standing_criteria(earlier: Finished) -> Standing:
    """Those that judged the final tree, as far as they can judge another."""
    root, receipt = earlier.input.root, earlier.receipt
    on_the_result = {item.id for item in receipt.evidence if item.tree == earlier.tree}
    final = {(c.node, c.id) for c in receipt.criteria if on_the_result.intersection(c.evidence)}
    judges = [(root, criterion) for criterion in root.criteria if criterion.id != _NO_MARKERS]
    judges += [
        (node, criterion)
        for node in list(root.walk())[1:]
        for criterion in node.criteria
        if node.id == earlier.input.job.accepting or (node.id, criterion.id) in final
    ]
    named_nodes = {criterion.evaluator.node_ref for _, criterion in judges}
    checks: dict[str, Node] = {}
    for node in (node for node in root.walk() if node.id in named_nodes):
        if (
            node.strategy == "execute"
            and not node.writes
            and checks.keys() >= {*used_outputs(node)}
        ):
            deferred = node.execution.model_copy(update={"deferred": True})
            checks[node.id] = node.model_copy(update={"execution": deferred})
    criteria: dict[str, Criterion] = {}
    lost = []
    for node, criterion in judges:
        named = criterion.evaluator.node_ref
        if criterion.evaluator.type == "schema":  # it is about an answer, and not about files
            continue
        if named and named not in checks:
            lost += [criterion.description or criterion.id] if criterion.required else []
            continue
        name = f"{node.id}-{criterion.id}"[:64] if criterion.id in criteria else criterion.id
        criteria[name] = criterion.model_copy(update={"id": name})
    return Standing(list(criteria.values()), list(checks.values()), lost)


def _tools(root: Node) -> list[str] | None:
    writers = [node for node in root.walk() if node.writes and node.kind == "code"]
    return writers[-1].execution.tools if writers else None
