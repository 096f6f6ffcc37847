"""A task from start to branch, with the agent and the gates on each runtime."""

import contextlib

import pytest

from agentsam.contracts.requests import TaskRequest
from agentsam.control.local import LocalControl
from agentsam.control.wiring import open_app
from agentsam.testing import ScriptedModel
from tests.runtimes.sample import only
from tests.support import git, write_files

pytestmark = pytest.mark.slow


@only("container", "box")
def test_the_built_in_agent_works_elsewhere_and_no_key_is_recorded(
    root, runtime, tmp_path, monkeypatch
):
    monkeypatch.setenv("DEPLOY", "a-value-that-must-not-be-stored")
    settings = root / "agentsam.toml"
    before = settings.read_text() if settings.exists() else ""
    write_files(root, {settings: f'{before}[task]\nsecrets = ["DEPLOY"]\n'})
    model = ScriptedModel(tmp_path / "script")
    name = model.write(
        model.call("write_file", path="draft", content="fixed\n"),
        model.call("run_command", command='mv draft a.txt; echo "with $DEPLOY"'),
        model.call("read_file", path="a.txt"),
    )
    gate = 'echo "$DEPLOY"; grep -q fixed a.txt'
    with contextlib.closing(open_app(project=root)) as app:
        control = LocalControl(app)
        request = TaskRequest(objective="Fix a.txt", gates=[gate], model=name, runtime=runtime)
        run_id = control.start(request)
        app.work(until_idle=True)
        work = control.receipt(run_id)["work"]
    assert work["stopReason"] == "accepted"
    named = "no isolation" if runtime == "box" else "podman container of localhost/busybox"
    assert named in work["isolation"]["gates"]
    assert git(root, "show", f"{work['result']['branch']}:a.txt") == "fixed\n"
    assert "with [redacted]" in str(model.requests()[-1]["turns"])
    stored = b"".join(f.read_bytes() for f in (root / ".git/agentsam").rglob("*") if f.is_file())
    assert b"Fix a.txt" in stored
    assert b"must-not-be-stored" not in stored


@only("local")
def test_a_models_key_is_withheld_whatever_it_is_called(root, runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_LLM", "plain")
    monkeypatch.setenv("MY_COLOUR", "green")
    name = ScriptedModel(tmp_path / "script").write(
        ScriptedModel.call("run_command", command='echo "$MY_LLM$MY_COLOUR" >a.txt')
    )
    write_files(root, {"agentsam.toml": f'[agent]\nmodel = "{name}"\napi_key_env = "MY_LLM"\n'})
    with contextlib.closing(open_app(project=root)) as app:
        request = TaskRequest(objective="Write", gates=["grep green a.txt"], runtime=runtime)
        run_id = LocalControl(app).start(request)
        app.work(until_idle=True)
    assert git(root, "show", f"agentsam/{run_id}:a.txt") == "green\n"


def test_an_agent_command_can_give_up(root, runtime):
    command = 'echo "No database." > "$AGENTSAM_BLOCKED_FILE"; exit 1'
    with contextlib.closing(open_app(project=root)) as app:
        control = LocalControl(app)
        run_id = control.start(
            TaskRequest(objective="Fix", gates=["false"], agent_command=command, runtime=runtime)
        )
        app.work(until_idle=True)
        assert control.receipt(run_id)["work"]["stopReason"] == "blocked"
        assert "gave up: No database." in app.get(run_id).error.message
