import threading

import pytest

from agentsam import AgentsamError
from tests.agents.bench import FIXED
from tests.support import eventually


def test_the_prompt_comes_on_stdin_and_in_a_file(bench):
    command = 'cmp - "$AGENTSAM_PROMPT_FILE" && grep Fix "$AGENTSAM_PROMPT_FILE"'
    result = bench.run(command=f"{command} && echo '{FIXED.strip()}' > calc.py")
    assert (result.text, result.failure, bench.file(result)) == ("Fix add.", None, FIXED)
    assert bench.app.receipt(bench.id)["usage"]["costUsd"] is None
    assert [event.label for event in bench.events("file.changed")] == ["calc.py"]


def test_a_bad_exit_or_a_timeout_is_a_failure_that_a_revision_may_mend(bench):
    assert bench.run(command="echo oops; exit 3").failure == "The agent exited with status 3. oops"
    bench.configure("[agent]\ntimeout = 0.2")
    assert "stopped after 0.2 seconds" in bench.run(command="sleep 600").failure


def test_a_command_that_cannot_start_is_raised(bench):
    with pytest.raises(AgentsamError, match=r"cannot be started.*no-such-agent"):
        bench.run(command="no-such-agent")


def test_only_named_secrets_are_passed_and_none_is_recorded(bench, monkeypatch):
    monkeypatch.setenv("NAMED", "named-value-1")
    monkeypatch.setenv("OTHER_API_KEY", "other-value-2")
    bench.configure("[agent]\nsecrets = ['NAMED']")
    assert bench.run(command='echo "$NAMED|$OTHER_API_KEY|"').text == "[redacted]||"
    assert b"named-value" not in bench.stored()


def test_a_cancel_keeps_what_the_agent_had_said(bench):
    bench.start(command="echo so far; sleep 600")
    worker = threading.Thread(target=bench.work)
    worker.start()
    eventually(lambda: bench.events("agent.text"))
    bench.app.cancel(bench.id)
    worker.join()
    assert bench.app.artifact(bench.id, "try/agent/output") == b"so far\n"
