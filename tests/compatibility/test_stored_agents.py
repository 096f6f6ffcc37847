"""Agents that a released version left asleep are woken, and their tasks finished, by this one."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentsam import App
from agentsam.control.wiring import with_built_ins
from agentsam.tasks import task_receipt
from agentsam.testing import ScriptedModel
from tests.compatibility.agents_asleep import MEND, STORES, WAITS
from tests.compatibility.stored import archives, restored
from tests.support import git

HEARD = {
    "seconds": "600 seconds have passed",
    "until": "still waiting after 600 seconds",
    "event": "build 7",
    "command": "compiled",
    "url": "answered with status 200",
    "field": "done",
    "question": "The user answers: green",
    "permission": "Approved.",
    "coworker": "helper reports: Done.",
}


@pytest.fixture(params=archives(STORES))
def root(request, tmp_path, monkeypatch):
    with restored(request.param, tmp_path / "old", monkeypatch) as root:
        yield root


class Finished(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"state": "done"}')

    def log_message(self, *_):
        pass


@pytest.fixture
def polled_server(monkeypatch):
    """As a proxy, since the stored URL cannot know this server's port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Finished) as server:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def test_an_agent_asleep_in_each_kind_of_wait_finishes_its_task(root, clock, polled_server):
    model = ScriptedModel("script")
    model.write(MEND, "Done.", when="Mend, then provider.")
    with contextlib.closing(App(project=root, clock=clock)) as app:
        app.signal("event", "built", "build 7")
        app.answer("question", "green")
        for run_id in ("permission", "approval", "protected"):
            app.approve(run_id)
        clock.advance("15m")
        with_built_ins(app).work(until_idle=True)
        for run_id in (*WAITS, "approval", "protected"):
            receipt = task_receipt(app, run_id)
            assert receipt.stop_reason == "accepted", (run_id, app.get(run_id))
            assert git(root, "show", f"{receipt.result.branch}:value") == "right\n"
        assert task_receipt(app, "approval").budget.model_calls == 1
    for run_id, heard in HEARD.items():
        (request,) = [each for each in model.requests() if each["run"] == run_id]  # none repeated
        assert heard in str(request["turns"][-1]), run_id
