"""The two workflows of the work layer: a whole task, and one node as a child run."""

from agentsam.contracts.results import FileChange, Result
from agentsam.engine.hooks.chain import as_subagent
from agentsam.engine.host import current_host
from agentsam.engine.run import Run
from agentsam.knowledge.resolver import write_back
from agentsam.runtimes.replication.replica import Replica
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.store import replicas
from agentsam.system.project import Project
from agentsam.trees.delivery import Published, publish_branch
from agentsam.trees.snapshots import Snapshots, prune_snapshots
from agentsam.work.acceptance.commands import baseline, with_reported_files
from agentsam.work.commit_message import task_message
from agentsam.work.compile.compiler import all_nodes, gate_names
from agentsam.work.inputs import NodeInput, NodeResult, Output, TaskInput
from agentsam.work.interpreter import perform
from agentsam.work.record import events
from agentsam.work.record.history import TaskHistory
from agentsam.work.record.sealing import seal
from agentsam.work.scope import Scope


async def task(run: Run, task_input: TaskInput) -> Result:
    scope = Scope(run, task_input.job)
    await run.defer("seal", seal_receipt, run.id)
    await run.on_prune("snapshots", release_snapshots, task_input.job.gate_site.keep)
    if private := task_input.job.gate_site.start.private:
        told = f"Kept out of the run, as secrets or private edits: {', '.join(private[:10])}."
        await run.record("private", events.CAVEAT, told, {"text": told})
    if gates := gate_names(task_input.root):
        await scope.mark(events.START, "running")
        baselines = {name: await baseline(scope, name) for name in gates}
        rules = with_reported_files(task_input.job.rules, baselines)
        scope.job = task_input.job.model_copy(update={"baselines": baselines, "rules": rules})
        await scope.mark(events.START, "completed")
    output = await perform(scope, task_input.root, task_input.first_tree or scope.start_tree)

    await scope.mark(events.DELIVERY, "running")
    result = await run.step("result", _result, scope, output, label="List the changes")
    if task_input.trial:
        await scope.mark(events.DELIVERY, "completed")
        return result
    proven = [item.to_wire() for item in scope.evidence if item.id in output.proof]
    if result.changes:
        changed = [change.path for change in result.changes]
        facts = {"objective": task_input.job.task.objective, "tree": output.tree}
        await write_back(run, "knowledge", **facts, changed=changed, evidence=proven)
    if result.changes or any(
        node.writes for node in all_nodes(task_input.root, task_input.job.task)
    ):
        # Last, so that a run which fails has no branch.
        branch, site = f"agentsam/{run.id}", task_input.job.gate_site
        message = await run.step(
            f"message:{run.id}", _message, task_input, run.id, label="Describe it"
        )
        publish = _publish, run.project, site, output.tree, branch, message
        made = await run.step(f"publish:{run.id}", *publish, label="Create the branch")
        result = result.model_copy(update={"branch": made.branch, "commit": made.commit})
        for number, caveat in enumerate(made.caveats):
            await run.record(f"caveat{number}:{run.id}", events.CAVEAT, caveat, {"text": caveat})
    await run.record(f"result:{run.id}", events.RESULT, result.branch or "", result.to_wire())
    await scope.mark(events.DELIVERY, "completed")
    return result


async def node(run: Run, node_input: NodeInput) -> NodeResult:
    given, evidence = node_input.outputs, node_input.evidence
    scope = Scope(run, node_input.job, dict(given), list(evidence), node_input.item)
    scope.suffix = node_input.suffix
    mine, key = node_input.node, scope.key(node_input.node)

    async def body() -> object:
        return (await perform(scope, mine, node_input.tree)).value

    await as_subagent(run, scope.job.hooks, mine.kind or "node", mine.objective, body, step_id=key)
    outputs = {name: output for name, output in scope.outputs.items() if name not in given}
    return NodeResult(outputs=outputs, evidence=scope.evidence[len(evidence) :])


def _result(scope: Scope, output: Output) -> Result:
    changes = scope.snapshots.changes(scope.start_tree, output.tree)
    return Result(
        tree=output.tree,
        start_tree=scope.start_tree,
        changes=[FileChange(path=change.path, status=change.status) for change in changes],
        output=output.value,
    )


def _message(task_input: TaskInput, run_id: str) -> str:
    receipt = current_host().database.read(TaskHistory, run_id).receipt()
    return task_message(task_input.job.task, receipt.summary, receipt.proof, run_id)


def _publish(
    project: Project, site: RuntimeSpec, tree: str, branch: str, message: str
) -> Published:
    replica = Replica.find(current_host().database, current_host().project, site.keep)
    publish = replica.publish if replica else publish_branch
    return publish(project, site.start, tree, branch, message)


def seal_receipt(run_id: str) -> None:
    seal(current_host().database, run_id)


def release_snapshots(keep: str) -> None:
    current_host().database.write(replicas.discard, keep)
    Snapshots(current_host().project, keep).release()
    prune_snapshots(current_host().project)
