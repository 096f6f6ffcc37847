import json
import sys
from pathlib import Path

import pytest

from agentsam import AgentsamError
from tests.agents.bench import BUGGY, FIXED, answering

AGENT = Path(__file__).with_name("acp_agent.py")


def program(*command):
    return f"[agent.programs.mine]\ncommand = {json.dumps(list(map(str, command)))}\n"


def behaving(mode="work"):
    return program(sys.executable, AGENT, mode)


def test_its_work_activity_and_usage_are_recorded(bench):
    bench.configure(behaving())
    result = bench.run(name="mine")
    assert (result.text, result.failure, bench.file(result)) == ("allow_once", None, FIXED)
    (started,), (completed,) = bench.events("tool.started"), bench.events("tool.completed")
    assert (started.label, completed.data["ok"]) == ("Edit calc.py", True)
    assert bench.events("agent.text")[0].seq < started.seq
    usage = bench.app.receipt(bench.id)["usage"]
    assert (usage["inputTokens"], usage["toolCalls"], usage["costUsd"]) == (100, 1, 0.25)


@pytest.mark.slow
def test_a_hook_can_refuse_a_permission(bench):
    bench.configure(behaving() + answering("pre_tool_use", permission_decision="deny"))
    result = bench.run(name="mine")
    assert (result.text, bench.file(result)) == ("reject_once", BUGGY)


@pytest.mark.slow
def test_a_hooks_ask_is_a_durable_approval_between_two_sessions(bench):
    bench.configure(behaving() + answering("pre_tool_use", permission_decision="ask"))
    bench.start(name="mine")
    (wait,) = bench.work().waits
    assert wait.request["action"] == {"tool": "edit", "arguments": {"path": "calc.py"}}
    bench.app.approve(bench.id)
    result = bench.result()
    assert bench.file(result) == FIXED
    first, second = bench.file(result, "sessions.txt").splitlines()
    assert first == "Fix add." and "approved" in second


@pytest.mark.slow
def test_a_crash_or_a_timeout_is_a_failure_that_keeps_the_files(bench):
    bench.configure(behaving("crash"))
    result = bench.run(name="mine")
    assert result.failure == "The agent exited with status 3. out of memory"
    assert bench.file(result, "sessions.txt")
    bench.configure("[agent]\ntimeout = 0.2\n" + program("sleep", "600"))
    assert "stopped after 0.2 seconds" in bench.run(name="mine").failure


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (behaving("logged-out"), "mine failed: Authentication required"),
        (program("echo", "hello"), "did not open an Agent Client Protocol session"),
    ],
)
def test_an_agent_that_cannot_work_is_raised(bench, settings, message):
    bench.configure(settings)
    with pytest.raises(AgentsamError, match=message):
        bench.run(name="mine")
