import json
import re
import socket
import sys
import threading
from pathlib import Path

import pytest
import uvicorn

from agentsam import AgentsamError, Budget
from tests.agents.mcp_server import make_server
from tests.agents.mock_server import serving
from tests.agents.sample import call, heard
from tests.support import eventually, is_alive

COMMAND = json.dumps([sys.executable, str(Path(__file__).with_name("mcp_server.py"))])
ADD = call("notes__add", text="a")


@pytest.fixture
def over_http():
    listener = socket.create_server(("127.0.0.1", 0))
    app = make_server().streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    eventually(lambda: server.started)
    yield f"[mcp.notes]\nurl = 'http://127.0.0.1:{listener.getsockname()[1]}/mcp'\n"
    server.should_exit = True
    thread.join()


@pytest.mark.slow
def test_a_stdio_server_keeps_its_state_is_restarted_and_ends_with_the_run(
    sample, model, monkeypatch
):
    monkeypatch.setenv("MINE", "a-private-value")
    monkeypatch.setenv("UNNAMED", "another")
    sample.configure(f"[mcp.notes]\ncommand = {COMMAND}\nenv.NAMED = 'env:MINE'")
    about = call("notes__about_me_826134")
    sample.run(
        model.write(ADD, ADD, call("notes__add"), call("notes__broken"), call("notes__die"), about)
    )
    first, second, invalid, broken, died, described = heard(model)
    assert first == '<data source="notes__add" trust="external">\n1 notes\n</data>'
    assert "2 notes" in second and "'text' is a required" in invalid and "Error" in broken
    assert "The MCP server notes failed" in died
    pid = re.search(r"(\d+) \[redacted\] None", described)[1]
    assert not is_alive(pid) and b"a-private-value" not in sample.stored()


def test_a_tool_can_need_approval_for_each_call(sample, model, over_http):
    sample.configure(f"{over_http}tools = ['add']\napprove = ['A*']\ntrust = 'trusted'")
    sample.start(model.write(ADD, ADD))
    assert sample.work().waits[0].request["action"] == {
        "tool": ADD["name"],
        "arguments": {"text": "a"},
    }
    sample.app.reject(sample.id)
    assert sample.work().status == "awaiting_approval"
    sample.app.approve(sample.id)
    sample.result()
    assert "rejected" in heard(model)[0] and 'trust="trusted">\n1 notes' in heard(model)[1]
    assert [t["name"] for t in model.requests()[0]["tools"] if "__" in t["name"]] == [ADD["name"]]


@pytest.mark.slow
def test_timeouts_open_the_servers_breaker_until_its_cooldown(sample, model, over_http):
    sample.configure(f"[breakers]\nfailures = 2\n{over_http}timeout = 1")
    hang = call("notes__hang")
    sample.run(model.write(hang, hang, ADD, call("wait", seconds=30), ADD), settle=30)
    slow, _, blocked, _, added = heard(model)
    assert "did not answer in 1 seconds" in slow and "is open" in blocked and "1 notes" in added


def test_calls_count_against_the_budget(sample, model, over_http):
    sample.configure(over_http)
    with pytest.raises(AgentsamError, match="max_tool_calls = 1 is used up"):
        sample.run(model.write(ADD, ADD), budget=Budget(max_tool_calls=1))


def test_an_approval_pattern_that_fits_no_tool_is_refused(sample, model, over_http):
    sample.configure(f"{over_http}approve = ['ad']")
    with pytest.raises(AgentsamError, match=r"no tool like 'ad'. Did you mean 'add'"):
        sample.run(model.write(ADD))


def test_a_server_that_cannot_be_reached_fails_the_run_by_name(sample, model, monkeypatch):
    monkeypatch.setenv("AUTH", "Bearer a-private-value")
    with serving((401, {})) as server:
        sample.configure(f"[mcp.notes]\nurl = '{server.url}'\nheaders.Authorization = 'env:AUTH'")
        with pytest.raises(AgentsamError, match="The MCP server notes failed: status 401"):
            sample.run(model.write(), settle=60)
    assert server.headers[0]["Authorization"] == "Bearer a-private-value"
    sample.configure("[mcp.notes]\ncommand = ['no-such-server']")
    with pytest.raises(AgentsamError, match=r"notes failed.*no-such-server"):
        sample.run(model.write(), settle=60)
    assert not model.requests()
