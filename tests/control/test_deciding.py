"""A yes is about the tree that its giver saw."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from agentsam import AgentsamError
from agentsam.contracts.approval import TreeApproval
from agentsam.control.local import LocalControl
from agentsam.control.wiring import open_app
from tests.support import AGENTSAM, agentsam
from tests.support.tasks import IS_FIXED, Sample

AGENT = "sed -i s/-/+/ calc.py; echo '# one more line' >> calc.py"


@pytest.fixture
def revised(tmp_path):
    """Ann has seen the tree `first`, and then Bob has had the work revised."""
    with contextlib.closing(Sample(tmp_path)) as sample:
        sample.app.close()
        sample.app = open_app(project=sample.root)  # with the clock that commands have
        sample.control = LocalControl(sample.app)
        sample.run(gates=[IS_FIXED], agent_command=AGENT, approve=True)
        sample.first = sample.control.diff(sample.id)["tree"]
        sample.control.reject(sample.id, by="bob", note="More", tree=sample.first[:12])
        sample.work()
        yield sample


@pytest.mark.slow
def test_a_yes_does_not_land_on_someone_elses_revision(revised):
    for said, code in (({"tree": revised.first}, "tree_changed"), ({}, "tree_unseen")):
        with pytest.raises(AgentsamError) as refusal:
            revised.control.approve(revised.id, by="ann", **said)
        assert refusal.value.code == code
    assert revised.control.approve(revised.id, by="bob")
    assert revised.work()["stopReason"] == "accepted"


@pytest.mark.slow
def test_the_printed_command_names_the_tree_and_may_be_repeated(revised):
    ann = {"cwd": revised.root, "env": {"LOGNAME": "ann"}}
    said = agentsam("run", "approve", revised.id, status=1, **ann).stderr
    command = re.search(r"agentsam (run approve .*)", said)[1].split()
    assert command[-2:] == ["--tree", revised.control.diff(revised.id)["tree"][:12]]
    assert "accepted" in agentsam(*command, **ann).stdout
    assert not revised.control.approve(revised.id, by="ann", tree=command[-1])


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 3), (b"y\n", 0)])
@pytest.mark.slow
def test_at_a_terminal_the_change_is_shown_first(revised, answer, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = subprocess.run(
        [*AGENTSAM, "run", "approve", revised.id],
        cwd=revised.root,
        env=os.environ | {"LOGNAME": "ann"},
        stdin=terminal,
        capture_output=True,
        text=True,
    )
    os.close(keyboard), os.close(terminal)
    assert done.returncode == status, done.stderr
    assert done.stdout.count("+# one more line") == 2


def test_the_action_keeps_its_json():
    finding = {"severity": "error", "category": "c", "message": "m", "evidence": []}
    action = {"tree": "t", "node": "work", "revision": 0, "output": None, "protected": [finding]}
    action["changes"] = [{"path": "a", "status": "added"}]
    read = TreeApproval.of({"action": action})
    assert read.to_wire() == action | {"protected": [read.protected[0].to_wire()]}
    for other in (None, "text", {"protected": True, "tree": "t"}, action | {"changes": 1}):
        assert TreeApproval.of({"action": other}) is None
