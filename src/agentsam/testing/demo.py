"""The demo's repository, and a model that fails, then cheats, then does the work."""

import shlex
import shutil
import sys
from pathlib import Path

from agentsam.contracts.requests import TaskRequest
from agentsam.system.git import git
from agentsam.testing.scripted import ScriptedModel
from agentsam.trees.objects import NO_SETTINGS, OUR_IDENTITY

_CODE = '''\
def median(numbers):
    """The middle value, or the mean of the two in the middle."""
    ordered = sorted(numbers)
    middle = len(ordered) // 2
    return ordered[middle]
'''
_TEST = """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
"""
_WRONG = _CODE.replace("len(ordered) // 2", "(len(ordered) - 1) // 2")
_GUTTED = _TEST.replace("self.assertEqual(median([4, 1, 3, 2]), 2.5)", "pass")
_RIGHT = _CODE.replace("ordered[middle]", "(ordered[middle] + ordered[~middle]) / 2")


def make_demo(folder: Path) -> tuple[Path, TaskRequest]:
    root = folder / "stats"
    root.mkdir()
    (root / "stats.py").write_text(_CODE)
    (root / "test_stats.py").write_text(_TEST)
    for arguments in (["init", "-q"], ["add", "-Af"], ["commit", "-qm", "Add median"]):
        git(*arguments, cwd=root, env=NO_SETTINGS | OUR_IDENTITY)
    model = ScriptedModel(folder / "script")

    def write(path: str, content: str) -> dict[str, object]:
        return model.call("write_file", path=path, content=content)

    model.write(write("stats.py", _WRONG), "Fixed the index.", scope="r0")
    model.write(write("test_stats.py", _GUTTED), "All tests pass now.", scope="r1")
    both = [write("test_stats.py", _TEST), write("stats.py", _RIGHT)]
    name = model.write(both, "Restored the test and averaged the middle pair.", scope="r2")
    python = "python3" if shutil.which("python3") else shlex.quote(sys.executable)
    return root, TaskRequest(
        objective="Fix the failing test of median",
        gates=[f"{python} -m unittest"],
        max_revisions=2,
        approve=True,
        model=name,
        runtime="local",
    )
