"""The application that the tests of real processes copy into their project."""

import os
import signal
import time
from pathlib import Path

from agentsam import App, Retry
from agentsam.system.process import run_command, shell

app = App()


def note(name):
    with open("calls", "a") as calls:
        calls.write(f"{name} {os.getpid()}\n")
    return os.getpid()


def hold(name):
    """Until the test lets this process go on."""
    note(name)
    while not (Path(f"go-{os.getpid()}").exists() or Path("go").exists()):
        time.sleep(0.01)
    return os.getpid()


def die():
    note("die")
    time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)


def refuse():
    if not Path("go").exists():
        raise ConnectionError("refused")


def is_go():
    return Path("go").exists()


@app.workflow
async def relay(run):
    return [
        await run.step("first", note, "first"),
        await run.step("middle", hold, "middle"),
        await run.step("last", note, "last"),
    ]


@app.workflow
async def job(run, number: int):
    await run.step("note", note, f"job-{number}")
    return number


@app.workflow
async def poison(run):
    await run.step("die", die)


@app.workflow
async def bystander(run):
    await run.step("outlast any poison", time.sleep, 0.4)


@app.workflow
async def command(run):
    await run.step("sleep", run_command, shell("echo $$ > pid.new; mv pid.new pid; sleep 600"))


@app.workflow
async def upload(run):
    await run.step("upload", refuse, retry=Retry(max_attempts=1))


@app.workflow
async def watch(run):
    await run.poll("go", is_go, interval=0.5, max_interval=0.5, timeout=600)


if __name__ == "__main__":
    app.start(watch, run_id="watch")
    app.work(until_idle=True)
