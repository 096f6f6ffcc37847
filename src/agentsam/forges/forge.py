"""What GitHub and Gitea do alike. Whatever writes looks first, so it is safe to repeat."""

import re
from abc import ABC, abstractmethod
from typing import Any, Self

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.forges.api import Api, status_of
from agentsam.forges.records import CheckStatus, Comment, ForgeCheck, ForgeRepository, Issue, Pull

Wire = dict[str, Any]
_STATUSES: dict[str, CheckStatus] = {"pending": "pending", "failure": "fail", "error": "fail"}
MAX_BODY_CHARACTERS = 60_000  # GitHub refuses more than 65,536
# A whole last line, so that a reply which quotes our comment is not taken for ours.
_SIGNATURE = re.compile(r"^<!-- agentsam (\w+) -->\s*\Z", re.MULTILINE)


def signature_of(comment: Comment) -> str | None:
    """Ours are known by this and not by their author, who is often the reviewer too."""
    found = _SIGNATURE.search(comment.body)
    return found[1] if found else None


def login(item: Wire) -> str:
    """Empty for an account that has been deleted."""
    return str((item.get("user") or {}).get("login", ""))


class Forge(ABC):
    def __init__(self, repository: ForgeRepository, api: Api) -> None:
        self.repository = repository
        self._api = api
        self._path = f"/repos/{repository.name}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._api.close()

    def default_branch(self) -> str:
        return str(self._api.get(self._path)["default_branch"])

    def issue(self, number: int) -> Issue:
        try:
            found = self._api.get(f"{self._path}/issues/{number}")
        except AgentsamError as error:
            if status_of(error) not in (404, 410):
                raise
            name = self.repository.name
            raise invalid(f"{name} has no issue {number} that your token may read.") from None
        if found.get("pull_request"):
            raise invalid(f"{found['html_url']} is a pull request, not an issue.")
        body, comments = found.get("body") or "", self._conversation(number)
        return Issue(number, found["title"], body, login(found), found["html_url"], comments)

    def pull(self, number: int) -> Pull:
        return self._as_pull(self._api.get(f"{self._path}/pulls/{number}"))

    def open_pull(self, branch: str, base: str, title: str, body: str) -> Pull:
        """The branch's pull request, whatever its state, or else a new one."""
        wanted = {"head": branch, "base": base, "title": title, "body": body[:MAX_BODY_CHARACTERS]}
        found = self._pull_of(branch, base) or self._api.post(f"{self._path}/pulls", wanted)
        return self._as_pull(found)

    def comments(self, number: int) -> list[Comment]:
        """All that may ask for a change: the conversation, reviews, and comments on lines."""
        return self._conversation(number) + self._reviews(number)

    def say(self, number: int, signature: str, text: str, to: Comment | None = None) -> None:
        """Comment once under this signature, on the thread of `to` if it has one."""
        if signature in map(signature_of, self.comments(number)):
            return
        body = f"{text[:MAX_BODY_CHARACTERS]}\n\n<!-- agentsam {signature} -->"
        try:
            if to and to.thread:
                self._reply(number, to, body)
                return
        except AgentsamError as error:
            if status_of(error) not in (404, 422):  # the thread is gone
                raise
        self._api.post(f"{self._path}/issues/{number}/comments", {"body": body})

    def details(self, check: ForgeCheck) -> str:
        """All that the forge can tell of why a check failed."""
        return check.summary

    @abstractmethod
    def checks(self, commit: str) -> list[ForgeCheck]: ...

    @abstractmethod
    def may_write(self, user: str) -> bool: ...

    @abstractmethod
    def _pull_of(self, branch: str, base: str) -> Wire | None: ...

    @abstractmethod
    def _reviews(self, number: int) -> list[Comment]: ...

    @abstractmethod
    def _reply(self, number: int, to: Comment, body: str) -> None: ...

    def _conversation(self, number: int) -> list[Comment]:
        return [
            Comment(f"comment-{item['id']}", login(item), item.get("body") or "", item["html_url"])
            for item in self._api.all(f"{self._path}/issues/{number}/comments")
        ]

    def _statuses(self, commit: str, state_key: str) -> list[ForgeCheck]:
        """The latest of each name."""
        return [
            ForgeCheck(
                f"status-{item['id']}",
                item["context"],
                _STATUSES.get(item[state_key], "pass"),
                item["description"] or "",
                item["target_url"] or "",
            )
            for item in self._api.all(f"{self._path}/commits/{commit}/status", "statuses")
        ]

    def _as_pull(self, found: Wire) -> Pull:
        return Pull(
            number=found["number"],
            url=found["html_url"],
            state="merged" if found["merged_at"] else found["state"],
            head=found["head"]["sha"],
            base_branch=found["base"]["ref"],
            base=found["base"]["sha"],
            may_conflict=found.get("mergeable") is False,
        )

    def _unless_refused(self, path: str, *statuses: int) -> Any:
        try:
            return self._api.get(path)
        except AgentsamError as error:
            if status_of(error) in statuses:
                return None
            raise
