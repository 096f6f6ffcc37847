"""Every run command, once on the local store and once through a server, with the same checks."""

import json
import os
import socket
import sys
import threading

import pytest

from agentsam import App
from agentsam.cli import run_common
from agentsam.cli.main import main
from agentsam.control.wiring import with_built_ins
from tests.server.flows import with_flows
from tests.support import agentsam, eventually, git, write_files
from tests.support.server import TOKEN, Served
from tests.support.tasks import BROKEN, FIXED


class Plane:
    def __init__(self, app, monkeypatch, capture):
        self.app, self._monkeypatch, self._capture = app, monkeypatch, capture

    def raw(self, *arguments, status=0):
        self._monkeypatch.setattr(sys, "argv", ["agentsam", "run", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = self._capture.readouterr()
        assert (ended.value.code or 0) == status, printed
        return printed

    def text(self, *arguments, status=0):
        return b"".join(self.raw(*arguments, status=status)).decode()

    def json(self, *arguments, status=0):
        return json.loads(self.raw(*arguments, "--json", status=status).out)

    def error(self, *arguments, status=2):
        return self.json(*arguments, status=status)["error"]

    def waiting(self, workflow, *arguments):
        run_id = self.app.start(workflow, *arguments)
        self.app.work(until_idle=True)
        return run_id


@pytest.fixture(params=["local", "http"])
def plane(request, root, tmp_path, monkeypatch, capfdbinary):
    app = with_flows(with_built_ins(App(f"sqlite:///{tmp_path}/runs.db", project=root)))
    monkeypatch.chdir(root)
    if request.param == "local":
        for opener in ("open_app", "open_existing_app"):
            monkeypatch.setattr(run_common, opener, lambda _: app)
        yield Plane(app, monkeypatch, capfdbinary)
    else:
        with Served(app) as server:
            monkeypatch.setenv("AGENTSAM_CONTROL_PLANE_URL", f"{server.url}//")
            monkeypatch.setenv("AGENTSAM_CONTROL_PLANE_TOKEN", f"{TOKEN}\n")
            yield Plane(app, monkeypatch, capfdbinary)
    app.close()
    assert not (root / ".git/agentsam/runs.db").exists()


@pytest.mark.slow
def test_a_task_is_rejected_revised_approved_verified_and_applied(plane, root):
    agent = "sed -i s/-/+/ calc.py; if grep -q Comment; then echo '# adds' >> calc.py; fi"
    started = plane.json("start", "Mend", "--agent-command", agent, "--approve", status=3)
    assert (started["status"], started["work"]["draft"]) == ("awaiting_approval", True)
    prefix = started["runId"][:14]
    assert "agentsam run approve" in plane.text("get", prefix)
    assert "not accepted" in plane.error("apply", prefix, status=1)["message"]
    stale = plane.json("get", prefix)["waits"][0]["id"]

    assert plane.json("reject", prefix, "--note", "Comment it", status=3)["work"]["revision"] == 1
    refusal = plane.error("approve", prefix, "--wait-id", stale, status=1)
    assert refusal["code"] == "approval_already_decided"
    assert "# adds" in plane.text("diff", prefix)
    assert "# adds" not in plane.text("diff", prefix, "--revision", 0)
    work = plane.json("approve", prefix)["work"]
    assert work["stopReason"] == "accepted"
    assert git(root, "show", f"{work['result']['branch']}:calc.py") == FIXED + "# adds\n"
    assert plane.json("receipt", prefix)["work"] == work
    assert "**Accepted**" in plane.text("receipt", prefix, "--markdown")
    assert plane.json("verify", prefix, "--rerun")["ok"]
    assert json.loads(plane.text("artifacts", prefix, "receipt.json")) == work

    assert (root / "calc.py").read_text() == BROKEN
    assert plane.json("apply", prefix)["changes"] == [{"path": "calc.py", "status": "modified"}]
    assert (root / "calc.py").read_text() == FIXED + "# adds\n"
    git(root, "branch", "-D", work["result"]["branch"])
    assert not plane.json("verify", prefix, status=1)["ok"]


@pytest.mark.slow
def test_odd_files_are_diffed_and_merged_byte_for_byte_or_not_at_all(plane, root):
    write_files(root, {"long.txt": "a\nb\nc\nd\ne\n", "gone.txt": "x\n"})
    agent = (
        r"printf 'caf\351\r\n' > 'é b.txt'; printf '\0\1' > tool; chmod +x tool; ln -s tool link;"
        " rm gone.txt; sed -i s/a/A/ long.txt"
    )
    gate = "grep -q A long.txt"
    run_id = plane.json("start", "Odd", "--agent-command", agent, "--gate", gate)["runId"]
    assert b"+caf\xe9\r\n" in plane.raw("diff", run_id).out

    write_files(root, {"long.txt": "mine\nb\nc\nd\ne\n"})
    refusal = plane.error("apply", run_id, status=1)
    assert "conflict with the run's in long.txt" in refusal["message"]
    assert (root / "gone.txt").exists()
    write_files(root, {"long.txt": "a\nb\nc\nd\nmine\n"})
    plane.text("apply", run_id)
    assert (root / "long.txt").read_text() == "A\nb\nc\nd\nmine\n"
    assert (root / "é b.txt").read_bytes() == b"caf\xe9\r\n"
    assert os.access(root / "link", os.X_OK) and os.readlink(root / "link") == "tool"
    assert not (root / "gone.txt").exists()


def test_a_task_file_is_previewed_protected_and_faulted_by_line(plane, root):
    text = "objective: Mend\nacceptance:\n  criteria:\n    - id: unit\n      evaluator:\n"
    text += "        type: command\n        commandRef: unit\n"
    write_files(root, {"task.yaml": text})
    assert plane.error("start", "--task", "task.yaml")["message"].startswith("task.yaml:7: accept")

    write_files(root, {"task.yaml": text + "commands: {unit: {run: 'true'}}\n"})
    assert plane.json("start", "--task", "task.yaml", "--dry-run")["task"]["objective"] == "Mend"
    assert plane.json("list") == []
    flags = "--agent-command", "echo '#' >> task.yaml", "--max-revisions", 0
    run_id = plane.json("start", "--task", "task.yaml", *flags, status=3)["runId"]
    assert "changed what they check" in plane.text("get", run_id)
    assert plane.json("reject", run_id, "--note", "No", "--final", status=1)["status"] == "failed"


def test_a_refused_task_exits_with_one_and_a_retry_revises_it_again(plane):
    refused = plane.json("start", "Mend", "--gate", "false", "--max-revisions", 0, status=1)
    assert refused["work"]["stopReason"] == "revision_limit"
    assert plane.json("retry", refused["runId"], status=1)["work"]["revision"] == 1


def test_a_question_is_answered_with_text_or_json(plane):
    for flags, value in ((), "null"), (("--parse",), None):
        run_id = plane.waiting("ask")
        assert "Which colour?" in plane.text("get", run_id)
        assert plane.json("answer", run_id, "null", *flags)["status"] == "completed"
        assert plane.app.result(run_id) == value


def test_an_event_is_sent_once_and_a_watcher_sees_the_run_end(plane):
    run_id = plane.waiting("talk", 1500)
    assert [e["seq"] for e in plane.json("events", run_id)] == list(
        range(plane.json("receipt", run_id)["eventCount"])
    )
    assert [e["seq"] for e in plane.json("events", run_id, "--after", 4, "--limit", 2)] == [5, 6]
    assert plane.json("signal", run_id, "other", "--dedupe-key", "k")["signalAccepted"]
    assert not plane.json("signal", run_id, "other", "--dedupe-key", "k")["signalAccepted"]

    def finish():
        plane.app.signal(run_id, "go")
        plane.app.work(until_idle=True)

    (later := threading.Timer(0.3, finish)).start()
    assert plane.json("watch", run_id)["status"] == "completed"
    later.join()


def test_a_command_stays_through_a_short_sleep_and_leaves_a_long_one(plane):
    def retried(seconds, status):
        plane.app.cancel(run_id := plane.app.start("nap", seconds, delay=3600))
        return plane.json("retry", run_id, status=status)["status"]

    assert (retried(0.3, 0), retried(3600, 3)) == ("completed", "sleeping")


def test_a_detached_run_is_listed_drawn_and_cancelled(plane):
    parent = plane.waiting("family", 2)
    assert [c["name"] for c in plane.json("tree", parent)["children"]] == ["child 0", "child 1"]
    flags = "--agent-command", "sleep 600", "--detach"
    run_id = plane.json("start", "[bold]Mend\x1b[2J", *flags)["runId"]
    assert [run["id"] for run in plane.json("list")] == [run_id, parent]
    assert [run["id"] for run in plane.json("list", "--before", run_id)] == [parent]
    assert "[bold]Mend\\x1b[2J" in plane.text("list")
    assert plane.json("cancel", run_id)["cancelAccepted"]
    assert not plane.json("cancel", run_id)["cancelAccepted"]
    assert [run["id"] for run in plane.json("list", "--status", "cancelled")] == [run_id]
    eventually(
        lambda: (
            all(run.terminal for run in plane.app.tree(run_id)) or plane.app.work(until_idle=True)
        )
    )


def test_an_artifact_with_an_odd_name_is_listed_and_printed(plane):
    for name in ("a/../b c%2F?#é", ".."):
        run_id = plane.waiting("keep", name, "<b>x</b>", "text/html")
        assert [artifact["name"] for artifact in plane.json("artifacts", run_id)] == [name]
        assert plane.text("artifacts", run_id, name) == "<b>x</b>"
    assert plane.error("artifacts", run_id, "other")["code"] == "artifact_not_found"


def test_mistakes_get_the_same_errors(plane):
    for run_id in ("twin-1", "twin-2"):
        plane.app.start("listen", run_id=run_id)
    assert plane.error("get", "a/b") == {
        "code": "run_not_found",
        "message": "There is no run 'a/b'.",
    }
    assert plane.error("events", "nothing")["code"] == "run_not_found"
    assert plane.error("cancel", "twin")["code"] == "run_ambiguous"
    assert plane.error("approve", "twin-1")["code"] == "wait_not_found"
    assert "only a task" in plane.error("diff", "twin-1")["message"]
    assert "Did you mean 'failed'?" in plane.error("list", "--status", "faild")["message"]
    assert "Say what to do" in plane.error("start")["message"]


def test_the_ledger_is_read_on_the_server_that_the_variable_names(server, tmp_path):
    run_id = server.post("/v1/runs", 202, objective="Mend")["run_id"]
    server.post(f"/v1/runs/{run_id}/feedback", 201, verdict="pass", note="Seen on the server")
    env = {"AGENTSAM_CONTROL_PLANE_URL": server.url, "AGENTSAM_CONTROL_PLANE_TOKEN": TOKEN}
    listed = agentsam("feedback", "list", cwd=tmp_path, env=env)
    assert "Seen on the server" in listed.stdout
    assert listed.stderr == ""


def test_a_lost_server_is_not_bad_input(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # bound, and not listening
        url = f"http://127.0.0.1:{ours.getsockname()[1]}"
        env = {"AGENTSAM_CONTROL_PLANE_TOKEN": TOKEN}
        said = agentsam("run", "list", "--url", url, cwd=tmp_path, env=env, status=1).stderr
    assert "cannot be reached" in said


@pytest.mark.slow
def test_a_result_is_retried_rebased_checked_on_applying_and_cleaned(plane, root):
    agent = "if grep -q 'a plus'; then sed -i s/-/+/ calc.py; else echo >> calc.py; fi"
    gate = "grep -q + calc.py && ! test -e veto"
    flags = "--agent-command", agent, "--gate", gate, "--max-revisions", 0
    assert "--note 'What to do'" in plane.text("start", "Mend the sum", *flags, status=1)
    assert len(plane.json("list", "SUM", "--needs-person")) == 1
    retried = plane.json("retry", "last", "--note", "Use a plus")
    assert retried["work"]["decisions"][0]["note"] == "Use a plus"
    assert plane.json("list", "--needs-person") == []
    git(root, "commit", "-q", "--allow-empty", "-m", "Meanwhile")
    rebased = plane.json("rebase", "last")
    assert rebased["work"]["base"]["commit"] == git(root, "rev-parse", "HEAD").strip()
    assert "no remote named origin" in plane.error("pr", "last")["message"]
    write_files(root, {"veto": ""})
    assert "a gate fails" in plane.error("apply", "last", status=1)["message"]
    plane.json("apply", "last", "--unchecked")
    git(root, "commit", "-q", "-am", "Take it")
    cleaned = plane.json("clean", "--yes")["runs"]
    assert [run["runId"] for run in cleaned] == [rebased["runId"], retried["runId"]]
    assert "agentsam" not in git(root, "branch")
