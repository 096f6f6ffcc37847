"""A real Gitea on loopback, and the people who use a repository on it."""

import atexit
import functools
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.support import eventually, free_port, require_program

INSTALLED_BY_CI = "/opt/agentsam-tests-gitea/bin"
PASSWORD = "correct-horse-1"
WRITERS = ("bot", "reviewer")
_SETTINGS = """\
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository.pull-request]
DELAY_CHECK_FOR_INACTIVE_DAYS = -1
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""
# Its input ends with this process, so a test run that is killed leaves no server behind.
_SUPERVISED = '"$@" & read _; kill -9 $!'


class Gitea:
    def __init__(self):
        path = os.pathsep.join([INSTALLED_BY_CI, os.environ["PATH"]])
        program, port = require_program("gitea", path), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.folder = Path(tempfile.mkdtemp(prefix="agentsam-gitea-"))
        (self.folder / "app.ini").write_text(_SETTINGS.format(folder=self.folder, port=port))
        place = {"cwd": self.folder, "env": {"PATH": path, "HOME": str(self.folder)}}
        if os.geteuid() == 0:  # Gitea refuses to run as root
            place["user"] = place["env"]["USER"] = "nobody"
            for owned in (self.folder, self.folder / "app.ini"):
                shutil.chown(owned, "nobody")
        gitea = [program, "--config", self.folder / "app.ini"]
        admin = ["--username=admin", f"--password={PASSWORD}", "--email=admin@example.invalid"]
        with open(self.folder / "log", "ab") as log:
            place |= {"stdout": log, "stderr": log}
            subprocess.run([*gitea, "migrate"], check=True, **place)
            subprocess.run([*gitea, "admin", "user", "create", "--admin", *admin], **place)
            command = ["sh", "-c", _SUPERVISED, "sh", *gitea, "web"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, **place)
        self._client = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60)
        eventually(self._is_ready, 120)
        self.tokens = {name: self._add_user(name) for name in ("owner", *WRITERS, "stranger")}
        self.numbers = itertools.count(1)

    def call(self, user, method, path, body=None):
        response = self._client.request(method, path, json=body, auth=(user, PASSWORD))
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def close(self):
        self._process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _is_ready(self):
        try:
            return self._client.get("/version").is_success
        except httpx.TransportError:
            return False

    def _add_user(self, name):
        account = {"username": name, "email": f"{name}@example.invalid", "password": PASSWORD}
        self.call("admin", "POST", "/admin/users", account | {"must_change_password": False})
        wanted = {"name": "tests", "scopes": ["write:repository", "write:issue"]}
        return self.call(name, "POST", f"/users/{name}/tokens", wanted)["sha1"]


@functools.cache
def shared_server():
    """One for each test process, started when it is first asked for."""
    server = Gitea()
    atexit.register(server.close)
    return server


class GiteaRepository:
    """A new repository of `owner`. We are `bot`, who may write but not administer."""

    kind = "gitea"
    settings = ""

    def __init__(self):
        self.server = server = shared_server()
        self.name = f"owner/project{next(server.numbers)}"
        server.call("owner", "POST", "/user/repos", {"name": self.name.partition("/")[2]})
        for user in WRITERS:
            self.call("owner", "PUT", f"/collaborators/{user}", {"permission": "write"})
        self.url = server.url
        self.token = server.tokens["bot"]
        self.variables = {"GITEA_TOKEN": self.token, "GITEA_HOST": self.url}
        self.remote = f"{server.url}/{self.name}.git"
        self.reviewers_remote = self.remote.replace("://", f"://reviewer:{PASSWORD}@")

    def call(self, user, method, path, body=None):
        return self.server.call(user, method, f"/repos/{self.name}{path}", body)

    def has_commits(self):
        """Gitea learns of a first push a moment later."""
        return not self.call("owner", "GET", "")["empty"]

    def open_issue(self, user, title, body):
        return self.call(user, "POST", "/issues", {"title": title, "body": body})["number"]

    def comment(self, user, number, body):
        self.call(user, "POST", f"/issues/{number}/comments", {"body": body})

    def review(self, user, number, event, body="", lines=()):
        comments = [{"path": path, "new_position": at, "body": text} for path, at, text in lines]
        event = {"APPROVE": "APPROVED"}.get(event, event)
        review = {"event": event, "body": body, "comments": comments}
        self.call(user, "POST", f"/pulls/{number}/reviews", review)

    def report(self, commit, name, passed, summary=""):
        state = "success" if passed else "failure"
        status = {"context": name, "state": state, "description": summary}
        self.call("owner", "POST", f"/statuses/{commit}", status)

    def pulls(self):
        return self.call("owner", "GET", "/pulls?state=all")

    def merge(self, number):
        def is_merged():
            """It refuses while it is still looking at the last push."""
            try:
                self.call("reviewer", "POST", f"/pulls/{number}/merge", {"Do": "merge"})
            except AssertionError as refusal:
                assert ": 405 " in str(refusal), refusal
                return False
            return True

        eventually(is_merged)

    def close_pull(self, number):
        self.call("reviewer", "PATCH", f"/pulls/{number}", {"state": "closed"})

    def close(self):
        pass
