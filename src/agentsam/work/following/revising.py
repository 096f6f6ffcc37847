"""One revision of a pull request: from what is asked to a task, and from its result to a push.

A revision is judged as the whole change against the base, so the pull request stays proven as a
whole. It is pushed as a commit on top of the branch, and a moved base as a second parent. So no
push is ever forced, and reviews stay attached to their commits.
"""

from dataclasses import dataclass, field
from typing import Literal

from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError
from agentsam.forges import branches
from agentsam.forges.access import connect
from agentsam.forges.records import Comment, ForgeCheck, ForgeRepository
from agentsam.system.git import git, try_git
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.delivery import recommit
from agentsam.trees.refs import is_ancestor
from agentsam.trees.snapshots import Snapshots
from agentsam.work.following.carrying import Footing, carried, merged_onto, start_at
from agentsam.work.following.inputs import Finished
from agentsam.work.following.pushed import pushes_by_people, with_submodules_of
from agentsam.work.inputs import TaskInput

_MAX_TEXT_CHARACTERS = 8000
_MAX_CHECKS = 10


@dataclass(frozen=True)
class Causes:
    checks: list[ForgeCheck] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    conflict: str | None = None
    """The base branch, if the change conflicts with it."""

    def described(self) -> list[str]:
        causes = [f"the failed check {check.name}" for check in self.checks]
        causes += [f"the review by {name}" for name in sorted({c.author for c in self.comments})]
        return [*causes, f"the conflict with {self.conflict}"] if self.conflict else causes


@dataclass(frozen=True)
class PlannedRevision:
    task: TaskInput
    head_tree: str
    parents: list[str]
    """The branch's tip and, if it is merged in, the base's."""


def fetched(project: Project, repository: ForgeRepository, branch: str) -> str:
    if tip := branches.fetch(project, repository, branch):
        return tip
    raise AgentsamError("blocked", f"{repository.name} has no branch {branch} any more.")


def conflicts(project: Project, repository: ForgeRepository, branch: str, base_branch: str) -> bool:
    tips = [fetched(project, repository, name) for name in (branch, base_branch)]
    return try_git("merge-tree", "--write-tree", *tips, cwd=project.root).returncode == 1


def on_the_forges_base(
    project: Project, repository: ForgeRepository, base_branch: str, done: Finished
) -> TaskInput | None:
    """None if the run's branch may be pushed as it is. It may not where that would also publish
    the user's uncommitted files or unpushed commits."""
    first, tip = done.input.first_start, fetched(project, repository, base_branch)
    if first.head and not first.dirty and is_ancestor(project.root, first.head, tip):
        return None
    start = start_at(project, done.input, tip)
    footing = merged_onto(project, done.input, start, first.tree, done.tree)
    if footing.tree == start.tree:
        raise AgentsamError("blocked", f"{base_branch} on the forge holds this change already.")
    return carried(done, footing)


def prepare(
    project: Project,
    repository: ForgeRepository,
    branch: str,
    base_branch: str,
    done: Finished,
    causes: Causes,
    ours: set[str],
) -> PlannedRevision:
    """`ours` are the commits that we pushed."""
    head, base = (fetched(project, repository, name) for name in (branch, base_branch))
    fork = git("merge-base", head, base, cwd=project.root).decode().strip()
    task_input = done.input
    footing = Footing(start_at(project, task_input, fork), start_at(project, task_input, head).tree)
    head_tree, parents = footing.tree, [head]
    # A forge's checks may have run on the merge with the base, and failed because of it.
    if fork != base and (causes.conflict or causes.checks):
        start = start_at(project, task_input, base)
        footing = merged_onto(project, task_input, start, footing.start.tree, head_tree)
        parents.append(base)
    instructions = [_instruction(comment) for comment in causes.comments]
    with connect(project, repository) as forge:
        context = [
            ContextRef(
                id=f"failed-check-{number}",
                kind="web",
                trust="untrusted",
                content_ref=check.url or "the pull request",
                content=redact(f"{check.name}\n{forge.details(check)[-_MAX_TEXT_CHARACTERS:]}"),
            )
            for number, check in enumerate(causes.checks[:_MAX_CHECKS], 1)
        ]
    if context:
        instructions.append(
            "A check of the pull request failed; its report is in the context. Mend the cause. If"
            " that is not in this change, change nothing and say so."
        )
    snapshots = Snapshots(project, task_input.job.gate_site.keep)
    pushes = [
        [snapshots.tree_of(commit) for commit in ends]
        for ends in pushes_by_people(project, head, base, ours)
    ]
    if pushes and (instructions or footing.conflicts):
        instructions.append("A person has committed to this branch. Do not undo what they did.")
    task = carried(
        done,
        footing,
        instructions,
        context,
        is_asked_by_a_person=bool(causes.comments),
        pushes=pushes,
    )
    return PlannedRevision(task, head_tree, parents)


def commit(project: Project, revision: PlannedRevision, made: Finished, message: str) -> str:
    """The accepted result, on top of the branch."""
    site, result = made.input.job.gate_site, made.receipt.result.commit
    edits = Snapshots(project, site.keep).changes(revision.task.first_tree or made.tree, made.tree)
    paths = [edit.path for edit in edits]
    tree = with_submodules_of(project, result or str(site.start.head), revision.parents[0], paths)
    return recommit(project, tree, revision.parents, message)


def push(
    project: Project, repository: ForgeRepository, number: int, branch: str, tip: str
) -> Literal["pushed", "overtaken"]:
    """An earlier try may have pushed it, and a person may have built on that since."""
    head = branches.fetch(project, repository, branch)
    if head and is_ancestor(project.root, tip, head):
        return "pushed"
    parent = git("rev-parse", f"{tip}^", cwd=project.root).decode().strip()
    with connect(project, repository) as forge:
        if head != parent or forge.pull(number).state != "open":
            return "overtaken"
    return "pushed" if branches.push(project, repository, tip, branch) else "overtaken"


def _instruction(comment: Comment) -> str:
    place = f" about {comment.path}, line {comment.line}" if comment.path else ""
    return redact(
        f"The reviewer {comment.author} writes{place}: {comment.body[:_MAX_TEXT_CHARACTERS]}\n"
        "(If that asks for no change, change nothing. Your final message is sent as the answer.)"
    )
