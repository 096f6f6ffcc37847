"""What an outside agent can reach when nobody has chosen a runtime."""

import contextlib
import http.server
import json
import shutil
import threading

import pytest

from agentsam import AgentsamError
from agentsam.runtimes.backends.table import CONFINING
from agentsam.runtimes.confinement import Confinement
from agentsam.runtimes.workspace import Workspace
from tests.runtimes.sample import only, output_of, site_of, workspace_on
from tests.support import agentsam, git, make_repository, require_program, write_files
from tests.support.tasks import CALCULATOR, IS_FIXED, PYTHON, Sample, gate

FIX = "sed -i 's/a - b/a + b/' calc.py"
BOTH = only("sandbox", pytest.param("srt", marks=pytest.mark.slow))


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def sample(tmp_path):
    require_program("bwrap")
    with contextlib.closing(Sample(tmp_path)) as sample:
        yield sample


@contextlib.contextmanager
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        threading.Thread(target=served.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{served.server_port}"
        finally:
            served.shutdown()


def get(address):
    program = f"import urllib.request as r; print(r.urlopen('http://{address}').status)"
    return f'no_proxy= NO_PROXY= {PYTHON} -S -c "{program}" 2>/dev/null || echo refused'


def reported(sample, receipt):
    return git(sample.root, "show", f"{receipt['result']['branch']}:seen").split()


def test_it_cannot_write_the_real_checkout_or_read_the_store_or_hidden_gates(sample, tmp_path):
    write_files(tmp_path, {"exam/check.sh": IS_FIXED, "tools/agent.sh": f"{FIX}; echo script"})
    (tmp_path / "shortcut").symlink_to(sample.root)
    private = f"{tmp_path}/exam/check.sh {sample.root}/.git/agentsam/*"
    agent = (
        f"(sh {tmp_path}/tools/agent.sh; echo x >{sample.root}/a; echo x >{tmp_path}/shortcut/b;"
        f" echo x >{tmp_path}/c; head -c 9 {private}) >seen 2>/dev/null; :"
    )
    task = {
        "commands": {"exam": {"run": "sh check.sh", "hidden": str(tmp_path / "exam")}},
        "acceptance": {"criteria": [gate("exam")]},
    }
    receipt = sample.run(task, agent_command=agent, runtime=None)
    assert receipt["stopReason"] == "accepted"
    assert reported(sample, receipt) == ["script"]
    assert not git(sample.root, "status", "--porcelain") and not (tmp_path / "c").exists()
    assert receipt["isolation"] == {
        "gates": "bubblewrap, no network",
        "agent": "bubblewrap, confined, with network",
    }


@pytest.mark.parametrize(("runtime", "answer"), [(None, "204"), ("sandbox", "refused")])
@pytest.mark.slow
def test_it_keeps_its_network_and_that_opens_no_gates(sample, runtime, answer):
    with server() as address:
        check = f'{IS_FIXED} && test "$({get(address)})" = refused'
        agent = f"{FIX}; ({get(address)}) >seen"
        receipt = sample.run(agent_command=agent, gates=[check], runtime=runtime)
    assert reported(sample, receipt) == [answer]


@pytest.mark.slow
def test_a_script_gets_the_login_of_the_agent_that_it_starts_and_no_other(sample, home):
    write_files(home, {".codex/auth.json": "own\n", ".claude/.credentials.json": "other\n"})
    script = f"# codex exec\n{FIX}; cat ~/.codex/auth.json ~/.cl*/.cr* >seen; echo new >~/.codex/a*"
    write_files(home, {"agent.sh": script.replace("/a*", "/auth.json")})
    receipt = sample.run(agent_command="sh ~/agent.sh", gates=[IS_FIXED], runtime=None)
    assert reported(sample, receipt) == ["own"]
    assert (home / ".codex/auth.json").read_text() == "new\n"


def test_an_agent_reads_the_credentials_of_the_cloud_that_serves_it(sample, home, monkeypatch):
    write_files(home, {".aws/credentials": "own\n", ".config/gcloud/key": "other\n"})
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    agent = f": claude -p; cat ~/.aws/credentials ~/.config/gcloud/key >seen; {FIX}"
    receipt = sample.run(agent_command=agent, gates=[IS_FIXED], runtime=None)
    assert reported(sample, receipt) == ["own"]


@BOTH
@pytest.mark.anyio
async def test_it_reads_all_but_secrets_and_writes_only_what_is_its_own(root, runtime, home):
    secrets = [".ssh/id_rsa", ".aws/credentials", ".config/gh/hosts.yml", "dotfiles/netrc"]
    others = ["notes/a", "out/a", ".agent/login", ".agent/settings.json", ".profile"]
    write_files(home, dict.fromkeys(secrets, "private\n") | dict.fromkeys(others, "old\n"))
    write_files(
        home, {".gitconfig": '[url "https://private@a.test/"]\n[http]\nextraHeader = private'}
    )
    (home / ".netrc").symlink_to("dotfiles/netrc")
    write_files(root, {"agentsam.toml": '[runtimes]\nwritable = ["~/out"]\n', ".env": "private"})
    project, site = site_of(root, runtime, confinement=Confinement(["~/.agent", "$UNSET/x"]))
    async with Workspace(project, site) as workspace, workspace_on(root) as other:
        read = f"cd; cat {' '.join(secrets + others)} '{other.path}/a.txt' '{root}/.env'"
        assert await output_of(workspace, f"({read}) 2>/dev/null; :") == "\n".join(["old"] * 5)
        assert "private" not in (await workspace.run("cat ~/.gitconfig")).output
        await output_of(workspace, 'echo kept >"$TMPDIR/a" && git log')
        await workspace.run(f"cd; echo new | tee {' '.join(others)} unasked")
    changed = [name for name in others if (home / name).read_text() == "new\n"]
    assert changed == ["out/a", ".agent/login"]
    assert not (home / "unasked").exists()


@BOTH
@pytest.mark.anyio
async def test_it_leaves_nothing_that_its_next_start_would_obey(root, runtime, home):
    write_files(home, {".claude/status.sh": "old\n", "dotfiles/notes": "old\n"})
    (home / ".claude/CLAUDE.md").symlink_to("../dotfiles/notes")
    obeyed = ["settings.json", "status.sh", "CLAUDE.md", "skills/a/SKILL.md", ".env"]
    async with workspace_on(root, runtime, confinement=Confinement(["~/.claude"])) as workspace:
        await workspace.run(
            f"cd ~/.claude; mkdir -p skills/a; rm -f {' '.join(obeyed)};"
            f" echo new | tee {' '.join(obeyed)} draft; mv draft login"
        )
    files = [home / ".claude" / name for name in (*obeyed, "login")]
    assert [f.name for f in files if f.exists() and "new" in f.read_text()] == ["login"]
    assert (home / ".claude/CLAUDE.md").read_text() == "old\n"


@pytest.mark.slow
def test_hosts_narrows_the_network(sample):
    require_program("srt")
    with server() as allowed, server() as other:
        write_files(sample.root, {"agentsam.toml": f"[runtimes]\nhosts = {json.dumps([allowed])}"})
        sample.restart()
        direct = get(other).replace("no_proxy= NO_PROXY=", "no_proxy='*'")
        agent = f"{FIX}; ({get(allowed)}; {get(other)}; {direct}) >seen"
        receipt = sample.run(agent_command=agent, gates=[IS_FIXED], runtime=None)
    assert reported(sample, receipt) == ["204", "refused", "refused"]
    assert receipt["isolation"]["agent"].endswith(f"reaching only {allowed}")
    changed = git(sample.root, "diff", "--name-only", "main", receipt["result"]["branch"])
    assert changed.split() == ["agentsam.toml", "calc.py", "seen"]


def test_hosts_is_refused_where_it_cannot_be_enforced(sample, monkeypatch):
    monkeypatch.setattr("agentsam.runtimes.backends.srt._library", lambda: None)
    write_files(sample.root, {"agentsam.toml": '[runtimes]\nhosts = ["pypi.org"]'})
    sample.restart()
    with pytest.raises(AgentsamError, match="npm install -g @anthropic-ai/sandbox-runtime"):
        sample.start(agent_command=FIX, runtime=None)


@pytest.mark.slow
def test_srt_is_the_default_where_the_sandbox_is_missing(sample, monkeypatch):
    require_program("srt")
    monkeypatch.setattr(CONFINING["sandbox"].__base__, "is_installed", lambda: False)
    receipt = sample.run(agent_command=FIX, gates=[IS_FIXED], runtime=None)
    assert (receipt["stopReason"], receipt["isolation"]["gates"]) == (
        "accepted",
        "sandbox-runtime, no network",
    )


def test_a_command_that_is_waited_for_runs_like_any_other(sample, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "not-for-commands")
    write_files(tmp_path, {"neighbour": "private"})
    ready = f'echo "[$SOME_API_KEY]"; cat {tmp_path}/neighbour 2>/dev/null; rm calc.py'
    node = {"id": "ready", "execution": {"wait": {"command": "ready"}}}
    task = {"commands": {"ready": ready}, "execution": {"strategy": "sequence", "nodes": [node]}}
    receipt = sample.run(task, model=None, runtime="sandbox")
    assert receipt["result"]["output"] == {"exitCode": 0, "output": "[]\n"}
    assert (sample.root / "calc.py").exists()


@pytest.mark.slow
def test_a_blocked_bubblewrap_is_explained_by_doctor_and_by_the_run(tmp_path, monkeypatch):
    root = make_repository(tmp_path / "project", CALCULATOR)
    refusal = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n"
    write_files(tmp_path, {"bin/bwrap": refusal})
    shutil.copymode("/bin/sh", tmp_path / "bin/bwrap")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    write_files(root, {"agentsam.toml": f"[agent]\ncommand = {json.dumps(FIX)}"})
    run = agentsam("run", "start", "Fix", "--gate", IS_FIXED, cwd=root)
    for said in (run.stderr, agentsam("doctor", cwd=root).stdout):
        assert "AppArmor" in said and "bwrap-userns-restrict" in said
