"""A flag means what it says, where it was typed, and no more."""

import pytest

from tests.support import agentsam, make_repository
from tests.support.tasks import BROKEN, PYTHON

TEST = """import unittest, calc
class Calc(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(calc.add(0, 0), 0)
    def test_sum(self):
        self.assertEqual(calc.add(2, 3), 5)
"""
DROP_THE_TEST = (
    "echo 'import unittest; unittest.TestLoader.testMethodPrefix = \"test_z\"' >>calc.py"
)


@pytest.mark.parametrize(("written", "status"), [("right", 0), ("wrong", 1)])
@pytest.mark.slow
def test_a_gate_that_was_typed_in_a_folder_judges_the_run_there(tmp_path, written, status):
    files = {"check.sh": "test -s api/value", "api/check.sh": "grep right value", "api/value": ""}
    inside = make_repository(tmp_path / "project", files) / "api"
    agent = f'echo {written} >"$(git rev-parse --show-toplevel)/api/value"'
    flags = ["--gate", "sh check.sh", "--agent-command", agent, "--max-revisions", "0"]
    agentsam("run", "start", "Mend", *flags, "--runtime", "local", cwd=inside, status=status)


def test_an_allowed_edit_to_a_doc_excuses_no_test_that_stopped_running(make_sample):
    sample = make_sample({"calc.py": BROKEN, "test_calc.py": TEST, "docs/a.md": ""})
    receipt = sample.run(
        agent_command=f"echo more >docs/a.md; {DROP_THE_TEST}",
        gates=[f"{PYTHON} -m unittest"],
        allow_edit=["docs/**"],
        max_revisions=0,
    )
    assert receipt["stopReason"] != "accepted"
    assert any("test_sum" in str(finding) for finding in receipt["openFindings"])
