import json

import pytest

from tests.agents.real_agents import URL, MockedAgent
from tests.agents.replies import gemini as says
from tests.agents.sample import FIXED, call

pytestmark = pytest.mark.slow
SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "model": {"name": "gemini-2.5-flash"},
}
FIX = says(call=call("run_shell_command", command="sed -i 's/a - b/a + b/' calc.py"))


@pytest.fixture
def gemini(sample, tmp_path, home, monkeypatch):
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(SETTINGS))
    monkeypatch.setenv("GEMINI_API_KEY", "a-made-up-key")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", URL)
    agent = MockedAgent("gemini", tmp_path)
    sample.configure(agent.settings)
    return agent


def test_it_works_sleeps_until_its_quota_resets_and_can_give_up(sample, gemini, clock):
    sample.write({"GEMINI.md": "Use tabs."})
    message = "You have exhausted your capacity on this model. Your quota will reset after 2h3m4s."
    rpc = "type.googleapis.com/google.rpc."
    details = [
        {
            "@type": f"{rpc}ErrorInfo",
            "reason": "QUOTA_EXHAUSTED",
            "domain": "cloudcode-pa.googleapis.com",
        },
        {"@type": f"{rpc}RetryInfo", "retryDelay": "7384s"},
    ]
    limit = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details}
    gemini.will_get(FIX, (429, {"error": limit}))
    sample.start(name="gemini")
    assert sample.work().suspension()["wakeAt"] == clock.now_ms() + 7384_000
    write = call("run_shell_command", command='echo No database. > "$AGENTSAM_BLOCKED_FILE"')
    gemini.will_get(says(call=write), says("I stopped."))
    sample.work(7384)
    result = sample.result()
    assert (result.text, result.gave_up, sample.file(result)) == (
        "I stopped.",
        "No database.",
        FIXED,
    )
    assert gemini.last_request().count("Use tabs.") == 1
    assert sample.app.receipt(sample.id)["usage"]["inputTokens"] >= 2000
