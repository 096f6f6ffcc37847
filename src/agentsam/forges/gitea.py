"""Gitea, and Forgejo, which has the same API."""

from urllib.parse import quote

from agentsam.forges.forge import Forge, Wire, login
from agentsam.forges.records import Comment, ForgeCheck

_WRITERS = ("owner", "admin", "write")


class Gitea(Forge):
    def checks(self, commit: str) -> list[ForgeCheck]:
        return self._statuses(commit, "status")

    def may_write(self, user: str) -> bool:
        if not user:
            return False
        path = f"{self._path}/collaborators/{quote(user, safe='')}/permission"
        if found := self._unless_refused(path, 403, 404):
            return found["permission"] in _WRITERS
        # Only an administrator may ask that. Those who can be assigned are the writers, except
        # that the members of a team which only reads can be assigned too.
        teams = self._unless_refused(f"{self._path}/teams", 405) or ()
        if not all(map(_may_push, teams)):
            return False
        return any(item["login"] == user for item in self._api.get(f"{self._path}/assignees"))

    def _pull_of(self, branch: str, base: str) -> Wire | None:
        path = f"{self._path}/pulls/{quote(base, safe='')}/{quote(branch)}"
        found: Wire | None = self._unless_refused(path, 404)
        return found

    def _reviews(self, number: int) -> list[Comment]:
        found = []
        for review in self._api.all(f"{self._path}/pulls/{number}/reviews"):
            if review["dismissed"] or review["state"] in ("PENDING", "REQUEST_REVIEW"):
                continue
            if review["body"] and review["state"] != "APPROVED":
                facts = login(review), review["body"], review["html_url"]
                found.append(
                    Comment(f"review-{review['id']}", *facts, is_by_writer=review["official"])
                )
            if review["comments_count"]:
                lines = self._api.get(
                    f"{self._path}/pulls/{number}/reviews/{review['id']}/comments"
                )
                found += [_on_line(item, review) for item in lines if not item["resolver"]]
        return found

    def _reply(self, number: int, to: Comment, body: str) -> None:
        """There is no call for a reply. A comment on the same line joins its conversation."""
        side, _, commit = str(to.thread).partition(" ")
        comment = {"path": to.path, side: to.line, "body": body}
        review = {"event": "COMMENT", "commit_id": commit, "comments": [comment]}
        self._api.post(f"{self._path}/pulls/{number}/reviews", review)


def _may_push(team: Wire) -> bool:
    is_in_charge = team["permission"] in ("owner", "admin")
    return is_in_charge or (team.get("units_map") or {}).get("repo.code") in _WRITERS


def _on_line(item: Wire, review: Wire) -> Comment:
    side = "new_position" if item["position"] else "old_position"
    return Comment(
        f"line-{item['id']}",
        login(item),
        item["body"],
        item["html_url"],
        path=item["path"],
        line=item["position"] or item["original_position"],
        thread=f"{side} {review['commit_id']}",
        is_by_writer=review["official"] and login(item) == login(review),
    )
