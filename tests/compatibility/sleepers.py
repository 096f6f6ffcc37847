"""Runs asleep in every kind of wait, as `record` stores them. These workflows never change."""

import os
from pathlib import Path

from agentsam import AgentsamError, App, current_step, pollers
from agentsam.tasks import Task, start_task
from agentsam.testing import FakeClock
from tests.support import make_repository

STORES = Path(__file__).with_name("stores")
WAITS = ("event", "timer", "input", "approval", "child", "rate_limit", "poll", "retry", "race")


def fails_once():
    if current_step().attempt == 1:
        raise AgentsamError("provider_unavailable", "Later.")
    return "second time"


async def sleeper(run, kind: str):
    before = await run.step("before", lambda: f"recorded by {os.environ.get('WRITER')}")
    if kind == "rate_limit":
        await run.rate_limit("first", "api", 1, "1h")
    waits = {
        "event": lambda: run.wait_for_event("go"),
        "timer": lambda: run.sleep("nap", "1h"),
        "input": lambda: run.ask("colour", "Which colour?"),
        "approval": lambda: run.approval("ship", "Ship it?"),
        "child": lambda: run.handoff("child", sleeper, "timer"),
        "rate_limit": lambda: run.rate_limit("second", "api", 1, "1h"),
        "poll": lambda: run.poll("file", pollers.file_exists, Path("arrived")),
        "retry": lambda: run.step("call", fails_once),
        "race": lambda: run.first(
            "race", go=run.wait_for_event("no"), late=run.sleep("late", "1h")
        ),
    }
    await waits[kind]()
    return before


def open_app(root, clock):
    app = App(project=root, clock=clock)
    app.workflow(sleeper)
    return app


def fill(root):
    os.environ["WRITER"] = "the old version"
    make_repository(root, {"value": "wrong\n"})
    app = open_app(root, FakeClock())
    for kind in WAITS:
        app.start(sleeper, kind, run_id=kind)
    app.schedule("daily", "0 0 * * *", sleeper, "timer")
    flags = {
        "agent_command": "echo right > value",
        "gates": ["grep right value"],
        "runtime": "local",
    }
    start_task(app, "Mend the value", run_id="accepted", **flags)
    start_task(app, "Mend the value", run_id="task", approve=True, **flags)
    nodes = [
        {"id": "mend", "objective": "Mend"},
        {"id": "ci", "execution": {"wait": {"event": "ci"}}},
    ]
    execution = {"strategy": "map_reduce", "nodes": nodes}
    start_task(app, Task(objective="Mend, and wait", execution=execution), run_id="graph", **flags)
    app.work(until_idle=True)
    app.close()
