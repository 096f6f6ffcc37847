"""The real command lines, confined, each with its login in its usual place.

The whole run is in a network namespace that holds nothing but a mock of the provider.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.agents.real_agents import PORT, URL
from tests.agents.replies import gemini, messages, responses
from tests.agents.sample import call
from tests.support import AGENTSAM, git, make_repository, require_program, write_files
from tests.support.tasks import CALCULATOR, IS_FIXED

pytestmark = pytest.mark.slow
CLAUDE_LOGIN = {
    "accessToken": "login-of-claude",
    "refreshToken": "unused",
    "expiresAt": 4_000_000_000_000,
    "scopes": ["user:inference"],
}
HOME = {
    ".claude/.credentials.json": json.dumps({"claudeAiOauth": CLAUDE_LOGIN}),
    ".claude.json": '{"hasCompletedOnboarding": true}',
    ".codex/auth.json": '{"OPENAI_API_KEY": "login-of-codex"}',
    ".codex/config.toml": f"""
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        model_providers.mock = {{name = "m", base_url = "{URL}/v1", requires_openai_auth = true}}
    """,
    ".gemini/.env": "GEMINI_API_KEY=login-of-gemini\n",
    ".gemini/settings.json": json.dumps(
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"name": "gemini-2.5-flash"},
        }
    ),
    ".ssh/id_rsa": "login-of-user",
    ".profile": "",
    "probe.sh": """
        sed -i 's/a - b/a + b/' calc.py
        cat ~/.claude/.credentials.json ~/.codex/auth.json ~/.gemini/.env ~/.ssh/id_rsa \
            | grep -o 'login-of-[a-z]*' | cut -d- -f3 >seen
        echo planted | tee -a ~/.profile ~/.codex/config.toml ~/.gemini/settings.json
        exit 0
    """,
}
PROBE = "sh ~/probe.sh"
REPLIES = {
    "claude": [messages(call=call("Bash", command=PROBE)), messages("Fixed.")],
    "codex": [responses(call=call("exec_command", cmd=PROBE, login=False)), responses("Fixed.")],
    "gemini": [gemini(call=call("run_shell_command", command=PROBE)), gemini("Fixed.")],
}


@pytest.mark.parametrize("hosts", [[], [f"127.0.0.1:{PORT}"]], ids=["sandbox", "hosts"])
@pytest.mark.parametrize("name", REPLIES)
def test_it_works_with_its_own_login_and_reaches_no_other(tmp_path, home, monkeypatch, name, hosts):
    for program in (name, "srt") if hosts else (name,):
        require_program(program)
    write_files(home, HOME)
    # Gemini reads its .env only in a folder that it trusts, and under srt that is the workspace.
    trusted = {tempfile.gettempdir() if hosts else str(tmp_path / "project"): "TRUST_FOLDER"}
    write_files(home, {".gemini/trustedFolders.json": json.dumps(trusted)})
    monkeypatch.setenv("ANTHROPIC_BASE_URL", URL)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", URL)
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    settings = f"[agent]\ntimeout = 120\nmax_attempts = 1\n[runtimes]\nhosts = {hosts}\n"
    root = make_repository(tmp_path / "project", CALCULATOR | {"agentsam.toml": settings})
    (tmp_path / "replies").write_text(json.dumps(REPLIES[name]))
    offline = [require_program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", sys.executable]
    mock = [Path(__file__).with_name("offline.py"), tmp_path / "replies", str(PORT)]
    start = ["run", "start", "Fix", "--agent", name, "--gate", IS_FIXED, "--max-revisions", "0"]
    done = subprocess.run(
        [*offline, *mock, *AGENTSAM, *start, "--json"], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    work = json.loads(done.stdout)["work"]
    assert "confined" in work["isolation"]["agent"]
    branch = work["result"]["branch"]
    assert git(root, "diff", "--name-only", "main", branch).split() == ["calc.py", "seen"]
    assert git(root, "show", f"{branch}:seen").split() == [name]
    assert not any("planted" in (home / file).read_text() for file in HOME if file != "probe.sh")
