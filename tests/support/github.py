"""A stand-in for GitHub on loopback, over a real bare repository.

githubkit's models are made from GitHub's OpenAPI description. Every reply is the least that its
model allows, plus the values set here, which the model must know. Requests are checked likewise.
"""

import functools
import itertools
import json
import re
import subprocess
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from githubkit_schemas.v2022_11_28 import models

from tests.support import git

_NOW = "2026-01-01T00:00:00Z"
_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
_PERMISSIONS = {"owner": "admin", "bot": "write", "reviewer": "write", "ci[bot]": "write"}
_UNSET = object()


@functools.cache
def _schema(name):
    return getattr(models, name).model_json_schema()


def _filled(schema, given, definitions):
    if "$ref" in schema:
        return _filled(definitions[schema["$ref"].rpartition("/")[2]], given, definitions)
    if "anyOf" in schema:
        options = [option for option in schema["anyOf"] if "const" not in option]
        if given is None or (given is _UNSET and {"type": "null"} in options):
            return None
        return _filled(options[0], given, definitions)
    if "properties" in schema:
        given, known = {} if given is _UNSET else given, schema["properties"]
        assert given.keys() <= known.keys(), f"GitHub describes no {given.keys() - known.keys()}"
        keys = [*schema.get("required", ()), *given]
        return {key: _filled(known[key], given.get(key, _UNSET), definitions) for key in keys}
    if isinstance(given, list):
        return [_filled(schema["items"], item, definitions) for item in given]
    if given is not _UNSET:
        return given
    if "enum" in schema:
        return schema["enum"][0]
    least = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
    return least.get(schema.get("type"), _NOW if schema.get("format") == "date-time" else "x")


def shaped(name, given):
    whole = _filled(_schema(name), given, _schema(name).get("$defs"))
    getattr(models, name).model_validate(whole)
    return whole


class GitHubRepository:
    kind = "github"
    name = "owner/project"
    is_fine_grained = False
    drops_filters = False
    token = "ghp_" + "t0ken" * 8

    def __init__(self, folder):
        self.bare = folder / f"{self.name}.git"
        self.bare.mkdir(parents=True, exist_ok=True)
        git(self.bare, "init", "-q", "--bare", "-b", "main")
        self.remote = self.reviewers_remote = str(self.bare)
        self.requests = []
        """Each as (method, path, status)."""
        self.refusals = []
        """The next replies, as (status, headers)."""
        self._ids = itertools.count(1)
        self._items, self._checks = [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.repository = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = f'url = "{self.url}"\n'
        self.variables = {"GH_ENTERPRISE_TOKEN": self.token, "GH_HOST": self.url}
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def save(self):
        """Keeps the issues and pull requests beside the commits."""
        (self.bare / "items.json").write_text(json.dumps([next(self._ids), self._items]))

    def load(self):
        next_id, self._items = json.loads((self.bare / "items.json").read_text())
        self._ids = itertools.count(next_id)

    def has_commits(self):
        return git(self.bare, "for-each-ref")

    # What people do

    def open_issue(self, user, title, body):
        facts = self._said(user, body) | {"title": title, "number": len(self._items) + 1}
        self._items.append({"facts": facts, "comments": [], "reviews": [], "lines": []})
        return len(self._items)

    def comment(self, user, number, body):
        self._items[number - 1]["comments"].append(said := self._said(user, body))
        return said

    def review(self, user, number, event, body="", lines=()):
        item, review = self._items[number - 1], self._said(user, body)
        item["reviews"].append(review | {"state": _STATES.get(event, event)})
        for path, line, text in lines:
            place = {"path": path, "line": line, "pull_request_review_id": review["id"]}
            item["lines"].append(self._said(user, text) | place)

    def report(self, commit, name, passed, summary=""):
        run = {"id": next(self._ids), "name": name, "head_sha": commit, "status": "completed"}
        run["conclusion"] = "success" if passed else "failure"
        run |= {"output": {"summary": summary}, "app": {"slug": "github-actions"}}
        self._checks = [c for c in self._checks if (c["head_sha"], c["name"]) != (commit, name)]
        self._checks.append(run)

    def pulls(self):
        return [self._pull(item) for item in self._items if "head" in item]

    def merge(self, number):
        item = self._items[number - 1]
        tree = git(self.bare, "merge-tree", "--write-tree", item["base"], item["head"]).strip()
        parents = "-p", item["base"], "-p", item["head"]
        commit = git(self.bare, "commit-tree", tree, *parents, "-m", "Merge").strip()
        git(self.bare, "update-ref", f"refs/heads/{item['base']}", commit)
        item["facts"] |= {"state": "closed", "merged_at": _NOW}

    def close_pull(self, number):
        self._items[number - 1]["facts"]["state"] = "closed"

    # What the API answers: (the model's name, a value or a list of them)

    def answer(self, method, path, query, body):
        def at(wanted, pattern):
            return method == wanted and re.fullmatch(f"/api/v3/repos/{self.name}{pattern}", path)

        if found := re.search(r"/(?:issues|pulls)/(\d+)", path):
            number = int(found[1])
            item = self._items[number - 1]
        if at("GET", ""):
            return "FullRepository", {"default_branch": "main", "full_name": "owner/project"}
        if at("GET", r"/issues/\d+"):
            said = {key: item["facts"][key] for key in ("title", "body", "user", "html_url")}
            return "Issue", said | ({"pull_request": {}} if "head" in item else {})
        if at("GET", r"/issues/\d+/comments"):
            return "IssueComment", item["comments"]
        if at("POST", r"/issues/\d+/comments"):
            shaped("ReposOwnerRepoIssuesIssueNumberCommentsPostBody", body)
            return "IssueComment", self.comment("bot", number, body["body"])
        if at("GET", "/pulls"):
            head = None if self.drops_filters else query["head"]
            own = [p for p in self.pulls() if head in (None, f"owner:{p['head']['ref']}")]
            own = [p for p in own if query.get("state", "open") in ("all", p["state"])]
            return "PullRequestSimple", [_without(p, "mergeable") for p in own]
        if at("POST", "/pulls"):
            shaped("ReposOwnerRepoPullsPostBody", body)
            item = self._items[self.open_issue("bot", body["title"], body["body"]) - 1]
            item |= {"head": body["head"], "base": body["base"]}
            return "PullRequest", self._pull(item)
        if at("GET", r"/pulls/\d+"):
            return "PullRequest", self._pull(item)
        if at("GET", r"/pulls/\d+/reviews"):
            return "PullRequestReview", item["reviews"]
        if at("GET", r"/pulls/\d+/comments"):
            return "PullRequestReviewComment", item["lines"]
        if found := at("POST", r"/pulls/\d+/comments/(\d+)/replies"):
            shaped("ReposOwnerRepoPullsPullNumberCommentsCommentIdRepliesPostBody", body)
            (first,) = (line for line in item["lines"] if line["id"] == int(found[1]))
            reply = first | self._said("bot", body["body"]) | {"in_reply_to_id": first["id"]}
            item["lines"].append(reply)
            return "PullRequestReviewComment", reply
        if at("GET", r"/commits/\w+/status"):
            return "CombinedCommitStatus", {}
        if found := at("GET", r"/commits/(\w+)/check-runs"):
            runs = [run for run in self._checks if run["head_sha"] == found[1]]
            return "ReposOwnerRepoCommitsRefCheckRunsGetResponse200", {"check_runs": runs}
        if at("GET", r"/check-runs/\d+/annotations"):
            return "CheckAnnotation", [{"path": "calc.py", "start_line": 2, "message": "Here"}]
        if at("GET", "/actions/runs"):
            runs = [{"id": c["id"]} for c in self._checks if c["head_sha"] == query["head_sha"]]
            return "ReposOwnerRepoActionsRunsGetResponse200", {"workflow_runs": runs}
        if found := at("GET", r"/actions/runs/(\d+)/jobs"):
            (run,) = (run for run in self._checks if run["id"] == int(found[1]))
            job = {key: run[key] for key in ("id", "name", "status", "conclusion")}
            return "ReposOwnerRepoActionsRunsRunIdJobsGetResponse200", {"jobs": [job]}
        if at("GET", r"/actions/jobs/\d+/logs"):
            return None, "Set up\nThe log's last words\n##[error]Exit code 1\nClean up\n"
        if found := at("GET", r"/collaborators/(.+)/permission"):
            permission = _PERMISSIONS.get(found[1], "read")
            return "RepositoryCollaboratorPermission", {"permission": permission}
        raise LookupError

    def _said(self, user, body):
        number = next(self._ids)
        url = f"{self.url}/{self.name}/{number}"
        return {"id": number, "user": {"login": user}, "body": body, "html_url": url}

    def _pull(self, item):
        sides = {
            side: {"ref": item[side], "sha": git(self.bare, "rev-parse", item[side]).strip()}
            for side in ("head", "base")
        }
        trial = ["git", "merge-tree", "--write-tree", item["base"], item["head"]]
        merges = subprocess.run(trial, cwd=self.bare, capture_output=True).returncode == 0
        return {"state": "open"} | item["facts"] | sides | {"mergeable": merges}


def _without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        repository, url = self.server.repository, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, content = self._reply(repository, url, json.loads(sent or "null"))
        if status == 200 and self.command == "GET":
            headers["ETag"] = f'"{sha256(content.encode()).hexdigest()}"'
            if self.headers.get("if-none-match") == headers["ETag"]:
                status, content = 304, ""
        repository.requests.append((self.command, url.path, status))
        self.send_response(status)
        headers |= {"X-GitHub-Request-Id": "1", "Content-Length": len(content.encode())}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content.encode())

    do_POST = do_GET

    def _reply(self, repository, url, body):
        if repository.refusals:
            return *repository.refusals.pop(0), '{"message": "Not now"}'
        if self.headers.get("authorization") != f"Bearer {repository.token}":
            return 401 if "/api/v3/" in url.path else 404, {}, '{"message": "Bad credentials"}'
        if repository.is_fine_grained and "/check-runs" in url.path:
            return 403, {}, '{"message": "Resource not accessible by personal access token"}'
        query = dict(parse_qsl(url.query))
        try:
            name, value = repository.answer(self.command, url.path, query, body)
        except LookupError:
            return 404, {}, '{"message": "Not Found"}'
        if name is None:
            return 200, {}, value
        page = int(query.get("page", 1))
        size = min(100, int(query.get("per_page", 30)))
        items = value if isinstance(value, list) else value.get("check_runs", [])
        shown = items[(page - 1) * size : page * size]
        link = f'<{repository.url}{url.path}?page={page + 1}>; rel="next"'
        headers = {"Link": link} if len(items) > page * size else {}
        if isinstance(value, list):
            return 200, headers, json.dumps([shaped(name, item) for item in shown])
        value = value | {"check_runs": shown} if items else value
        return 200, headers, json.dumps(shaped(name, value))

    def log_message(self, *_):
        pass
