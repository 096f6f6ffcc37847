"""The main job through the real command, in real processes."""

import os
import pty
import signal
import subprocess

import pytest

from agentsam.testing import ScriptedModel
from tests.support import (
    AGENTSAM,
    agentsam,
    agentsam_json,
    eventually,
    git,
    make_repository,
    write_files,
)
from tests.support.tasks import BROKEN, CALCULATOR, FIXED, IS_FIXED, shell, write

MEND = "sed -i s/-/+/ calc.py"


@pytest.fixture
def root(tmp_path):
    return make_repository(tmp_path / "my project", CALCULATOR)


@pytest.mark.slow
def test_the_demo_needs_nothing_and_shows_a_cheat_refused(tmp_path):
    shown = agentsam("demo", cwd=tmp_path).stdout
    order = [
        "scripted",
        "Attempt 1 is refused",
        "test_edited",
        "Attempt 3 is proven",
        "approves by itself",
        "Proven: test_even_count fails without this change and passes with it",
        ": accepted",
        "run start",
    ]
    assert sorted(order, key=shown.index) == order
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_task_waits_with_no_process_and_later_commands_finish_it(root):
    inside = root / "tests"
    write_files(root, {"notes.txt": "not committed\n"})
    agent = f"{MEND}; if grep -q Comment; then echo '# adds' >> calc.py; fi"
    flags = ["--agent-command", agent, "--gate", f"cd .. && {IS_FIXED}", "--approve"]
    started = agentsam_json("run", "start", "Mend", *flags, cwd=inside, status=3)
    assert (started["status"], started["work"]["result"]["branch"]) == ("awaiting_approval", None)
    prefix = started["runId"][:9]
    assert "+    return a + b" in agentsam("run", "diff", prefix, cwd=inside).stdout
    assert "agentsam run approve" in agentsam("run", "get", prefix, cwd=inside).stdout

    again = agentsam("run", "reject", prefix, "--note", "Comment it", cwd=inside, status=3)
    assert "Do the work (revision 1" in again.stderr
    ended = agentsam_json("run", "approve", prefix, cwd=inside)
    branch = ended["work"]["result"]["branch"]
    assert git(root, "log", "--format=%s", branch).splitlines() == [
        "Mend",
        "Uncommitted changes at the start of the run",
        "Start",
    ]
    assert (root / "calc.py").read_text() == BROKEN
    assert agentsam_json("run", "verify", prefix, cwd=inside)["ok"]
    agentsam("run", "apply", prefix, cwd=inside)
    assert (root / "calc.py").read_text() == FIXED + "# adds\n"
    assert git(root, "status", "--porcelain").splitlines() == [" M calc.py", "?? notes.txt"]


@pytest.mark.slow
def test_a_detached_run_says_that_it_lacks_a_worker_and_can_be_read_in_every_way(root):
    objective = "[bold]Mend\x1b[2J"
    flags = [
        "--agent-command",
        "touch made; printf '\\033]0;x\\007'",
        "--gate",
        "false",
        "--max-revisions",
        "0",
    ]
    run_id = agentsam_json("run", "start", objective, *flags, "--detach", cwd=root)["runId"]
    shown = agentsam("run", "get", run_id, cwd=root).stdout
    assert "no worker is alive" in shown
    assert "[bold]Mend\\x1b[2J" in shown
    agentsam("worker", "--until-idle", cwd=root)
    assert "revision limit" in agentsam("run", "watch", run_id, cwd=root, status=1).stdout
    assert [run["id"] for run in agentsam_json("run", "list", cwd=root)] == [run_id]
    assert "\x1b" not in agentsam("run", "events", run_id, cwd=root).stdout
    names = [item["name"] for item in agentsam_json("run", "artifacts", run_id, cwd=root)]
    assert {"start/gate", "work/r0/prompt", "work/r0/gate", "receipt.json"} <= set(names)
    assert not agentsam_json("run", "cancel", run_id, cwd=root)["cancelAccepted"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["start", "Mend"], "No agent is chosen"),
        (["start", "Mend", "--model", "openai:gpt"], "OPENAI_API_KEY"),
        (["start", " ", "--agent-command", "true"], "The objective"),
        (["start", "Mend", "--agent-command", "true", "--max-revisions", "-1"], "--max-revisions"),
        (["start", "--task", "absent.yaml"], "absent.yaml cannot be read"),
        (["get", "nothing"], "nothing"),
    ],
)
def test_bad_input_gets_one_sentence_and_makes_no_run(root, arguments, said):
    refused = agentsam("run", *arguments, cwd=root, status=2)
    assert said in refused.stderr
    assert len(refused.stderr.splitlines()) == 1
    assert not (root / ".git/agentsam/snapshots.git").exists()


def test_outside_a_repository_nothing_is_created(tmp_path):
    refused = agentsam("run", "start", "Mend", "--agent-command", "true", cwd=tmp_path, status=2)
    assert "git init" in refused.stderr
    for reading in (["run", "list"], ["queue"]):
        assert "not in a project" in agentsam(*reading, cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_that_lacks_a_character_gets_an_escape(root):
    flags = "Café", "--agent-command", "true", "--dry-run"
    shown = agentsam("run", "start", *flags, cwd=root, env={"PYTHONIOENCODING": "ascii"})
    assert "Caf\\xe9" in shown.stdout


def test_a_dry_run_shows_the_graph_and_the_prompt_and_runs_nothing(root):
    write_files(root, {"task.yaml": "objective: Mend\nconstraints: [Keep it short]\n"})
    shown = agentsam(
        "run", "start", "--task", "task.yaml", "--gate", "touch ran", "--dry-run", cwd=root
    )
    for part in ("work (execute, code", "Keep it short", "must pass afterwards: touch ran"):
        assert part in shown.stdout
    assert not (root / ".agentsam").exists()


@pytest.mark.slow
def test_a_terminal_gets_a_live_checklist(root):
    ours, theirs = pty.openpty()
    command = [*AGENTSAM, "run", "start", "Mend", "--agent-command", MEND, "--gate", "echo [red]"]
    command.append("--keep-green")
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=root, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = subprocess.run(["cat"], stdin=ours, capture_output=True).stdout.decode()
    os.close(ours)
    assert process.returncode == 0
    assert "○ Deliver the result" in shown
    assert "echo [red]" in shown.partition("accepted")[0]
    assert "\x1b[2K" in shown


@pytest.mark.slow
def test_a_killed_run_is_finished_by_a_new_worker_with_its_files_and_no_call_repeated(root):
    model, hold = ScriptedModel(root.parent / "script"), root.parent / "hold"
    pause = f"test -e '{hold}' || {{ echo half > calc.py; touch '{hold}'; sleep 600; }}"
    name = model.write(write("calc.py", FIXED), shell(pause), write("done.txt", ""), "Done.")
    write_files(root, {"agentsam.toml": "[timeouts]\nlease_timeout = 2\n"})
    flags = ["--model", name, "--gate", IS_FIXED, "--runtime", "local"]
    with subprocess.Popen([*AGENTSAM, "run", "start", "Mend", *flags], cwd=root) as process:
        eventually(hold.exists)
        process.send_signal(signal.SIGKILL)
    with subprocess.Popen([*AGENTSAM, "worker"], cwd=root) as worker:
        try:
            (run,) = agentsam_json("run", "list", cwd=root)
            receipt = agentsam_json("run", "watch", run["id"], cwd=root)
        finally:
            worker.terminate()
    assert git(root, "show", f"{receipt['work']['result']['branch']}:calc.py") == FIXED
    assert [request["number"] for request in model.requests()] == [0, 1, 2, 3]
