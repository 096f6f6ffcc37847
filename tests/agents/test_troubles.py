"""What an outside agent needs from its provider, and what it says when it does not get it."""

from datetime import UTC, datetime

import pytest

from agentsam import AgentsamError
from agentsam.agents.external.resets import seconds_until_reset
from agentsam.agents.spec import AgentSpec, secret_names
from agentsam.contracts.prompt import Prompt

NOW = datetime(2026, 12, 29, 19, 45, tzinfo=UTC)
HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("You've hit your 5-hour limit · resets 9:45pm (UTC)", 2 * HOUR + 60),
        ("You've hit your limit · resets 12am (Europe/Paris)", 3.25 * HOUR + 60),
        ("You've hit your weekly limit · resets Jan 2, 7:45pm (UTC)", 4 * DAY + 60),
        ("You've hit your limit · resets 7:44pm (UTC)", 60),
        (f"Claude AI usage limit reached|{NOW.timestamp() + 99:.0f}", 99),
        ("Your quota will reset after 2h3m4s.", 7384),
        ("Please retry in 41.5s.", 41.5),
        ("Please try again in 250ms.", 0.25),
        ("or try again in 2 days 3 hours 1 minute.", 2 * DAY + 3 * HOUR + 60),
        ("resets 9pm (Nowhere/Land)", None),
        ("Try again later.", None),
    ],
)
def test_the_time_of_a_reset_is_read(words, seconds):
    assert seconds_until_reset(words, NOW) == seconds


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("echo 'API key expired. Please renew it.'", "provider_credential_invalid"),
        ("echo 'litellm.AuthenticationError: renew it' >&2; exit 1", "provider_credential_invalid"),
        ("echo 'Credit balance is too low; renew it'; exit 1", "quota_exhausted"),
    ],
)
def test_a_command_that_cannot_reach_its_model_stops_at_once_in_its_own_words(
    sample, command, code
):
    with pytest.raises(AgentsamError, match="renew it") as caught:
        sample.run(command=command)
    assert caught.value.code == code and sample.app.get(sample.id).usage.model_calls == 1


def test_such_words_are_no_trouble_beside_a_change_in_a_review_or_in_the_task(sample):
    say = "echo 'It now says that the API key expired.'"
    assert sample.run(command=f"touch new; {say}").failure is None
    assert sample.run(command=f"echo Review; {say}", read_only=True).failure is None
    assert sample.run(command=say, prompt=Prompt(objective="Say: API key expired")).failure is None


def test_a_limit_that_never_ends_stops_the_waiting_and_keeps_the_files(sample):
    sample.configure("[agent]\nmax_attempts = 3")
    result = sample.run(command="echo x >> log; echo Usage limit reached; exit 1", settle=90 * 60)
    assert sample.file(result, "log") == "x\n" * 3 and "Usage limit reached" in result.failure


def test_each_agent_gets_its_own_login_and_no_others(home, monkeypatch):
    own = {
        "claude": {"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_KEY"},
        "codex": {"CODEX_API_KEY", "OPENAI_API_KEY"},
        "gemini": {"GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"},
    }
    for name in set.union(*own.values(), {"AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN"}):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:made-up@proxy.example")

    def given(**choice):
        return set(secret_names(AgentSpec(**choice)))

    for name, names in own.items():
        assert given(name=name) == given(command=f"cd x && {name} -p") == {*names, "HTTPS_PROXY"}
    assert given(command="echo claude") == {"HTTPS_PROXY"} and not given(model="openai:x")
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert "AWS_SECRET_ACCESS_KEY" in given(name="claude") - given(name="codex")
