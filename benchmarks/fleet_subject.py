"""The workflows of fleet.py and fleet_chaos.py. With a folder and a lease, it is the worker."""

import os
import sys
import time

from agentsam import App, Run, current_step


def spin(number, milliseconds):
    until = time.thread_time() + milliseconds / 1000
    while time.thread_time() < until:
        pass
    return number + 1


async def busy_steps(run: Run, number, milliseconds):
    for name in "abc":
        number = await run.step(name, spin, number, milliseconds)
    return number


def witnessed(number):
    """Each execution leaves a line in its worker's folder, and returns a value of its own."""
    step, began = current_step(), time.time_ns()
    with open("executions", "a") as executions:
        executions.write(f"{step.run_id} {step.name} {step.idempotency_key} {began}\n")
    time.sleep(0.05)
    return [number + 1, began]


async def part(run: Run, number):
    return (await run.step("part", witnessed, number))[0]


async def mixed(run: Run, number):
    """Returns `number` plus two, after a timer, two children, an event or none of them."""
    result, _ = await run.step("first", witnessed, number)
    if number % 4 == 1:
        await run.sleep("nap", 1)
    elif number % 4 == 2:
        children = [await run.spawn(name, part, number) for name in "ab"]
        assert [await run.join(child) for child in children] == [result] * 2
    elif number % 4 == 3:
        assert await run.wait_for_event("go") == number
    return (await run.step("last", witnessed, result))[0]


def open_app(folder):
    app = App(project=folder)
    for workflow in (busy_steps, part, mixed):
        app.workflow(workflow)
    return app


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    open_app(".").work(lease=float(sys.argv[2]))
