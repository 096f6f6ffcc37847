"""A repository, and a workspace on it."""

import pytest

from agentsam.runtimes.spec import make_spec
from agentsam.runtimes.workspace import Workspace
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots


def site_of(root, runtime="local", expose=(), **options):
    project = Project(root)
    start = Snapshots(project, "run").capture(expose)
    return project, make_spec(project, "run", start, runtime, **options)


def workspace_on(root, runtime="local", **options):
    return Workspace(*site_of(root, runtime, **options))


async def output_of(workspace, command, **options):
    ran = await workspace.run(command, **options)
    assert ran.exit_code == 0, ran.output
    return ran.output.strip()


def tree_files(project, tree):
    snapshots = Snapshots(project, "run")
    return {path: snapshots.read(tree, path) for path in snapshots.paths(tree)}


def only(*runtimes):
    return pytest.mark.parametrize("runtime", runtimes, indirect=True)
