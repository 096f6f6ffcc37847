import threading

import pytest

from agentsam import AgentsamError
from tests.agents.sample import FIXED
from tests.support import eventually


def test_the_prompt_comes_on_stdin_and_in_a_file(sample):
    command = 'cmp - "$AGENTSAM_PROMPT_FILE" && grep Fix "$AGENTSAM_PROMPT_FILE"'
    result = sample.run(command=f"{command} && echo '{FIXED.strip()}' > calc.py")
    assert (result.text, result.failure, sample.file(result)) == ("Fix add.", None, FIXED)
    assert sample.app.receipt(sample.id)["usage"]["costUsd"] is None
    assert [event.label for event in sample.events("file.changed")] == ["calc.py"]


def test_a_bad_exit_or_a_timeout_is_a_failure_that_a_revision_may_mend(sample):
    assert sample.run(command="echo oops; exit 3").failure == "The agent exited with status 3. oops"
    sample.configure("[agent]\ntimeout = 0.2")
    assert "stopped after 0.2 seconds" in sample.run(command="sleep 600").failure


def test_a_command_that_cannot_start_is_raised(sample):
    with pytest.raises(AgentsamError, match=r"cannot be started.*no-such-agent"):
        sample.run(command="no-such-agent")


def test_only_named_secrets_are_passed_and_none_is_recorded(sample, monkeypatch):
    monkeypatch.setenv("NAMED", "named-value-1")
    monkeypatch.setenv("OTHER_API_KEY", "other-value-2")
    sample.configure("[agent]\nsecrets = ['NAMED']")
    assert sample.run(command='echo "$NAMED|$OTHER_API_KEY|"').text == "[redacted]||"
    assert b"named-value" not in sample.stored()


def test_a_cancel_keeps_what_the_agent_had_said(sample):
    sample.start(command="echo so far; sleep 600")
    worker = threading.Thread(target=sample.work)
    worker.start()
    eventually(lambda: sample.events("agent.text"))
    sample.app.cancel(sample.id)
    worker.join()
    assert sample.app.artifact(sample.id, "try/agent/output") == b"so far\n"


def test_its_account_is_its_standard_output_without_its_progress(sample):
    assert sample.run(command="echo reading >&2; echo Fixed.; echo bye >&2").text == "Fixed."
    assert sample.run(command="echo only this >&2").text == "only this"
