"""A real server on loopback, on a thread of this process."""

import contextlib
import json
import threading

import httpx

from agentsam.server.service import Service

TOKEN = "the-operators-token"


class Served:
    def __init__(self, app, *, worker=True, port=0):
        self.app = app
        self._service = Service(app, port=port, token=TOKEN, worker=worker)
        self.url = self._service.url
        self.http = self.client(TOKEN)

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"trust_env": False, "verify": False, "timeout": 120}  # it loads no certificates
        return httpx.Client(base_url=self.url, headers=headers, **options)

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=self._service.work, args=(ready.set,), daemon=True)
        self._thread.start()
        assert ready.wait(120), "the server did not start"
        return self

    def __exit__(self, *_):
        self.http.close()
        self._service.stop()
        self._thread.join()

    def get(self, path, status=200, /, **query):
        return checked(self.http.get(path, params=query or None), status)

    def post(self, path, status=200, /, **body):
        return checked(self.http.post(path, json=body), status)

    @contextlib.contextmanager
    def stream(self, path, client=None, **headers):
        """Yields an iterator over `(id, data)` of the server-sent events."""
        with (client or self.http).stream("GET", path, headers=headers) as response:
            assert response.status_code == 200, response.read()
            assert response.headers["content-type"].startswith("text/event-stream")
            yield _frames(response.iter_lines())


def _frames(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield fields.get("id"), json.loads(fields["data"])
            fields = {}


def checked(response, status):
    """The reply's JSON or, of an error, its code."""
    assert response.status_code == status, response.text
    document = response.json()
    return document["error"]["code"] if status >= 400 else document
