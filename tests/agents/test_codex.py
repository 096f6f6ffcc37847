import shutil
import time

import pytest

from agentsam import AgentsamError
from tests.agents.real_agents import URL, MockedAgent
from tests.agents.replies import error, responses
from tests.agents.sample import FIXED, call, revise

CONFIG = f"""
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.mock]
name = "mock"
base_url = "{URL}/v1"
env_key = "GATEWAY_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


def shell(command):
    return responses(call=call("exec_command", cmd=command, login=False))


FIX = shell("sed -i 's/a - b/a + b/' calc.py")


@pytest.fixture
def codex(sample, tmp_path, home, monkeypatch):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(CONFIG)
    monkeypatch.setenv("GATEWAY_KEY", "a-made-up-key")
    agent = MockedAgent("codex", tmp_path)
    sample.configure(agent.settings)
    return agent


def test_its_work_activity_and_usage_are_recorded(sample, codex):
    sample.write({"AGENTS.md": "Use tabs."})
    codex.will_get(FIX, responses("Fixed."))
    result = sample.run(name="codex")
    assert (result.text, result.failure, sample.file(result)) == ("Fixed.", None, FIXED)
    assert "Fix add." in codex.last_request() and codex.last_request().count("Use tabs.") == 1
    (completed,) = sample.events("tool.completed")
    assert "sed -i" in completed.label and completed.data["ok"]
    usage = sample.app.receipt(sample.id)["usage"]
    assert (usage["inputTokens"], usage["cachedInputTokens"]) == (2000, 1600)
    assert (usage["toolCalls"], usage["costUsd"]) == (1, None)


def test_a_revision_resumes_its_conversation_in_the_new_workspace(sample, codex):
    codex.will_get(shell("echo x >> log"), responses("Logged."))
    assert sample.file(sample.run(name="codex", workflow=revise), "log") == "x\nx\n"
    assert "Fix add." in codex.last_request() and "Revise." in codex.last_request()
    assert sample.app.receipt(sample.id)["usage"]["inputTokens"] == 4000


@pytest.mark.parametrize("seconds", [3600, 3 * 86_400])
@pytest.mark.slow
def test_at_a_usage_limit_it_keeps_its_files_and_sleeps_until_the_reset(
    sample, codex, clock, home, seconds
):
    codex.will_get(
        FIX, error(429, type="usage_limit_reached", resets_at=int(time.time()) + seconds)
    )
    sample.start(name="codex")
    suspension = sample.work().suspension()
    assert suspension["reason"] == "rate_limit"
    assert abs((suspension["wakeAt"] - clock.now_ms()) / 1000 - seconds) < 120
    shutil.rmtree(home / ".codex/sessions")  # as for a worker on another machine
    codex.will_get(responses("Back."))
    sample.work(seconds + 120)
    result = sample.result()
    assert (result.text, result.failure, sample.file(result)) == ("Back.", None, FIXED)


def test_a_bad_key_is_raised_but_edits_are_never_lost_to_an_error(sample, codex):
    codex.will_get(error(401))
    with pytest.raises(AgentsamError) as caught:
        sample.run(name="codex")
    assert caught.value.code == "provider_credential_invalid"
    codex.will_get(FIX, error(401))
    result = sample.run(name="codex")
    assert result.failure.startswith("codex failed") and sample.file(result) == FIXED


def test_it_can_give_up_from_inside_its_own_sandbox(sample, codex):
    codex.will_get(shell('echo No database. > "$AGENTSAM_BLOCKED_FILE"'), responses("I stopped."))
    result = sample.run(name="codex")
    assert (result.gave_up, result.tree) == ("No database.", sample.first_tree)
