"""Independent attempts at one task, of which the evidence picks one."""

from agentsam.contracts.following import Attempt, Attempts
from agentsam.contracts.results import Result
from agentsam.engine.run import Run
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots
from agentsam.work.built_in import TASK
from agentsam.work.following.carrying import Footing, carried
from agentsam.work.following.children import count_ending, finished, passed_on
from agentsam.work.following.inputs import AttemptsInput, Finished
from agentsam.work.record import events

_AT_ONCE = 4
_ENDINGS = ("accepted", "needs_human")
_LEVELS = ("proven", "kept_green", "unproven")


async def attempts(run: Run, rivals: AttemptsInput) -> Result:
    """No attempt asks a person. If the best one needs a decision, it alone is put to them."""
    children = []
    for number, attempt in enumerate(rivals.attempts, 1):
        job = attempt.job.model_copy(update={"unattended": True})
        children.append(
            await run.spawn(
                f"attempt{number}",
                TASK.name,
                attempt.model_copy(update={"job": job}),
                lane=("attempts", _AT_ONCE),
                metadata={"objective": job.task.objective[:500]},
            )
        )
    outcomes = await run.join_all("attempts", children)
    # Named for the run, because a retry gives the attempts new ids and new endings.
    choice = await run.step(f"choose:{run.id}", _choose, run.project, children, label="Compare")
    await run.record(f"chosen:{run.id}", events.CHOSEN, choice.reason or "", choice.to_wire())
    best, join = outcomes[(choice.chosen or 1) - 1], "attempts"
    if best.error and best.error.code == "needs_human":
        join = "decided"
        earlier = await run.step("best", finished, best.run_id, label="Read the best attempt")
        again = carried(earlier, Footing(earlier.input.job.gate_site.start, earlier.tree))
        again = again.model_copy(update={"chain_start": earlier.input.chain_start})
        metadata = {"objective": again.job.task.objective[:500]}
        child = await run.spawn(events.DECISION_TASK, TASK.name, again, metadata=metadata)
        (best,) = await run.join_all(join, [child])
    await count_ending(run, best)
    if best.error:
        raise passed_on(best, join)
    return Result.model_validate(best.value)


def _choose(project: Project, run_ids: list[str]) -> Attempts:
    return choose([_weigh(project, number, finished(id)) for number, id in enumerate(run_ids, 1)])


def choose(found: list[Attempt]) -> Attempts:
    best, second, *_ = sorted(found, key=_rank)
    return Attempts(all=found, chosen=best.number, reason=_reason(best, second))


def _weigh(project: Project, number: int, task: Finished) -> Attempt:
    receipt, site = task.receipt, task.input.job.gate_site
    patch = Snapshots(project, site.keep).diff(site.start.tree, task.tree)
    lines = [line for line in patch.splitlines() if not line.startswith((b"+++ ", b"--- "))]
    return Attempt(
        number=number,
        run_id=receipt.run_id,
        agent=receipt.agent,
        stop_reason=receipt.stop_reason,
        level=receipt.proof.level if receipt.proof else None,
        mutants_tried=receipt.proof.mutants.tried if receipt.proof else 0,
        mutants_caught=receipt.proof.mutants.caught if receipt.proof else 0,
        changed_lines=sum(line.startswith((b"+", b"-")) for line in lines),
        branch=receipt.result.branch,
    )


def _rank(attempt: Attempt) -> tuple[int, int, float, int]:
    """Lower is better. Mutants count as a share, since a larger change gets more of them."""
    return (
        _place(attempt.stop_reason, _ENDINGS),
        _place(attempt.level, _LEVELS),
        -attempt.mutants_caught / attempt.mutants_tried if attempt.mutants_tried else 0,
        attempt.changed_lines or 0,
    )


def _place(value: str | None, best_first: tuple[str, ...]) -> int:
    return best_first.index(value) if value in best_first else len(best_first)


def _reason(best: Attempt, second: Attempt) -> str:
    """The first thing that sets it apart from the runner-up."""
    if best.stop_reason not in _ENDINGS:
        return "No attempt passed its checks."
    reasons = (
        "it alone was accepted" if best.stop_reason == "accepted" else "it alone passed its gates",
        f"it is {best.level}, and attempt {second.number} is {second.level}".replace("_", " "),
        f"its tests caught {best.mutants_caught} of {best.mutants_tried} planted faults, and those"
        f" of attempt {second.number} caught {second.mutants_caught} of {second.mutants_tried}",
        f"on equal proof it changes {best.changed_lines} lines, and attempt {second.number}"
        f" changes {second.changed_lines}",
    )
    pairs = zip(reasons, _rank(best), _rank(second), strict=True)
    tie = f"it ties with attempt {second.number}, and was started first"
    return f"Attempt {best.number} was chosen: {next((r for r, a, b in pairs if a != b), tie)}."
