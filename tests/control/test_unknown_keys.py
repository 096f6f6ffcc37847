"""A misspelt key is refused with a suggestion, on every surface, and nothing is started."""

import contextlib

import pytest
from mcp import Client

from agentsam import AgentsamError
from agentsam.agents.spec import agent_settings
from agentsam.contracts.task import Task
from agentsam.engine.hooks.config import load_hooks
from agentsam.engine.settings import load_policies
from agentsam.knowledge.settings import Settings as KnowledgeSettings
from agentsam.mcp.attendant import Attendant
from agentsam.mcp.server import build
from agentsam.runtimes.settings import runtime_settings
from agentsam.server.settings import ServerSettings
from agentsam.system.authored_files import AuthoredFile
from agentsam.system.project import Project
from agentsam.tasks import start_task
from agentsam.work.compile.settings import named_commands, task_settings
from tests.support.server import Served
from tests.support.tasks import Sample


@pytest.fixture
def sample(tmp_path):
    with contextlib.closing(Sample(tmp_path)) as sample:
        yield sample
        assert sample.control.runs() == []


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_over_http(sample):
    mend = {"objective": "Mend"}
    deep = {"task": mend | {"commands": {"tests": {"run": "true", "timeot": 5}}}}
    with Served(sample.app, worker=False) as server:
        for path, body, meant in (
            ("/v1/tasks", mend | {"gate": ["false"], "aprove": True}, "gates"),
            ("/v1/tasks", mend | {"aprove": True}, "approve"),
            ("/v1/tasks", deep, "timeout"),
            ("/v1/tasks/preview", {"task": {"objectiv": "Mend"}}, "objective"),
            ("/v1/tasks?dry_run=true", mend, None),
            ("/v1/runs", mend | {"gate": ["false"]}, "gates"),
            ("/v1/runs", mend | {"approve": True}, None),
            ("/v1/events", {"kye": "a"}, "key"),
            ("/v1/approvals", {"action_summary": "Go", "expires": 1}, "expiresAt"),
            ("/v1/runs?staus=failed", None, "status"),
        ):
            reply = server.http.request("POST" if body else "GET", path, json=body)
            said = reply.json()["error"]["message"]
            assert reply.status_code == 400 and "unknown key" in said, (path, said)
            assert meant is None or f"Did you mean {meant!r}?" in said


def test_every_route_that_changes_something_refuses_an_unknown_key(sample):
    with Served(sample.app, worker=False) as server:
        paths = server.get("/openapi.json")["paths"]
        posts = [path for path in paths if "post" in paths[path] and "webhooks" not in path]
        assert len(posts) > 15
        for path in posts:
            reply = server.http.post(path, json={"surplus": 1})
            assert "unknown key 'surplus'" in reply.text, path


@pytest.mark.anyio
async def test_over_mcp(sample):
    with contextlib.closing(Attendant(sample.control)) as attendant:
        async with Client(build(sample.control, attendant, any_gate=False)) as client:
            for more, said in (
                ({"aprove": True}, "Did you mean 'approve'?"),
                ({"keep_green": True}, "need the user's word"),
                ({"known_failures": ["test_add"]}, "need the user's word"),
            ):
                result = await client.call_tool("start_run", {"objective": "Mend", **more})
                assert result.is_error and said in result.content[0].text


def test_from_python(sample):
    nested = Task(objective="Mend", acceptance={"keep_gren": True})
    for call, meant in (
        (lambda: start_task(sample.app, "Mend", aprove=True), "approve"),
        (lambda: start_task(sample.app, nested), "keepGreen"),
        (lambda: sample.app.runs(statuses=["faild"]), "failed"),
    ):
        with pytest.raises(AgentsamError, match=f"Did you mean '{meant}'"):
            call()


@pytest.mark.parametrize(
    ("read", "text", "meant"),
    [
        (task_settings, "[taks]", "task"),
        (task_settings, "[task]\ngate = []", "gates"),
        (named_commands, "[commands.a]\nrun = 'a'\nfoldr = 'b'", "folder"),
        (agent_settings, "[agent]\nmodle = 'a'", "model"),
        (agent_settings, "[agent.programs.mine]\ncomand = ['a']", "command"),
        (agent_settings, "[mcp.a]\ncomand = ['a']", "command"),
        (runtime_settings, "[runtimes]\nimag = 'a'", "image"),
        (load_hooks, "[hooks]\npre_tool_us = []", "pre_tool_use"),
        (lambda project: load_policies(project, {}), "[queues.a]\nconcurency = 1", "concurrency"),
        (lambda project: project.section("server", ServerSettings), "[server]\nhost = []", "hosts"),
        (
            lambda project: project.section("knowledge", KnowledgeSettings),
            "[knowledge.semantic]\nprovidr = 'a'",
            "provider",
        ),
    ],
)
def test_in_the_settings(tmp_path, read, text, meant):
    (tmp_path / "agentsam.toml").write_text(text)
    with pytest.raises(AgentsamError, match=f"Did you mean '{meant}'"):
        read(Project(tmp_path))


def test_a_key_in_the_wrong_place_is_not_offered_as_its_own_correction(tmp_path):
    (tmp_path / "task.yaml").write_text("objective: Mend\nmaxRevisions: 1\n")
    with pytest.raises(AgentsamError, match=r"unknown key 'maxRevisions'\.$"):
        AuthoredFile.read(tmp_path / "task.yaml").parse(Task)
