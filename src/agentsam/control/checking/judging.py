"""Working a check's run in this process, from its input to its answer."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from agentsam.contracts.checking import CheckResult
from agentsam.contracts.results import Receipt
from agentsam.control.checking.answers import keep_answer
from agentsam.control.checking.verdict import result_of
from agentsam.control.starting.results import pinned
from agentsam.ecosystems.table import is_dependency_list
from agentsam.engine.app import App, host_of
from agentsam.engine.foreground import Foreground
from agentsam.exam.gates import site_for
from agentsam.runtimes.environments.fingerprint import fingerprint
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.store import children, journal, runs
from agentsam.store.database import Tx
from agentsam.store.reading import known
from agentsam.trees.snapshots import Snapshots
from agentsam.work.built_in import TASK
from agentsam.work.inputs import TaskInput
from agentsam.work.record.sealing import seal


def judge(
    app: App,
    task_input: TaskInput,
    key: str,
    compared: str,
    watching: AbstractContextManager[Callable[[], None]],
) -> CheckResult:
    """The run's id is the name under which the input's trees are kept."""
    host, run_id = host_of(app), task_input.job.gate_site.keep
    snapshots = Snapshots(host.project, run_id)
    site = _site_of_all_gates(task_input, snapshots)
    environment = fingerprint(host.project.root, site) if site else None
    new = runs.NewRun(
        run_id,
        TASK.name,
        TASK.encode_arguments([task_input]),
        str(TASK.queue),
        name="check",  # which keeps it out of the ledger, and off the list of waiting work
        metadata={"objective": task_input.job.task.objective[:500], "check": True},
    )

    def launch(tx: Tx) -> None:
        pinned(host, children.start)(tx, new)
        journal.append(tx, run_id, known.MARK, key)

    host.database.write(launch)
    try:
        with watching as on_change:
            Foreground(app, run_id).work(None, on_change)
    finally:
        app.cancel(run_id)  # if the user has interrupted it
    receipt = Receipt.model_validate(seal(host.database, run_id))
    result = result_of(snapshots, receipt, compared)
    if site and environment and not _was_cut_off(receipt):
        host.database.write(keep_answer, result, site, environment)
    return result


def _was_cut_off(receipt: Receipt) -> bool:
    """A timeout or a signal may say more about the machine than about the change."""
    if any(finding.category == "command.timeout" for finding in receipt.open_findings):
        return True
    statuses = ((item.data or {}).get("exitCode", 0) for item in receipt.evidence)
    return any(status not in range(128) for status in statuses)


def _site_of_all_gates(task_input: TaskInput, snapshots: Snapshots) -> RuntimeSpec | None:
    """None where the answer rests on more than a fingerprint shows.

    That is hidden files, what `setup` fetches, and all that a gate outside the sandbox can reach:
    home, local services and the network.
    """
    job, site = task_input.job, task_input.job.gate_site
    changes = snapshots.changes(site.start.tree, task_input.first_tree or site.start.tree)
    if job.hidden or not site.is_isolated:
        return None
    if site.setup and any(is_dependency_list(each.path) for each in changes):
        return None
    for criterion in job.task.acceptance.criteria:
        command = job.task.commands[criterion.evaluator.reference]
        if command.host:
            return None
        site = site_for(command, site)
    return site
