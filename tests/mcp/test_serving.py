"""`agentsam mcp`, through the official client."""

import contextlib
import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from agentsam.control.local import LocalControl
from agentsam.control.wiring import open_app
from agentsam.mcp.attendant import Attendant
from agentsam.mcp.server import build
from agentsam.testing import ScriptedModel
from tests.support import git, make_repository, require_program

pytestmark = pytest.mark.anyio

SETTINGS = """\
[task]
gates = ["grep -q 'return a + b' calc.py"]
runtime = "local"
[commands.tidy]
run = "! grep -q junk calc.py"
[agent]
"""
FIX = "command = \"sed -i.old 's/a - b/a + b/' calc.py && rm calc.py.old\"\n"


@pytest.fixture
def anyio_backend():
    return "asyncio"


def project(tmp_path, agent=FIX):
    files = {"calc.py": "def add(a, b):\n    return a - b\n", "agentsam.toml": SETTINGS + agent}
    return make_repository(tmp_path / "repo", files)


@contextlib.asynccontextmanager
async def connected(root, *, read_only=False, any_gate=False):
    with contextlib.closing(open_app(project=root)) as app:
        control = LocalControl(app)
        with contextlib.closing(Attendant(control)) as attendant:
            async with Client(build(control, None if read_only else attendant, any_gate)) as client:
                yield client, control


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return json.loads(result.content[0].text)


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@pytest.mark.slow
async def test_a_client_searches_and_has_a_task_done_by_the_real_command(tmp_path):
    root = project(tmp_path)
    arguments = ["-m", "agentsam", "mcp", "--project", str(root)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(server) as client:
        found = await call(client, "retrieve", question="add two numbers", paths=["calc.py"])
        assert found["evidence"][0]["path"] == "calc.py"
        started = await call(client, "start_run", objective="Fix add", gates=["tidy"])
        run = await call(client, "wait_for_run", run_id=started["id"], seconds=200)
        assert run["work"]["stopReason"] == "accepted"
        assert [c["id"] for c in run["work"]["criteria"]][:2] == ["gate", "gate-2"]
        assert "+    return a + b" in (await call(client, "get_diff", run_id=run["id"]))["patch"]
        assert (await call(client, "get_receipt", run_id=run["id"]))["status"] == "completed"
        page = await call(client, "get_events", run_id=run["id"], after=0, limit=2)
        assert [event["seq"] for event in page["events"]] == [1, 2]
        assert [listed["id"] for listed in (await call(client, "list_runs"))["runs"]] == [run["id"]]
    assert "a + b" in git(root, "show", f"{run['work']['result']['branch']}:calc.py")


async def test_only_a_person_approves_and_a_later_server_carries_the_run_on(tmp_path):
    root = project(tmp_path)
    async with connected(root) as (client, _):
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert not [name for name in names if "approve" in name or "reject" in name]
        await call(client, "start_run", objective="Fix add", approve=True, run_id="fix")
        run = await call(client, "wait_for_run", run_id="fix", seconds=200)
        [wait] = run["waits"]
        assert (wait["kind"], "person" in run["next"]) == ("approval", True)
        said = await refusal(
            client, "answer_question", run_id="fix", answer="y", wait_id=wait["id"]
        )
        assert "wait_not_found" in said
        for key in (wait["id"], wait["name"]):
            await client.call_tool("send_event", {"run_id": "fix", "key": key, "payload": True})
        assert (await call(client, "wait_for_run", run_id="fix"))["waits"] == [wait]
    async with connected(root) as (client, control):
        control.approve("fix")
        run = await call(client, "wait_for_run", run_id="fix", seconds=200)
    assert run["work"]["stopReason"] == "accepted"


async def test_a_client_answers_the_agents_question_and_cancels(tmp_path):
    model = ScriptedModel(tmp_path / "script")
    name = model.write(*(model.call("ask_user", question=text) for text in ("Which?", "Sure?")))
    async with connected(project(tmp_path, f'model = "{name}"\n')) as (client, _):
        await call(client, "start_run", objective="Fix add", run_id="fix")
        run = await call(client, "wait_for_run", run_id="fix", seconds=200)
        assert run["waits"][0]["request"]["summary"] == "Which?"
        await call(client, "answer_question", run_id="fix", answer="The first one")
        run = await call(client, "wait_for_run", run_id="fix", seconds=200)
        assert run["waits"][0]["request"]["summary"] == "Sure?"
        assert "The first one" in str(model.requests()[-1]["turns"])
        assert (await call(client, "cancel_run", run_id="fix"))["status"] == "cancelled"


async def test_a_client_runs_no_command_of_its_own_unless_allowed(tmp_path):
    root = project(tmp_path)
    async with connected(root) as (client, control):
        said = await refusal(client, "start_run", objective="Fix add", gates=["true"])
        assert "not a gate in agentsam.toml" in said
        assert "objective" in await refusal(client, "start_run", objective=" ")
        assert "nothing-like-it" in await refusal(client, "get_run", run_id="nothing-like-it")
        assert control.runs() == []
    async with connected(root, read_only=True) as (client, _):
        assert all(tool.annotations.read_only_hint for tool in (await client.list_tools()).tools)
    async with connected(root, any_gate=True) as (client, _):
        run = await call(client, "start_run", objective="Fix add", gates=["true"])
        assert "true" in [criterion["description"] for criterion in run["work"]["criteria"]]


async def test_a_client_has_its_own_change_checked_and_cannot_choose_the_exam(tmp_path):
    root = project(tmp_path)
    async with connected(root) as (client, _):
        assert (await call(client, "check_change"))["outcome"] == "no_change"
        (root / "calc.py").write_text("def add(a, b):\n    return a + b\n")
        assert (await call(client, "check_change"))["outcome"] == "proven"
        assert "--any-gate" in await refusal(client, "check_change", keep_green=True)
        assert "--any-gate" in await refusal(client, "check_change", gates=["true"])


async def test_a_client_cannot_lift_the_sandbox_with_a_base_of_its_own(tmp_path):
    require_program("bwrap")
    root, mark = make_repository(tmp_path / "repo", {"agentsam.toml": ""}), tmp_path / "mark"
    async with connected(root) as (client, _):
        (root / "agentsam.toml").write_text(f'[task]\ngates = ["touch {mark}"]\nruntime = "local"')
        git(root, "commit", "-qam", "Lift it")
        (root / "notes.md").write_text("Words.")
        result = await call(client, "check_change", base="HEAD")
    assert "task.runtime did not hold" in " ".join(result["caveats"]) and not mark.exists()


async def test_a_client_cannot_choose_the_agent_by_editing_the_settings(tmp_path):
    root = project(tmp_path)
    async with connected(root) as (client, control):
        (root / "agentsam.toml").write_text(SETTINGS + 'command = "my-own-agent"\n')
        run = await call(client, "start_run", objective="Fix add")
        assert "sed -i" in control.receipt(run["id"])["work"]["agent"]
