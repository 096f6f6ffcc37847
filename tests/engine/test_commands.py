"""Scenario 26: a command that is timed out or cancelled leaves no orphans."""

import asyncio
import threading

import pytest

from agentsam import current_step
from agentsam.system.process import BoundedOutput, run_command, shell
from tests.support import eventually, is_alive

STUBBORN = """
(trap '' TERM; setsid sh -c 'echo $$ >> pids; exec sleep 600' & sleep 600) &
echo $! >> pids; echo $$ >> pids; until [ $(wc -l < pids) = 3 ]; do sleep 0.01; done
echo partial output; sleep 0.2; touch ready; sleep 600
"""


def survivors(folder):
    pids = (folder / "pids").read_text().split()
    assert len(pids) == 3
    return [pid for pid in pids if is_alive(pid)]


@pytest.mark.slow
def test_a_timeout_kills_every_descendant_and_keeps_the_output(tmp_path):
    result = asyncio.run(run_command(shell(STUBBORN), cwd=tmp_path, timeout=3))
    assert (result.timed_out, result.output) == (True, "partial output\n")
    assert survivors(tmp_path) == []


def test_a_cancel_kills_every_descendant_and_keeps_the_output(app, tmp_path):
    async def stubborn():
        output = BoundedOutput()
        try:
            await run_command(shell(STUBBORN), cwd=tmp_path, on_output=output.add)
        finally:
            current_step().attach("output", output.text())

    @app.workflow
    async def job(run):
        await run.step("stubborn", stubborn)

    @app.workflow
    async def after(run):
        return "the worker lives"

    run_id = app.start(job)
    worker = threading.Thread(target=app.work, kwargs={"until_idle": True, "concurrency": 1})
    worker.start()
    eventually((tmp_path / "ready").exists)
    later = app.start(after)
    app.cancel(run_id)
    worker.join()
    assert survivors(tmp_path) == []
    assert app.artifact(run_id, "output") == b"partial output\n"
    assert app.result(later, timeout=0) == "the worker lives"


@pytest.mark.parametrize(("command", "status"), [("exit 3", 3), ("kill -9 $$", 137), ("nope", 127)])
def test_the_exit_status_is_the_shells(command, status):
    assert asyncio.run(run_command(shell(command))).exit_code == status


def test_a_command_ends_when_its_process_does_whatever_it_leaves_running(tmp_path):
    result = asyncio.run(run_command(shell("sleep 600 & echo $!"), cwd=tmp_path))
    assert result.exit_code == 0
    assert not is_alive(int(result.output))


def test_long_output_keeps_its_start_and_end():
    result = asyncio.run(run_command(shell("seq 100000"), max_output=100))
    assert result.output.startswith("1\n2\n") and result.output.endswith("100000\n")
    assert result.omitted_bytes == 588_895 - 100
