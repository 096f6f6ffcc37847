"""A race between waits. Its winner is recorded, so that every replay agrees."""

import asyncio
import inspect
from collections.abc import Coroutine
from contextvars import copy_context
from typing import Any

from agentsam.contracts.errors import invalid
from agentsam.engine.execution import BRANCH, Branch, RunExecution
from agentsam.store.waiting import races


async def first(
    execution: RunExecution, name: str, contestants: dict[str, Coroutine[Any, Any, Any]]
) -> tuple[str, Any]:
    if not contestants or not all(map(inspect.iscoroutine, contestants.values())):
        raise invalid(f"The race {name!r} needs branches, each a call that is not awaited yet.")
    try:
        row = await execution.enter(name, "race")
        if row is None:
            return await _race(execution, name, contestants)
        winner = await execution.result(row)
        if winner not in contestants:
            await execution.incompatible(name, f"its winner, {winner!r}, is no longer a branch")
        return winner, await contestants[winner]
    finally:
        for coroutine in contestants.values():  # or Python warns that it was never awaited
            if inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED:
                coroutine.close()


async def _race(
    execution: RunExecution, name: str, contestants: dict[str, Coroutine[Any, Any, Any]]
) -> tuple[str, Any]:
    branches = {label: Branch(BRANCH.get()) for label in contestants}
    tasks = {}
    for label, coroutine in contestants.items():
        context = copy_context()
        context.run(BRANCH.set, branches[label])
        tasks[label] = asyncio.create_task(coroutine, context=context)
    try:
        await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
        # Several may have been settled while the run slept; the journal says which was first.
        finished = [label for label, task in tasks.items() if task.done()]
        winner = min(finished, key=lambda label: branches[label].last_seq)
    finally:
        for task in tasks.values():
            task.cancel()
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    losing = [wait for label in branches if label != winner for wait in branches[label].names]
    await execution.write(races.decide, name, winner, losing)
    return winner, tasks[winner].result()
