"""Runs that start from the result of another: a rebase, a pull request, a follow-up."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.policies import Budget
from agentsam.contracts.records import RunInfo
from agentsam.control.starting import replication
from agentsam.engine.host import Host
from agentsam.engine.registry import Workflow
from agentsam.store import budgets, children, runs
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.system.git import try_git
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots
from agentsam.work.built_in import ATTEMPTS, PULL_REQUEST, TASK
from agentsam.work.commit_message import listed_as
from agentsam.work.following import reading
from agentsam.work.following.carrying import carried, merged_onto, start_at, under_keep
from agentsam.work.following.children import finished
from agentsam.work.following.inputs import Finished, PullRequestInput
from agentsam.work.inputs import TaskInput
from agentsam.work.record.task_run import TaskRun


def accepted(host: Host, run_id: str, keep: str) -> Finished:
    """An accepted change, with its trees kept under `keep` too."""
    task = host.database.read(TaskRun.read, run_id)
    done = finished(run_id, host.database)
    if done.receipt.stop_reason != "accepted" or not done.receipt.result.commit:
        state = "changed no file" if task.run.status == "completed" else f"is {task.run.status}"
        raise AgentsamError("conflict", f"Run {task.run.id} {state}, so it has no result to use.")
    if replica := replication.replica_of(host, task.replica):
        if replica.origin.url:
            raise invalid(
                f"Run {task.run.id} worked on {replica.origin.url}; go on in a clone of that,"
                f" from its branch {done.receipt.result.branch}."
            )
        replica.bring_trees(host.project)
        replica.bring_branch_home()
    return under_keep(host.project, done, keep)


def rebase(host: Host, run_id: str, onto: str | None = None) -> str:
    with _new_id(host.project) as new_id:
        done = accepted(host, run_id, new_id)
        new = _new_run(host, new_id, TASK, _rebased(host.project, done, onto), done)
        return host.database.write(pinned(host, children.start), new)


def _rebased(project: Project, done: Finished, onto: str | None) -> TaskInput:
    branch = done.base_branch
    start = start_at(project, done.input, onto or (f"refs/heads/{branch}" if branch else "HEAD"))
    old = done.input.first_start.tree
    footing = merged_onto(project, done.input, start, old, done.tree)
    if footing.tree == start.tree:
        raise AgentsamError("conflict", f"{onto or branch or 'HEAD'} holds this change already.")
    task_input = carried(done, footing)
    if onto and task_input.draft.base:
        base = task_input.draft.base.model_copy(update={"branch": branch_named(project, onto)})
        task_input = task_input.model_copy(
            update={"draft": task_input.draft.model_copy(update={"base": base})}
        )
    return task_input


def pull_request(host: Host, run_id: str, base: str | None = None) -> str:
    """Asking again while the pull request is followed returns the run that follows it."""
    if follower := host.database.read(_follower_of, run_id):
        return follower
    with _new_id(host.project) as new_id:
        done = accepted(host, run_id, new_id)
        task_input = proposal(host.project, base or done.base_branch)
        new = _new_run(
            host, new_id, PULL_REQUEST, task_input.model_copy(update={"finished": done}), done
        )
        new = replace(new, dedupe_key=_key(done.receipt.run_id))
        started = host.database.write(pinned(host, children.start), new)
    if started != new_id:
        Snapshots(host.project, new_id).release()
    return started


def _follower_of(tx: Tx, run_id: str) -> str | None:
    """One that has stopped is to be retried: a new one would answer every comment again, and
    would propose a revised result in a second pull request."""
    run = queries.run_info(tx, run_id)
    root = queries.run_info(tx, run.root_id)
    if root.workflow != PULL_REQUEST.name or _is_runner_up(tx, run):
        task_id = TaskRun.read(tx, run_id).run.id
        if not (latest := queries.latest_with_key(tx, _key(task_id))):
            return None
        root = queries.run_info(tx, latest)
    while root.retried_as:
        root = queries.run_info(tx, root.retried_as)
    if not root.terminal:
        return root.id
    if not (pull := reading.pull_request(tx, root.id)):
        return None
    way_on = f" Follow it again with `agentsam run retry {root.id}`." if root.error else ""
    raise AgentsamError("conflict", f"This change has been proposed in {pull['url']}.{way_on}")


def _is_runner_up(tx: Tx, run: RunInfo) -> bool:
    parent = queries.run_info(tx, run.parent_id or run.id)
    is_attempt = parent.id != run.id and parent.workflow == ATTEMPTS.name
    return is_attempt and TaskRun.read(tx, parent.id).run.id != run.id


def _key(task_id: str) -> str:
    return f"pull request of {task_id}"


@contextmanager
def _new_id(project: Project) -> Iterator[str]:
    """Trees are kept under it, unless the run is refused."""
    run_id = runs.new_run_id()
    try:
        yield run_id
    except AgentsamError:
        Snapshots(project, run_id).release()
        raise


def proposal(project: Project, base: str | None) -> PullRequestInput:
    """What can be known to stand in a pull request's way is refused before any work is done."""
    from agentsam.forges import branches
    from agentsam.forges.access import connect
    from agentsam.forges.locating import locate
    from agentsam.forges.settings import forge_settings

    repository = locate(project)
    with connect(project, repository) as forge:
        usual = forge.default_branch()
    if not branches.tip(project, repository, base or usual):
        raise invalid(
            f"{repository.name} has no branch {base or usual} for a pull request to go into; push"
            " it, or name another with --base."
        )
    settings = forge_settings(project)
    return PullRequestInput(repository=repository, base_branch=base or usual, settings=settings)


def pinned(host: Host, launch: replication.Launch, keep: str | None = None) -> replication.Launch:
    """In a fleet, such a run stays on this host, which has the commits and the token."""
    launch = replication.owning(launch, keep)
    if not host.database.spans_hosts:
        return launch
    return lambda tx, new: launch(tx, replace(new, needs=host.place))


def branch_named(project: Project, revision: str) -> str | None:
    """main, for main and for origin/main. None for what is no branch."""
    asked = "rev-parse", "--verify", "-q", "--symbolic-full-name", "--end-of-options", revision
    ref = try_git(*asked, cwd=project.root).stdout.decode(errors="replace").strip()
    if ref.startswith("refs/remotes/"):
        return ref.split("/", 3)[3]
    return ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None


def _new_run(
    host: Host, run_id: str, workflow: Workflow, argument: object, done: Finished
) -> runs.NewRun:
    """It gets the limits that the earlier run had, afresh."""
    earlier = host.database.read(runs.get, done.receipt.run_id)
    limits = host.database.read(budgets.limits_of, earlier.root_id)
    return runs.NewRun(
        run_id,
        workflow.name,
        workflow.encode_arguments([argument]),
        str(workflow.queue),
        budget=Budget(**limits),  # type: ignore[arg-type]
        metadata={"objective": listed_as(done.input.job.task), "follows": earlier.id},
    )
