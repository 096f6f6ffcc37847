import base64
import hmac
import json
import time
from urllib.parse import urlencode

import pytest

from agentsam import AgentsamError
from tests.support.server import checked

KEY = b"a key of thirty-two bytes, about"
SETTINGS = """
[server.webhooks.ci]
secret_env = "CI_SECRET"
key = "{type}:{data.commits.0}"

[server.webhooks.github]
kind = "github"
secret_env = "GITHUB_SECRET"
"""


@pytest.fixture
def server(serve, monkeypatch):
    monkeypatch.setenv("CI_SECRET", f"whsec_{base64.b64encode(KEY).decode()}")
    monkeypatch.setenv("GITHUB_SECRET", "It's a Secret to Everybody")
    return serve(settings=SETTINGS)


def standard(server, payload, id="msg_1", age=0, key=KEY, name="ci"):
    body, at = json.dumps(payload), str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"{id}.{at}.{body}".encode(), "sha256")).decode()
    headers = {"webhook-id": id, "webhook-timestamp": at, "webhook-signature": f"v1,{signature}"}
    return server.client(None).post(f"/v1/webhooks/{name}", content=body, headers=headers)


def github(server, body, event="check_suite", id="d1", signature=None):
    right = hmac.digest(b"It's a Secret to Everybody", body.encode(), "sha256").hex()
    headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": id}
    headers["X-Hub-Signature-256"] = f"sha256={right}" if signature is None else signature
    return server.client(None).post("/v1/webhooks/github", content=body, headers=headers)


def test_a_delivery_wakes_the_runs_that_wait_for_its_key_now_or_later(server):
    waiting, other = (server.app.start("listen", f"built:{commit}") for commit in ("abc", "xyz"))
    server.work()
    not_yet = server.app.start("listen", "built:abc")
    payload = {"type": "built", "data": {"commits": ["abc"]}}
    assert checked(standard(server, payload), 202)["reason"] == "accepted"
    server.work()
    assert server.app.result(waiting, 0) == server.app.result(not_yet, 0) == payload
    assert server.app.get(other).status == "waiting_external"


def test_a_repeat_wakes_nothing(server, clock):
    payload = {"type": "built", "data": {"commits": ["abc"]}}
    standard(server, payload)
    clock.advance(1)
    run_id = server.app.start("listen", "built:abc")
    assert checked(standard(server, payload), 202)["reason"] == "duplicate"
    assert checked(standard(server, {"type": "built"}, "msg_2"), 202)["reason"] == "no_key"
    server.work()
    assert server.app.get(run_id).status == "waiting_external"


def test_a_delivery_that_is_not_signed_for_this_webhook_is_refused(server):
    run_id = server.app.start("listen", "github.check_suite")
    for refused in (
        standard(server, {}, key=b"another key"),
        standard(server, {}, age=600),
        standard(server, {}, name="other"),
        server.http.post("/v1/webhooks/ci", json={}),
        github(server, "{}", signature="sha256=00"),
        github(server, "{}", signature="é".encode()),
        github(server, "{}", signature=""),
    ):
        assert checked(refused, 401) == "unauthorized"
    server.work()
    assert server.app.get(run_id).status == "waiting_external"


def test_github_delivers_json_or_a_form(server):
    run_id = server.app.start("listen", "github.check_suite.completed")
    payload = {"action": "completed", "check_suite": {"conclusion": "success"}}
    assert checked(github(server, "{}", "ping", "d0"), 202)["key"] == "github.ping"
    assert checked(github(server, urlencode({"payload": json.dumps(payload)})), 202)["accepted"]
    assert not checked(github(server, json.dumps(payload)), 202)["accepted"]
    assert checked(github(server, "Hello, World!", id="d2"), 400) == "input_invalid"
    server.work()
    assert server.app.result(run_id, 0) == payload


def test_a_server_does_not_start_without_a_webhooks_secret(serve):
    with pytest.raises(AgentsamError, match="set CI_SECRET"):
        serve(settings=SETTINGS)
