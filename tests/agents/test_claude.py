import shutil
import time

import pytest

from agentsam import AgentsamError
from tests.agents.real_agents import URL, MockedAgent
from tests.agents.replies import error, messages
from tests.agents.sample import BUGGY, FIXED, answering, call, revise

SED = "sed -i 's/a - b/a + b/' calc.py"
FIX = messages(call=call("Bash", command=SED))


@pytest.fixture
def claude(sample, tmp_path, home, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", URL)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "a-made-up-token")
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    agent = MockedAgent("claude", tmp_path)
    sample.configure(agent.settings)
    return agent


def test_its_work_activity_usage_and_cost_are_recorded(sample, claude):
    sample.write({"CLAUDE.md": "Use tabs.", "AGENTS.md": "Use British spelling."})
    claude.will_get(FIX, messages("Fixed."))
    result = sample.run(name="claude")
    assert (result.text, result.failure, sample.file(result)) == ("Fixed.", None, FIXED)
    (completed,) = sample.events("tool.completed")
    assert (completed.label, completed.data["ok"]) == (f"Bash {SED}", True)
    usage = sample.app.receipt(sample.id)["usage"]
    assert (usage["inputTokens"], usage["cachedInputTokens"]) == (2000, 1600)
    assert 0.001 < usage["costUsd"] < 0.01
    assert [claude.last_request().count(rule) for rule in ("Use tabs.", "Use British")] == [1, 1]


def test_a_revision_resumes_its_conversation_and_counts_nothing_twice(sample, claude):
    claude.will_get(messages(call=call("Bash", command="echo x >> log")), messages("Logged."))
    assert sample.file(sample.run(name="claude", workflow=revise), "log") == "x\nx\n"
    assert "Fix add." in claude.last_request() and "Revise." in claude.last_request()
    assert sample.app.receipt(sample.id)["usage"]["inputTokens"] == 4000


@pytest.mark.parametrize("is_remembered", [True, False])
def test_at_a_usage_limit_it_keeps_its_files_and_sleeps_until_the_reset(
    sample, claude, clock, home, is_remembered
):
    limit = {
        "status": "rejected",
        "reset": str(int(time.time()) + 7200),
        "representative-claim": "five_hour",
    }
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    claude.will_get(FIX, error(429, headers=headers, type="rate_limit_error"))
    sample.start(name="claude")
    suspension = sample.work().suspension()
    assert suspension["reason"] == "rate_limit"
    assert 7000_000 < suspension["wakeAt"] - clock.now_ms() <= 7200_000
    if not is_remembered:
        shutil.rmtree(home / ".claude/projects")
    claude.will_get(messages("Back."))
    sample.work(7200)
    result = sample.result()
    assert (result.text, result.failure, sample.file(result)) == ("Back.", None, FIXED)
    assert (SED in claude.last_request()) == is_remembered


def test_it_can_give_up(sample, claude):
    write = call("Bash", command='echo No database. > "$AGENTSAM_BLOCKED_FILE"')
    claude.will_get(messages(call=write), messages("I stopped."))
    assert sample.run(name="claude").gave_up == "No database."


def test_without_a_login_it_stops_at_once_in_its_own_words(sample, claude, monkeypatch):
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    claude.will_get(error(401))
    with pytest.raises(AgentsamError, match="claude failed: Not logged in"):
        sample.run(name="claude")


@pytest.mark.slow
def test_hooks_can_refuse_its_calls_or_put_them_to_a_person(sample, claude):
    claude.will_get(FIX, messages("Over."))
    sample.configure(claude.settings + answering("pre_tool_use", permission_decision="deny"))
    assert sample.file(sample.run(name="claude")) == BUGGY
    sample.configure(claude.settings + answering("pre_tool_use", permission_decision="ask"))
    sample.start(name="claude")
    (wait,) = sample.work().waits
    assert wait.request["action"] == {"tool": "execute", "arguments": {"command": SED}}
    sample.app.approve(sample.id)
    assert sample.file(sample.result()) == FIXED


def test_an_error_that_we_do_not_know_stops_the_run_in_its_own_words(sample, claude):
    claude.will_get(error(400, "This region is not served.", type="invalid_request_error"))
    with pytest.raises(AgentsamError, match="This region is not served") as caught:
        sample.run(name="claude")
    assert caught.value.code == "agent_failed"
