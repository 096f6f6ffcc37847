"""A green repository on a branch of its own, and a change that its gate proves."""

import json

from agentsam import App
from agentsam.tasks import check_change
from tests.support import git, make_repository, write_files
from tests.support.tasks import FIXED, PYTEST, TESTS

DOUBLE = FIXED + "\n\ndef double(a):\n    return a * 2\n"
TEST_DOUBLE = "import calc\n\n\ndef test_double():\n    assert calc.double(4) == 8\n"
PROVEN = {"calc.py": DOUBLE, "tests/test_double.py": TEST_DOUBLE}
HAS_DOUBLE = "grep -q double calc.py"
"""A gate that costs no interpreter."""


def settings(gate, more=""):
    return f"[task]\ngates = [{json.dumps(gate)}]\n{more}"


class Repository:
    def __init__(self, root):
        files = {"calc.py": FIXED, "tests/test_calc.py": TESTS, "agentsam.toml": settings(PYTEST)}
        self.root = make_repository(root, files | {".gitignore": "__pycache__/\nnode_modules/\n"})
        self.git("checkout", "-qb", "feature")
        self.app = App(project=root)

    def git(self, *arguments):
        return git(self.root, *arguments).strip()

    def write(self, files):
        write_files(self.root, files)

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "A change")

    def commit_to_base(self, files):
        self.commit(files)
        self.git("branch", "-f", "main")

    def check(self, revision=None, **flags):
        return check_change(self.app, revision, **flags)
