"""Every test fails if git runs on a worker's event loop. This shows that the watch works."""

import asyncio

from agentsam.system.git import git
from tests.support import blocking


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
