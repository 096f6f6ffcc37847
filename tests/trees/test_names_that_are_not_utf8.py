import os
import sys

import pytest

from tests.support import agentsam, agentsam_json, git, write_files
from tests.support.tasks import FIXED, IS_FIXED, shell, write

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="APFS has no such names")
TRACKED, UNTRACKED, IGNORED, MADE = (
    os.fsdecode(b"caf\xe9" + end) for end in (b".py", b"", b".o", b"2")
)
EDITS = """printf x >> "$(printf 'caf\\351.py')"; printf y > "$(printf 'caf\\3512')" """


@pytest.fixture
def root(sample):
    write_files(sample.root, {TRACKED: "def add(): ...\n", ".gitignore": "*.o\n"})
    git(sample.root, "add", "-A")
    git(sample.root, "commit", "-qm", "Latin")
    write_files(sample.root, {UNTRACKED: "", IGNORED: ""})
    return sample.root


@pytest.mark.slow
def test_a_run_on_the_command_line_is_approved_verified_and_applied(root):
    agent = f"sed -i 's/a - b/a + b/' calc.py; {EDITS}"
    flags = ("--gate", IS_FIXED, "--agent-command", agent, "--runtime", "local", "--approve")
    agentsam("run", "start", "Make add add", *flags, cwd=root, status=3)
    changes = agentsam_json("run", "diff", "arun_", cwd=root)["changes"]
    assert {change["path"] for change in changes} == {"calc.py", TRACKED, MADE}
    for command in ("approve", "verify", "apply"):
        agentsam("run", command, "arun_", cwd=root)
    branch = git(root, "branch", "--list", "agentsam/*").strip()
    assert (root / MADE).read_text() == "y"
    assert git(root, "show", f"{branch}:{TRACKED}") == (root / TRACKED).read_text()


def test_the_built_in_agent_is_told_of_a_finding_about_one(sample, root):
    odd_test = os.fsdecode(b"tests/test_caf\xe9.py")
    write_files(root, {odd_test: "def test_it(): ...\n"})
    editing = shell(f"{EDITS}; rm tests/test_caf*")
    calls = sample.model.call("list_files"), editing, write("calc.py", FIXED)
    receipt = sample.run(model=sample.model.write(*calls, "Done."), gates=[IS_FIXED])
    assert odd_test in [finding["location"]["path"] for finding in receipt["openFindings"]]
    sample.control.approve(sample.id)
    assert sample.work()["stopReason"] == "accepted"
