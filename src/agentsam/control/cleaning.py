"""Removing the branches and snapshots of runs that are merged or abandoned. Receipts stay."""

from collections.abc import Iterator, Sequence

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.records import RunInfo
from agentsam.contracts.states import Status
from agentsam.contracts.values import Duration, milliseconds
from agentsam.control.api import Wire
from agentsam.engine.host import Host
from agentsam.forges.access import reply_cache
from agentsam.knowledge.pruning import prune_generations
from agentsam.store import replicas
from agentsam.store.reading import queries
from agentsam.system.git import git, try_git
from agentsam.system.project import Project
from agentsam.trees.objects import Objects
from agentsam.trees.paths import remove
from agentsam.trees.refs import resolve
from agentsam.trees.snapshots import Snapshots, prune_snapshots
from agentsam.work.built_in import PULL_REQUEST
from agentsam.work.following import reading
from agentsam.work.record.sealing import seal
from agentsam.work.record.task_run import TaskRun, has_task, is_task

_PAGE = 200


def clean(host: Host, run_ids: Sequence[str], older_than: Duration, dry_run: bool) -> list[Wire]:
    """What was removed, or would be. Runs that are named go whatever became of them."""
    project, database = host.project, host.database
    stale = database.read(lambda tx: tx.now) - milliseconds(older_than)
    found, merged = [], set[str]()
    for root in _named(host, run_ids) if run_ids else _ended(host):
        members = [run for run in database.read(queries.own_tree, root.id) if is_task(run)]
        receipts = [seal(database, run.id) for run in members]
        is_merged = (
            (root.workflow == PULL_REQUEST.name and root.status == Status.COMPLETED)
            or not merged.isdisjoint(run.id for run in members)
            or any(_is_in_its_base(project, receipt) for receipt in receipts)
        )
        if is_merged:  # and so is what it built on, which is older and comes later
            merged.add(str(root.metadata.get("follows")))
        branches = list(_own_branches(project, receipts))
        why = "merged" if is_merged else _abandonment(root, bool(branches), stale)
        if (pull := database.read(reading.pull_request, root.id)) and not is_merged:
            why = "closed" if pull["state"] == "closed" else None  # an open one may be retried
        keeps = {database.read(TaskRun.read, run.id).keep for run in members}
        keeps = {keep for keep in {*keeps, root.origin_id} if Objects(project, keep).kept()}
        if not (why or run_ids) or not (branches or keeps):
            continue
        facts = {"runId": root.id, "objective": root.metadata.get("objective"), "why": why}
        found.append(facts | {"branches": [n for n, _ in branches], "snapshots": bool(keeps)})
        for name, commit in () if dry_run else branches:
            git("update-ref", "-d", f"refs/heads/{name}", commit, cwd=project.root)
        for keep in () if dry_run else keeps:
            database.write(replicas.discard, keep)
            Snapshots(project, keep).release()
    if found and not dry_run:
        prune_snapshots(project)
        prune_generations(project, stale)
        remove(reply_cache(project))
    return found


def _named(host: Host, run_ids: Sequence[str]) -> list[RunInfo]:
    roots = [host.database.read(queries.run_info, run_id) for run_id in run_ids]
    for run in roots:
        if run.parent_id or run.retried_as:
            other = run.retried_as or run.root_id
            raise AgentsamError(
                "conflict", f"Run {run.id} shares its files with {other}; name that."
            )
        if not run.terminal:
            raise AgentsamError("conflict", f"Run {run.id} has not ended; cancel it first.")
    return roots


def _ended(host: Host) -> Iterator[RunInfo]:
    """Newest first. A run that was retried shares its snapshots with the retry."""
    before = None
    while page := host.database.read(queries.list_runs, (), None, before, _PAGE):
        yield from (run for run in page if has_task(run) and run.terminal and not run.retried_as)
        before = page[-1].id


def _abandonment(root: RunInfo, has_branch: bool, stale: int) -> str | None:
    """Accepted work is never abandoned by waiting, since it is nowhere else."""
    is_stale = (root.completed_at or 0) <= stale
    if has_branch:
        return None
    if root.error and root.error.code in ("cancelled", "rejected"):
        return root.error.code
    return "not taken up again" if is_stale else None


def _own_branches(project: Project, receipts: list[Wire]) -> Iterator[tuple[str, str]]:
    """Not one that a person has committed to, or has checked out."""
    in_use = git("worktree", "list", "--porcelain", cwd=project.root).splitlines()
    for result in (receipt["result"] for receipt in receipts):
        ref = f"refs/heads/{result['branch']}"
        is_free = result["branch"] and f"branch {ref}".encode() not in in_use
        if is_free and resolve(project.root, ref) == result["commit"]:
            yield result["branch"], result["commit"]


def _is_in_its_base(project: Project, receipt: Wire) -> bool:
    """Whether merging it would change nothing, which is also true after a squash."""
    commit, branch = receipt["result"]["commit"], (receipt.get("base") or {}).get("branch")
    if not commit:
        return False
    names = [f"refs/heads/{branch}", f"{branch}@{{upstream}}"] if branch else ["main", "master"]
    for base in filter(None, (resolve(project.root, name) for name in names)):
        merge = try_git("merge-tree", "--write-tree", base, commit, cwd=project.root)
        if merge.stdout.decode(errors="replace").strip() == resolve(
            project.root, f"{base}^{{tree}}"
        ):
            return True
    return False
