"""Every test fails if git runs on a worker's event loop. This shows that the watch works."""

import asyncio
import threading

from agentsam.system.git import git
from agentsam.system.own_loop import on_own_loop
from agentsam.system.process import run_command, shell
from tests.support import blocking, eventually, is_alive


def test_git_is_noticed_on_the_loop_and_not_beside_it(app, tmp_path):
    def version():
        return git("--version", cwd=tmp_path).decode()

    async def blocks():
        return version()

    @app.workflow
    async def both(run):
        await run.step("in a step's thread", version)
        await asyncio.to_thread(version)
        before = len(blocking.found)
        await run.step("on the loop", blocks)
        return [before, len(blocking.found)]

    run_id = app.start(both)
    app.work(until_idle=True)
    blocking.found.clear()
    assert app.result(run_id) == [0, 1]


def test_code_on_its_own_loop_may_block_and_is_still_cancelled(tmp_path):
    async def runs_a_command():
        await run_command(shell("echo $$ > new; mv new pid; exec sleep 60"), cwd=tmp_path)

    async def main():
        released = threading.Event()

        async def blocks():
            return released.wait(30)

        blocked = asyncio.create_task(on_own_loop(blocks()))
        await asyncio.sleep(0.05)
        released.set()
        assert await blocked

        running = asyncio.create_task(on_own_loop(runs_a_command()))
        await asyncio.to_thread(eventually, (tmp_path / "pid").exists)
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled() and not is_alive((tmp_path / "pid").read_text().strip())

    asyncio.run(main())
