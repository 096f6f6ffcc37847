import pytest

from tests.runtimes.bench import output_of, workspace_on
from tests.support import make_repository, write_files

pytestmark = pytest.mark.anyio


async def test_ignored_files_that_a_command_made_are_named(tmp_path):
    root = make_repository(tmp_path / "repo", {".gitignore": "build/\n*.gen\nnode_modules/\n*.pyc"})
    write_files(root, {"build/old": "", "old.gen": ""})
    async with workspace_on(root) as workspace:
        await output_of(
            workspace,
            "mkdir -p new/__pycache__ only node_modules/a; touch build/new new/kept new/x.gen"
            " only/y.gen new/__pycache__/m.pyc node_modules/a/index.js",
        )
        expected = ["build/new", "new/x.gen", "node_modules/", "only/y.gen"]
        assert await workspace.left_behind() == expected
        await output_of(workspace, "for n in $(seq 200); do : > build/$n; done")
        assert len(await workspace.left_behind()) == 50
