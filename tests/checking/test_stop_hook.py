import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agentsam.cli.check_hooks import answer_agent
from agentsam.contracts.checking import CheckRequest
from agentsam.control.checking.conversations import MOST_VETOES
from tests.agents import replies
from tests.agents.conftest import home as home
from tests.agents.real_agents import PORT, URL
from tests.agents.sample import call
from tests.agents.test_codex import CONFIG as CODEX_CONFIG
from tests.agents.test_gemini import SETTINGS as GEMINI_SETTINGS
from tests.checking.sample import DOUBLE, HAS_DOUBLE, settings
from tests.support import agentsam, git, require_program, write_files


@pytest.fixture
def send(repository, monkeypatch, capsys):
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    repository.commit_to_base({"agentsam.toml": settings(HAS_DOUBLE)})

    def send(event, session="one"):
        told = {"hook_event_name": event, "session_id": session, "cwd": str(repository.root)}
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(told).encode())))
        answer_agent("claude", CheckRequest())
        return json.loads(capsys.readouterr().out)

    return send


def test_a_conversation_that_changed_nothing_stops_at_once(repository, send):
    repository.write({"calc.py": "The person's own, and broken"})
    assert send("UserPromptSubmit") == send("Stop") == {}
    repository.write({"calc.py": "Still theirs"})
    assert send("UserPromptSubmit") == send("Stop") == {}
    assert not repository.app.runs()


@pytest.mark.slow
def test_it_vetoes_a_bounded_number_of_times_and_then_tells_the_person(repository, send):
    send("UserPromptSubmit")
    repository.commit({"calc.py": "Committing hides nothing"})
    answers = [send("Stop") for _ in range(MOST_VETOES + 1)]
    assert [answer.get("decision") for answer in answers] == [*["block"] * MOST_VETOES, None]
    assert HAS_DOUBLE in answers[0]["reason"] and "Failed" in answers[-1]["systemMessage"]
    assert send("UserPromptSubmit") == send("Stop") == {}
    send("UserPromptSubmit")
    repository.write({"calc.py": DOUBLE})
    assert send("Stop")["systemMessage"].startswith("agentsam: Proven")


def test_an_agent_may_stand_by_an_unproven_change_and_prose_is_not_vetoed(repository, send):
    repository.write({"calc.py": DOUBLE})
    send("UserPromptSubmit")
    repository.write({"README.md": "Words."})
    assert "only documentation" in send("Stop")["systemMessage"]
    send("UserPromptSubmit")
    repository.write({"more.py": "x = 1\n"})
    assert send("Stop")["decision"] == "block"
    assert "Unproven" in send("Stop")["systemMessage"]


def test_what_the_person_edits_between_turns_is_not_the_agents(repository, send):
    send("UserPromptSubmit")
    repository.write({"calc.py": DOUBLE})
    send("Stop")
    repository.git("rm", "-q", "tests/test_calc.py")
    send("UserPromptSubmit")
    repository.write({"more.py": "x = 1\n"})
    assert send("Stop")["systemMessage"].startswith("agentsam: Proven")


@pytest.fixture
def colleague(repository, send, tmp_path):
    """Their commit, which no test proves, waits on the remote."""
    theirs = tmp_path / "theirs"
    repository.git("clone", "-qb", "main", ".", str(theirs))
    repository.git("remote", "add", "origin", str(theirs))
    write_files(theirs, {"theirs.py": "x = 1\n"})
    git(theirs, "add", "-A")
    git(theirs, "rm", "-q", "tests/test_calc.py")
    git(theirs, "-c", "user.name=B", "-c", "user.email=b@example.com", "commit", "-qm", "Theirs")
    repository.git("fetch", "-q", "origin")


@pytest.mark.parametrize("command", ["pull -q origin main", "checkout -q origin/main"])
def test_a_turn_that_only_pulls_or_switches_stops_at_once(repository, send, colleague, command):
    send("UserPromptSubmit")
    repository.git(*command.split())
    assert send("Stop") == {} and not repository.app.runs()


@pytest.mark.parametrize(
    "command", ["pull -q --rebase origin main:theirs", "merge -q --no-edit origin/main"]
)
@pytest.mark.slow
def test_only_the_agents_part_is_judged_after_a_pull(repository, send, colleague, command):
    send("UserPromptSubmit")
    repository.commit({"calc.py": DOUBLE})
    repository.git(*command.split())
    assert send("Stop")["systemMessage"].startswith("agentsam: Proven")


@pytest.mark.slow
def test_going_to_another_branch_and_back_hides_nothing(repository, send, colleague):
    send("UserPromptSubmit")
    repository.commit({"calc.py": "Broken"})
    for branch in ("origin/main", "main", "feature"):
        repository.git("checkout", "-q", branch)
    assert send("Stop")["decision"] == "block"


def test_our_own_failure_never_traps_the_agent(repository, send):
    assert "did not see this turn begin" in send("Stop", "late")["systemMessage"]
    repository.write({"agentsam.toml": "[task"})
    send("UserPromptSubmit")
    repository.write({"calc.py": DOUBLE})
    assert list(send("Stop")) == ["systemMessage"]
    agentsam("init", "--hook", "claude", cwd=repository.root)
    hooks = json.loads((repository.root / ".claude/settings.json").read_text())["hooks"]
    command = hooks["Stop"][0]["hooks"][0]["command"]
    for each in (command, command.replace("--hook", "--no-such-flag")):
        done = subprocess.run(each, shell=True, input=b"not JSON", capture_output=True)
        assert done.returncode in (0, 1) and b"block" not in done.stdout


def test_the_hook_is_merged_into_the_settings_once(repository):
    theirs = {"hooks": [{"type": "command", "command": "say é"}]}
    before = json.dumps({"model": "x", "hooks": {"Stop": [theirs]}}, indent=4)
    file = repository.root / ".claude/settings.json"
    repository.write({".claude/settings.json": "\ufeff" + before.replace("\n", "\r\n")})
    agentsam("init", "--hook", "claude", cwd=repository.root)
    once = file.read_bytes()
    merged = json.loads(once)
    assert (merged["model"], merged["hooks"]["Stop"][0]) == ("x", theirs)
    assert len(merged["hooks"]["Stop"]) == 2 and b'\r\n    "model"' in once
    assert "already" in agentsam("init", "--hook", "claude", cwd=repository.root).stdout
    assert file.read_bytes() == once
    causes = {"{ // a comment\n}": "it cannot hold comments", '{"hooks": []}': "left as it is"}
    for broken, cause in causes.items():
        file.write_text(broken)
        said = agentsam("init", "--hook", "claude", cwd=repository.root, status=2).stderr
        assert cause in said and file.read_text() == broken


def claude(home, root):
    variables = {"ANTHROPIC_BASE_URL": URL, "CLAUDE_CODE_OAUTH_TOKEN": "a-made-up-token"}
    variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    arguments = ["-p", "Add double.", "--allowedTools", "Bash"]
    return arguments, variables, replies.messages, lambda line: call("Bash", command=line)


def codex(home, root):
    trusted = f"[projects.{json.dumps(str(root))}]\ntrust_level = 'trusted'\n"
    write_files(home, {".codex/config.toml": CODEX_CONFIG + trusted})
    # The flag stands for the user's yes in /hooks, which has no other command line.
    arguments = ["exec", "--dangerously-bypass-hook-trust", "-s", "danger-full-access", "Add it."]
    return (
        arguments,
        {"GATEWAY_KEY": "a-made-up-key"},
        replies.responses,
        lambda line: call("exec_command", cmd=line, login=False),
    )


def gemini(home, root):
    trusted = json.dumps({str(root): "TRUST_FOLDER"})
    files = {"settings.json": json.dumps(GEMINI_SETTINGS), "trustedFolders.json": trusted}
    write_files(home / ".gemini", files)
    return (
        ["--yolo", "-p", "Add double."],
        {"GEMINI_API_KEY": "a-made-up-key", "GOOGLE_GEMINI_BASE_URL": URL},
        replies.gemini,
        lambda line: call("run_shell_command", command=line),
    )


@pytest.mark.slow
@pytest.mark.parametrize("agent", [claude, codex, gemini])
def test_the_real_agent_is_sent_back_until_its_change_is_proven(repository, tmp_path, home, agent):
    program, root = require_program(agent.__name__), repository.root
    repository.commit_to_base({"agentsam.toml": settings(HAS_DOUBLE)})
    agentsam("init", "--hook", agent.__name__, cwd=root)
    arguments, variables, says, shell = agent(home, root)
    script = [says(call=shell("echo '# triple' >> calc.py")), says("Done.")]
    script += [says(call=shell("sed -i s/triple/double/ calc.py")), says("Mended.")]
    (tmp_path / "replies").write_text(json.dumps(script))
    offline = [require_program("bwrap"), "--dev-bind", "/", "/", "--unshare-net", sys.executable]
    mock = [Path(replies.__file__).with_name("offline.py"), tmp_path / "replies", str(PORT)]
    done = subprocess.run(
        [*offline, *mock, program, *arguments],
        cwd=root,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert "Mended." in done.stdout, done.stdout + done.stderr
    requests = json.loads((tmp_path / "replies.requests").read_text())
    assert len(requests) == 4 and f"Failed: `{HAS_DOUBLE}`" in json.dumps(requests[2])
    assert [run.status for run in repository.app.runs()] == ["completed", "failed"]
