"""What an outside agent needs from its provider, and what it says when it does not get it."""

import json
from datetime import UTC, datetime

import pytest

from agentsam import AgentsamError
from agentsam.agents.external.access import hosts_of, logins_of
from agentsam.agents.external.resets import seconds_until_reset
from agentsam.agents.spec import AgentSpec, secret_names
from agentsam.contracts.prompt import Prompt
from tests.support import write_files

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


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("Your workspace is out of credits. Add credits to continue.", "quota_exhausted"),
        ("You hit your spend cap set in your workspace.", "quota_exhausted"),
        ("Selected model is at capacity. Please try a different model.", "provider_unavailable"),
        ("API Error: Repeated 529 Overloaded errors", "provider_unavailable"),
        ("API Error: Server is temporarily limiting requests", "rate_limited"),
        ("Please log out and sign in again.", "provider_credential_invalid"),
        ("This organization has been disabled.", "provider_credential_invalid"),
        ("There is an issue with the selected model (x).", "provider_model_not_found"),
    ],
)
def test_the_wordings_of_codex_and_claude_code_are_known(sample, words, code):
    sample.configure("[agent]\nmax_attempts = 1")
    with pytest.raises(AgentsamError) as caught:
        sample.run(command=f"echo '{words}'; exit 1")
    assert caught.value.code == code
    assert ("`secrets`" in caught.value.message) == (code == "provider_credential_invalid")


def test_a_cloud_that_is_chosen_in_claude_codes_settings_counts_as_in_the_shell(home, monkeypatch):
    claude = AgentSpec(name="claude")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "0")
    assert not secret_names(claude) and not logins_of(claude.outside_programs)
    chosen = {"CLAUDE_CODE_USE_BEDROCK": 1, "ANTHROPIC_BEDROCK_BASE_URL": "https://llm.example/v1"}
    write_files(home, {".claude/settings.json": json.dumps({"env": chosen})})
    assert secret_names(claude) == ["AWS_SECRET_ACCESS_KEY"]
    assert logins_of(claude.outside_programs) == ["~/.aws"]
    assert "llm.example" in hosts_of(claude.outside_programs)
    assert not logins_of(AgentSpec(name="codex").outside_programs)


def test_codex_may_reach_the_gateway_that_its_settings_name(home):
    settings = "model_provider = 'a'\n[model_providers.a]\nbase_url = 'https://llm.example:8443/v1'"
    write_files(home, {".codex/config.toml": settings})
    assert "llm.example:8443" in hosts_of(AgentSpec(name="codex").outside_programs)
