"""The files of a change and their texts."""

import tracemalloc

import pytest

from agentsam.contracts.errors import AgentsamError
from agentsam.control import reviewing
from agentsam.system.project import Project
from agentsam.trees.objects import EMPTY_TREE, SUBMODULE, Entry, Objects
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


def test_keys_and_data_that_lie_among_the_tests_are_not_read(tmp_path):
    beside = {name: f"{name}\n" for name in ("tests/.env", "e2e/tls.key", "fixtures/users.json")}
    project = Project(make_repository(tmp_path / "project", CALCULATOR | beside))
    tree = Snapshots(project, "run").capture().tree
    assert reviewing.files(project, tree, tree, list(beside)) == []
    entries = Objects(project, "").entries(tree)
    for name in beside:
        with pytest.raises(AgentsamError, match="neither a file of this change nor a test"):
            reviewing.texts(project, tree, tree, [entries[name].id])


def test_a_submodule_reads_as_its_commit(tmp_path):
    project = Project(make_repository(tmp_path / "project", CALCULATOR))
    base, commit = Snapshots(project, "run").capture().tree, "1" * 40
    tree = Objects(project, "run").edit(base, {"library": Entry(SUBMODULE, commit)})
    texts = reviewing.texts(project, base, tree, [commit])
    assert texts == {commit: f"Subproject commit {commit}\n"}


def test_a_file_over_the_limit_is_not_loaded(tmp_path):
    project = Project(make_repository(tmp_path / "project", CALCULATOR))
    snapshots, size = Snapshots(project, "run"), reviewing.MAX_TEXT_BYTES + 1
    base = snapshots.capture().tree
    tree = snapshots.with_files(base, {"large": b"x" * size, "small": b"x"})
    blobs = [file["after"]["blob"] for file in reviewing.files(project, base, tree)]
    tracemalloc.start()
    try:
        assert list(reviewing.texts(project, base, tree, blobs).values()) == [None, "x"]
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()
