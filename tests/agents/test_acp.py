import json
import sys
from pathlib import Path

import pytest

from agentsam import AgentsamError
from tests.agents.sample import BUGGY, FIXED, answering

AGENT = Path(__file__).with_name("acp_agent.py")


def program(*command):
    return f"[agent.programs.mine]\ncommand = {json.dumps(list(map(str, command)))}\n"


def behaving(mode="work"):
    return program(sys.executable, AGENT, mode)


@pytest.mark.slow
def test_it_can_give_up(sample):
    sample.configure(behaving("give-up"))
    assert sample.run(name="mine").gave_up == "No database."


@pytest.mark.parametrize("mode", ["work", "before-1.2"])
@pytest.mark.slow
def test_its_work_activity_and_usage_are_recorded(sample, mode):
    sample.configure(behaving(mode))
    result = sample.run(name="mine")
    assert (result.text, result.failure, sample.file(result)) == ("allow_once", None, FIXED)
    (started,), (completed,) = sample.events("tool.started"), sample.events("tool.completed")
    assert (started.label, completed.data["ok"]) == ("Edit calc.py", True)
    assert sample.events("agent.text")[0].seq < started.seq
    usage = sample.app.receipt(sample.id)["usage"]
    assert (usage["inputTokens"], usage["toolCalls"], usage["costUsd"]) == (100, 1, 0.25)


@pytest.mark.slow
def test_a_hook_can_refuse_a_permission(sample):
    sample.configure(behaving() + answering("pre_tool_use", permission_decision="deny"))
    result = sample.run(name="mine")
    assert (result.text, sample.file(result)) == ("reject_once", BUGGY)


@pytest.mark.slow
def test_a_hooks_ask_is_a_durable_approval_between_two_sessions(sample):
    sample.configure(behaving() + answering("pre_tool_use", permission_decision="ask"))
    sample.start(name="mine")
    (wait,) = sample.work().waits
    assert wait.request["action"] == {"tool": "edit", "arguments": {"path": "calc.py"}}
    sample.app.approve(sample.id)
    result = sample.result()
    assert sample.file(result) == FIXED
    first, second = sample.file(result, "sessions.txt").splitlines()
    assert first == "Fix add." and "approved" in second


@pytest.mark.slow
def test_a_crash_or_a_timeout_is_a_failure_that_keeps_the_files(sample):
    sample.configure(behaving("crash"))
    result = sample.run(name="mine")
    assert result.failure == "The agent exited with status 3. out of memory"
    assert sample.file(result, "sessions.txt")
    sample.configure("[agent]\ntimeout = 0.2\n" + program("sleep", "600"))
    assert "stopped after 0.2 seconds" in sample.run(name="mine").failure


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (behaving("logged-out"), "mine failed: Authentication required"),
        (program("echo", "hello"), "did not open an Agent Client Protocol session"),
    ],
)
def test_an_agent_that_cannot_work_is_raised(sample, settings, message):
    sample.configure(settings)
    with pytest.raises(AgentsamError, match=message):
        sample.run(name="mine")
