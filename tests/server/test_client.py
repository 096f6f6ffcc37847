import pytest

from agentsam import AgentsamError
from agentsam.control.remote.control import RemoteControl
from tests.support import free_port
from tests.support.server import TOKEN


def test_a_server_that_cannot_be_used_is_reported_with_the_cause(server):
    closed = f"http://127.0.0.1:{free_port()}"
    for url, token, said in (
        ("localhost:8787", TOKEN, "looks like http://HOST:PORT"),
        ("http://me:secret@localhost", TOKEN, "holds no password"),
        (server.url, None, "set AGENTSAM_CONTROL_PLANE_TOKEN"),
        (server.url, "two words", "printable ASCII"),
        (server.url, "wrong", "unknown, or has been revoked"),
        (f"{server.url}/prefix/", TOKEN, "There is no GET '/prefix/v1/runs'"),
        (closed, TOKEN, f"{closed} cannot be reached: Connection refused"),
    ):
        with pytest.raises(AgentsamError, match=said):
            RemoteControl(url, token).runs()


def test_a_long_list_is_fetched_in_pages(server):
    ids = server.app.start_many("hello", [()] * 1010)
    listed = RemoteControl(server.url, TOKEN).runs(limit=1005)
    assert [run["id"] for run in listed] == ids[:4:-1]
