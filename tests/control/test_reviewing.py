"""The files of a change and their texts."""

import pytest

from agentsam.contracts.errors import AgentsamError
from agentsam.control import reviewing
from agentsam.system.project import Project
from agentsam.trees.objects import EMPTY_TREE, Objects
from agentsam.trees.snapshots import Snapshots
from tests.support import make_repository
from tests.support.tasks import BROKEN, CALCULATOR, FIXED, TESTS


def test_renames_and_counts_are_listed_and_only_changed_files_and_tests_are_read(tmp_path):
    moved = "".join(f"line {number}\n" for number in range(20))
    project = Project(make_repository(tmp_path / "project", CALCULATOR | {"a\tb": moved}))
    snapshots = Snapshots(project, "run")
    base = snapshots.capture().tree
    edits = {"a\tb": None, ":c": f"{moved}x\n".encode(), "bin": b"\0", "calc.py": FIXED.encode()}
    tree = snapshots.with_files(base, edits)

    files = reviewing.files(project, base, tree, ["tests/test_calc.py", ".gitignore"])
    assert [(f["oldPath"], f["path"], f["status"], f["added"], f["removed"]) for f in files] == [
        ("a\tb", ":c", "renamed", 1, 0),
        ("bin", "bin", "added", 0, 0),
        ("calc.py", "calc.py", "modified", 1, 1),
        ("tests/test_calc.py", "tests/test_calc.py", "unchanged", 0, 0),
    ]
    blobs = [side["blob"] for side in (files[1]["after"], files[2]["before"], files[3]["after"])]
    assert list(reviewing.texts(project, base, tree, blobs).values()) == [None, BROKEN, TESTS]
    other = Objects(project, "").entries(tree)[".gitignore"].id
    with pytest.raises(AgentsamError, match="neither a file of this change nor a test"):
        reviewing.texts(project, base, tree, [other])
    with pytest.raises(AgentsamError, match="No run here keeps both"):
        reviewing.texts(project, EMPTY_TREE, tree, [other])
