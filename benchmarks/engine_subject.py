"""agentsam's side of engine.py. Run with a folder, it is the worker."""

import os
import sys
import time
from pathlib import Path

from agentsam import App, Run

LEASE_SECONDS = 3


def increment(number):
    return number + 1


def hang_once(marker: str):
    """The first worker to get here stays until it is killed."""
    if not os.path.exists(marker):
        Path(marker).write_text(str(os.getpid()))
        time.sleep(3600)
    return time.time()


async def three_steps(run: Run, number):
    for name in "abc":
        number = await run.step(name, increment, number)
    return number


async def successor(run: Run, number):
    return number + 1


async def in_turn(run: Run, count):
    number = 0
    for turn in range(count):
        number = await run.join(await run.spawn(f"child {turn}", successor, number))
    return number


async def waiter(run: Run):
    await run.wait_for_event("go", timeout="30d")
    return time.time()


async def victim(run: Run, marker):
    return await run.step("hang", hang_once, marker)


class Client:
    def __init__(self, folder):
        self.app = App(project=folder)
        for workflow in (three_steps, successor, in_turn, waiter, victim):
            self.app.workflow(workflow)

    def start(self, workflow, *arguments):
        return self.app.start(workflow, *arguments)

    def wake(self, run_id):
        self.app.signal(run_id, "go")

    def ended_at(self, run_id):
        ended = self.app.get(run_id).completed_at
        return ended and ended / 1000

    def result(self, run_id):
        return self.app.result(run_id, timeout=120)

    def close(self):
        self.app.close()


if __name__ == "__main__":
    Client(sys.argv[1]).app.work(lease=LEASE_SECONDS)
