from agentsam.control.wiring import with_built_ins
from agentsam.knowledge.resolver import resolve, write_back
from tests.support import git, make_repository


def test_smoke(app, tmp_path):
    make_repository(tmp_path, {"a.py": "def add_route(x):\n    return x\n"})
    (tmp_path / ".agentsam").mkdir(exist_ok=True)
    git(tmp_path, "clone", "--bare", ".", ".agentsam/snapshots.git")
    tree = git(tmp_path, "rev-parse", "HEAD^{tree}").strip()
    with_built_ins(app)

    @app.workflow
    async def w(run):
        p = await resolve(run, "k", "add route", tree=tree)
        await write_back(run, "wb", objective="add route", tree=tree, changed=["a.py"], evidence=[])
        return [c.content_ref for c in p.context()]

    id = app.start(w)
    app.work(until_idle=True)
    assert app.result(id, 1) == ["a.py:1-2"]
