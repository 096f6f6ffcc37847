"""Every night, run the tests. If they fail, have an agent mend them, and ask before accepting.

    python nightly_repair.py                      # adds the schedule, once
    agentsam worker --app nightly_repair:app

The agent is the one under [agent] in agentsam.toml.
"""

import subprocess

from agentsam import App, Run, current_step
from agentsam.tasks import start_task

TESTS = "python -m pytest -q"
app = App()


def tests_pass() -> bool:
    return subprocess.run(TESTS, shell=True, capture_output=True).returncode == 0


def start_repair() -> str:
    # A step may run again after a crash. With this id that starts no second task.
    run_id = f"repair-{current_step().idempotency_key}"
    return start_task(
        app, "Make the failing tests pass", gates=[TESTS], approve=True, run_id=run_id
    )


@app.workflow
async def nightly(run: Run) -> str | None:
    if await run.step("tests", tests_pass, timeout="1h"):
        return None
    return await run.step("repair", start_repair)


if __name__ == "__main__":
    app.schedule("nightly", "0 3 * * *", nightly, dedupe_key="nightly")
