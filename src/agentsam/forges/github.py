"""GitHub and GitHub Enterprise Server."""

from urllib.parse import quote

from agentsam.contracts.errors import AgentsamError
from agentsam.forges.api import status_of
from agentsam.forges.forge import Forge, Wire, login
from agentsam.forges.records import CheckStatus, Comment, ForgeCheck

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_LOG_CHARACTERS = 6000


class GitHub(Forge):
    def checks(self, commit: str) -> list[ForgeCheck]:
        statuses = self._statuses(commit, "state")
        try:
            runs = self._api.all(f"{self._path}/commits/{commit}/check-runs", "check_runs")
        except AgentsamError as error:
            if status_of(error) != 403:
                raise
            return statuses + self._jobs(commit)
        return statuses + [_as_check(run) for run in runs]

    def details(self, check: ForgeCheck) -> str:
        sort, _, number = check.id.partition("-")
        if sort == "status":
            return check.summary
        annotations = self._unless_refused(f"{self._path}/check-runs/{number}/annotations", 403)
        notes = [f"{n['path']}:{n['start_line']}: {n['message']}" for n in annotations or ()]
        log = self._log(number) if sort == "job" else ""
        return "\n".join(filter(None, [check.summary, *notes, log]))

    def may_write(self, user: str) -> bool:
        if not user or user.endswith("[bot]"):
            return False
        path = f"{self._path}/collaborators/{quote(user, safe='')}/permission"
        return (self._unless_refused(path, 404) or {}).get("permission") in ("admin", "write")

    def _jobs(self, commit: str) -> list[ForgeCheck]:
        """A fine-grained token cannot be given check runs, but it can be given those of Actions."""
        runs = self._api.all(f"{self._path}/actions/runs", "workflow_runs", head_sha=commit)
        return [
            ForgeCheck(f"job-{job['id']}", job["name"], _status(job), url=job["html_url"] or "")
            for run in runs
            for job in self._api.all(f"{self._path}/actions/runs/{run['id']}/jobs", "jobs")
        ]

    def _log(self, job: str) -> str:
        """Up to the last error, since a job's log ends with its clean-up."""
        try:
            log = self._api.text(f"{self._path}/actions/jobs/{job}/logs")
        except AgentsamError as error:
            if status_of(error) is None:
                raise
            return ""  # it has expired, or the token may not read it
        return (log.rpartition("##[error]")[0] or log)[-_LOG_CHARACTERS:]

    def _pull_of(self, branch: str, base: str) -> Wire | None:
        """GitHub drops a filter that it cannot read, and a remote may name a former owner."""
        owner = self._api.get(self._path)["full_name"].partition("/")[0]
        listed = self._api.get(f"{self._path}/pulls", head=f"{owner}:{branch}", state="all")
        return next((pull for pull in listed if pull["head"]["ref"] == branch), None)

    def _reviews(self, number: int) -> list[Comment]:
        path = f"{self._path}/pulls/{number}"
        reviews = self._api.all(f"{path}/reviews")
        withdrawn = {item["id"] for item in reviews if item["state"] in ("PENDING", "DISMISSED")}
        summaries = [
            Comment(f"review-{item['id']}", login(item), item["body"], item["html_url"])
            for item in reviews
            if item["body"] and item["state"] in ("CHANGES_REQUESTED", "COMMENTED")
        ]
        return summaries + [
            Comment(
                f"line-{item['id']}",
                login(item),
                item["body"],
                item["html_url"],
                path=item["path"],
                line=item.get("line") or item.get("original_line"),
                thread=str(item.get("in_reply_to_id") or item["id"]),
            )
            for item in self._api.all(f"{path}/comments")
            if item["pull_request_review_id"] not in withdrawn
        ]

    def _reply(self, number: int, to: Comment, body: str) -> None:
        self._api.post(f"{self._path}/pulls/{number}/comments/{to.thread}/replies", {"body": body})


def _status(run: Wire) -> CheckStatus:
    """One that was cancelled counts as pending, since no change to the code would mend it."""
    if run["conclusion"] in ("failure", "timed_out"):
        return "fail"
    return "pass" if run["conclusion"] in ("success", "neutral", "skipped") else "pending"


def _as_check(run: Wire) -> ForgeCheck:
    sort = "job" if (run["app"] or {}).get("slug") == "github-actions" else "run"
    summary = "\n".join(filter(None, (run["output"][key] for key in ("title", "summary", "text"))))
    return ForgeCheck(
        f"{sort}-{run['id']}", run["name"], _status(run), summary, run["html_url"] or ""
    )
