"""Tokens, scopes, Host, Origin and the limits on a body."""

import http.client
import json
import re

import pytest

from agentsam import AgentsamError
from agentsam.control import tokens
from agentsam.server import application
from tests.support import git, make_repository, write_files
from tests.support.server import TOKEN, checked
from tests.support.tasks import CALCULATOR, FIXED

APPROVING = re.compile("/(approve|reject|answer|decision|feedback|notes(/x)?)$")


def operations(server):
    for path, methods in server.get("/openapi.json")["paths"].items():
        for method in methods:
            yield method.upper(), re.sub(r"\{.*?\}", "x", path)


def test_every_route_needs_a_token(server):
    for client in (server.client(None), server.client("wrong")):
        for method, path in (*operations(server), ("GET", "/health"), ("PUT", "/v1/nothing")):
            assert checked(client.request(method, path, content=b"["), 401) == "unauthorized", path
        assert checked(client.get("/readyz"), 200) == {"ok": True}


def test_every_route_that_writes_needs_its_own_scope(server):
    server.app.start("listen", run_id="x")
    for scope in tokens.SCOPES:
        client = server.client(tokens.create(server.app, scope, [scope])["token"])
        assert checked(client.get("/v1/runs/x"), 200)["id"] == "x"
        for method, path in operations(server):
            if method != "GET" and "webhooks" not in path:
                needed = "approve" if APPROVING.search(path) else "operate"
                status = client.request(method, path, json={"rerun": True}).status_code
                assert (status == 403) == (scope != needed), (scope, path)


def test_a_token_is_stored_hashed_and_can_be_revoked(server_on_each_store, tmp_path):
    app = server_on_each_store.app
    token = tokens.create_first(app)
    client = server_on_each_store.client(token)
    assert checked(client.get("/v1/server"), 200)["caller"]["scopes"] == list(tokens.SCOPES)
    assert not any(
        token.encode() in file.read_bytes() for file in tmp_path.glob("*.db*") if file.is_file()
    )
    with pytest.raises(AgentsamError, match="revoke it first"):
        tokens.create(app, "operator", [])
    tokens.revoke(app, "operator")
    assert checked(client.get("/v1/server"), 401) == "unauthorized"
    assert tokens.create_first(app) is None
    assert tokens.create(app, "operator", [])["scopes"] == ["read"]
    with pytest.raises(AgentsamError, match="Did you mean 'approve'"):
        tokens.create(app, "ada", ["aprove"])


def test_only_our_own_host_and_origin_are_served(serve):
    server = serve(settings='[server]\nhosts = ["Agents.example"]')

    def status(path="/health", **headers):
        return server.http.get(path, headers=headers).status_code

    for host in ("localhost:1", "[::1]:80", "agents.EXAMPLE", "127.0.0.1"):
        assert status(host=host) == 200, host
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "[", ""):
        assert status(host=host) == status("/", host=host) == 403, host
    assert status(origin=server.url) == status(origin="https://agents.example") == 200
    for origin in ("null", "https://other.example", "http://127.0.0.1:1", "http://localhost"):
        assert status(origin=origin) == 403, origin
    assert status(host="agents.example", origin="https://agents.example:8443") == 403


def test_a_body_that_cannot_be_stored_is_refused_by_name(server):
    for body, said in {
        b"{": "not JSON",
        b"\xff\xfe\xfd": "not JSON",
        b"[]": "must be a JSON object",
        b'{"metadata": {"a": NaN}}': "finite",
        b'{"metadata": {"a": 1e999}}': "finite",
        b'{"objective": "\\ud800"}': "surrogate",
        b'{"objective": "\\\\\\u0000"}': "NUL",
        b'{"a":' * 65 + b"1" + b"}" * 65: "64 deep",
        b"[" * 500_000: "64 deep",
    }.items():
        refused = server.http.post("/v1/runs", content=body)
        assert (checked(refused, 400), said in refused.text) == ("input_invalid", True), said
    assert server.get("/v1/runs/a%00", 400) == server.get("/v1/runs?q=%00", 400) == "input_invalid"
    assert server.get("/v1/runs") == []
    fine = json.dumps({"workflow": "hello", "arguments": ["\\u0000"]})
    checked(server.http.post("/v1/runs", content=f"\ufeff{fine}\r\n".encode()), 202)


def test_a_large_body_is_refused_without_being_read(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Length": 10**10}
    connection.request("POST", "/v1/runs", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()
    unannounced = (b" " * 65_536 for _ in range(17))
    assert checked(server.http.post("/v1/runs", content=unannounced), 413) == "payload_too_large"


@pytest.mark.slow
def test_only_a_configured_repository_is_worked_on_and_a_successor_stays_in_it(serve, root):
    other = make_repository(root.parent / "other", CALCULATOR)
    server = serve(settings='[server.repositories]\nbilling = "../other"')
    for path in ("/v1/runs", "/v1/tasks", "/v1/tasks/preview"):
        assert server.post(path, 403, objective="Mend", repository=str(other)) == "forbidden"
    first = server.post("/v1/runs", 202, objective="Mend", repository="billing")["run_id"]
    second = server.post(f"/v1/runs/{first}/handoff", 202)["run_id"]
    server.work()
    assert git(other, "show", f"agentsam/{second}:calc.py") == FIXED
    assert git(root, "branch", "--list", "agentsam/*") == ""
    assert [file["path"] for file in server.get(f"/v1/runs/{second}/files")["files"]] == ["calc.py"]


def test_studios_files_are_served_and_nothing_beside_them(server, tmp_path, monkeypatch):
    write_files(tmp_path, {"studio/index.html": "<p>Hi", "secret.txt": "no"})
    monkeypatch.setattr(application, "STUDIO", tmp_path / "studio")
    anyone = server.client(None)
    page = anyone.get("/")
    assert page.text == "<p>Hi"
    policy = page.headers["content-security-policy"]
    assert re.search(r"script-src 'self' 'sha256-[\w+/=]+';", policy)  # the import map's
    assert checked(anyone.get("/%2e%2e/secret.txt"), 404) == "route_not_found"
