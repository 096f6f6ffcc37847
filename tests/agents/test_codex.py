"""Codex's real CLI, in a network namespace that holds nothing but a mock of its provider."""

import json
import sys
from pathlib import Path

import pytest

from agentsam import AgentsamError
from tests.agents.replies import error, responses
from tests.agents.sample import FIXED, call
from tests.support import require_program

PORT = 8099
CONFIG = f"""
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.mock]
name = "mock"
base_url = "http://127.0.0.1:{PORT}/v1"
request_max_retries = 0
stream_max_retries = 0
"""
FIX = responses(call=call("exec_command", cmd="sed -i 's/a - b/a + b/' calc.py", login=False))


@pytest.fixture
def provider(sample, tmp_path, home):
    """Takes the mock's replies, and returns the file that will hold its requests."""
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(CONFIG)
    script = tmp_path / "replies"
    offline = [require_program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", sys.executable]
    mock = [Path(__file__).with_name("offline.py"), script, PORT, require_program("codex")]
    command = json.dumps(list(map(str, offline + mock)))
    sample.configure(f"[agent.programs.codex]\nprotocol = 'codex'\ncommand = {command}")

    def reply_with(*replies):
        script.write_text(json.dumps(replies))
        return tmp_path / "replies.requests"

    return reply_with


def test_its_work_activity_and_usage_are_recorded(sample, provider):
    requests = provider(FIX, responses("Fixed."))
    result = sample.run(name="codex")
    assert (result.text, result.failure, sample.file(result)) == ("Fixed.", None, FIXED)
    assert "Fix add." in requests.read_text()
    (completed,) = sample.events("tool.completed")
    assert "sed -i" in completed.label and completed.data["ok"]
    usage = sample.app.receipt(sample.id)["usage"]
    assert (usage["inputTokens"], usage["cachedInputTokens"]) == (2000, 1600)
    assert (usage["toolCalls"], usage["costUsd"]) == (1, None)


def test_a_usage_limit_is_slept_through(sample, provider):
    provider(error(429, type="usage_limit_reached"))
    sample.start(name="codex")
    assert sample.work().suspension()["reason"] == "rate_limit"
    provider(responses("Back."))
    assert sample.work(90 * 60).status == "completed"


def test_a_bad_key_is_raised_but_edits_are_never_lost_to_an_error(sample, provider):
    provider(error(401))
    with pytest.raises(AgentsamError) as caught:
        sample.run(name="codex")
    assert caught.value.code == "provider_credential_invalid"
    provider(FIX, error(500))
    result = sample.run(name="codex")
    assert result.failure.startswith("codex failed") and sample.file(result) == FIXED


def test_it_can_give_up_from_inside_its_own_sandbox(sample, provider):
    write = call("exec_command", cmd='echo No database. > "$AGENTSAM_BLOCKED_FILE"', login=False)
    provider(responses(call=write), responses("I stopped."))
    result = sample.run(name="codex")
    assert (result.gave_up, result.tree) == ("No database.", sample.first_tree)
