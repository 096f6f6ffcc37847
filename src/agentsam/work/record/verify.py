"""Checking a receipt against the store and the repository. It shows damage; it is no signature."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.results import Receipt
from agentsam.engine import codec
from agentsam.exam.blame import examine
from agentsam.exam.candidates import ChangeReader
from agentsam.exam.change import Divided
from agentsam.exam.gates import Observed
from agentsam.exam.protection import audit
from agentsam.exam.sitting import Sitting
from agentsam.exam.witnesses import search
from agentsam.store import blobs, journal, step_rows
from agentsam.store.database import Database, Tx
from agentsam.store.reading import queries
from agentsam.system.project import Project
from agentsam.trees.delivery import branch_holds
from agentsam.trees.snapshots import Snapshots
from agentsam.work.acceptance.commands import with_reported_files
from agentsam.work.acceptance.proving import old_failures
from agentsam.work.inputs import TaskContext, TaskInput
from agentsam.work.outputs import as_text
from agentsam.work.record.history import TaskHistory
from agentsam.work.record.sealing import seal
from agentsam.work.record.task_run import TaskRun

Check = tuple[str, bool, str]


def verify(project: Project, database: Database, run_id: str, rerun: bool) -> dict[str, Any]:
    if not database.read(queries.run_info, run_id).terminal:
        raise AgentsamError("conflict", f"Run {run_id} has not ended, so its receipt is a draft.")
    checks: list[Check] = []
    try:
        checks.append(database.read(_artifacts, run_id))
        receipt = Receipt.model_validate(seal(database, run_id))
        is_whole = database.read(TaskHistory, run_id).digest() == receipt.journal
        said = "matches" if is_whole else "no longer matches"
        checks.append(("journal", is_whole, f"The journal {said} the receipt's hash."))
        task_input = database.read(TaskRun.read, run_id).input
    except (ValueError, KeyError, TypeError, AgentsamError) as error:
        checks.append(("journal", False, f"The stored run is damaged: {error}"))
    else:
        branch, tree = receipt.result.branch, receipt.result.tree
        if branch and tree:
            holds = branch_holds(project, branch, task_input.job.gate_site.start, tree)
            said = "holds" if holds else "is gone or no longer holds"
            checks.append(("branch", holds, f"The branch {branch} {said} the accepted tree."))
        if rerun:
            checks += _rerun(project, database, task_input, receipt)
    return {
        "runId": run_id,
        "ok": all(ok for _, ok, _ in checks),
        "checks": [{"name": name, "ok": ok, "detail": detail} for name, ok, detail in checks],
    }


def _artifacts(tx: Tx, run_id: str) -> Check:
    damaged = []
    for member in queries.tree(tx, run_id):
        entries = journal.events(tx, member.id)
        wanted = {artifact.name: artifact.sha256 for artifact in journal.artifacts(tx, member.id)}
        wanted |= {e.label: e.data["sha256"] for e in entries if e.type == "artifact.created"}
        for name, digest in wanted.items():
            content = journal.artifact_content(tx, member.id, name)
            if content is None or sha256(content).hexdigest() != digest:
                damaged.append(name)
    detail = f"Damaged: {', '.join(damaged)}." if damaged else "Every artifact matches its hash."
    return "artifacts", not damaged, detail


def _rerun(
    project: Project, database: Database, task_input: TaskInput, receipt: Receipt
) -> Iterator[Check]:
    job, tree = task_input.job, receipt.result.tree
    judges = {("", c.id): c for c in task_input.root.criteria}
    judges |= {(node.id, c.id): c for node in task_input.root.walk() for c in node.criteria}
    on_the_result = {item.id for item in receipt.evidence if item.tree == tree}
    witnesses = receipt.proof.witnesses if receipt.proof else []
    proving = {witness.criterion for witness in witnesses}
    names = dict.fromkeys(
        judges[key].evaluator.reference
        for result in receipt.criteria
        if result.type == "command" and result.required
        if on_the_result & set(result.evidence) or result.id in proving
        if (key := (result.node or "", result.id)) in judges
    )
    if tree is None or not names:
        yield "gates", False, "No gate judged this run's result, so none can be run again."
        return
    baselines = {name: database.read(_baseline, receipt.run_id, name) for name in names}
    job = job.model_copy(update={"rules": with_reported_files(job.rules, baselines)})
    needs_witness = any(witness.kind in ("test", "gate") for witness in witnesses)
    for name, before in baselines.items():
        again = _examine_again(project, job, name, before, receipt, needs_witness)
        check, witness = asyncio.run(again)
        yield check
        needs_witness = needs_witness and check[1]
        if witness:
            needs_witness = False
            yield "proof", True, f"{witness} fails without the change, and passes with it."
    if needs_witness:
        yield "proof", False, "Nothing fails without the change and passes with it any more."


async def _examine_again(
    project: Project, job: TaskContext, name: str, before: Observed, receipt: Receipt, seeks: bool
) -> tuple[Check, str | None]:
    """With the judge that gave the verdict. What a person let stand is not asked about again."""
    gate, tree, proof = job.gate(name), receipt.result.tree or "", receipt.proof
    change = Divided(Snapshots(project, gate.site.keep), gate.site.start, job.rules, tree)
    output = as_text(receipt.result.output)
    async with Sitting(_unrecorded, name, project, gate, before, output) as sitting:
        verdict = await examine(sitting, tree, audit(change), proof.old_failures if proof else ())
        failures = [*verdict.failures, *old_failures(verdict, "test.failure")]
        said = f"fails now: {failures[0].message}" if failures else "passes again."
        check = f"gate:{name}", not failures, f"`{gate.command.shown}` {said}"
        if failures or not seeks:
            return check, None
        found = await search(sitting, name, verdict, ChangeReader(lambda: change))
        return check, next((witness.name for witness in found.witnesses), None)


async def _unrecorded(name: str, function: Callable[..., Any], *arguments: Any, **_: Any) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def _baseline(tx: Tx, run_id: str, name: str) -> Observed:
    row = step_rows.find(tx, run_id, f"start/{name}")
    assert row and row.value, "every gate ran on the starting tree"
    seen: Observed = codec.decode(blobs.unpack(tx, row.value), Observed)
    return seen
