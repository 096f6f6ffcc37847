"""What a receipt says of a result's life: its base, its attempts and its pull request."""

from typing import Any, Literal

from agentsam.contracts.documents import Document
from agentsam.contracts.proof import Level


class _Whole(Document):
    def to_wire(self) -> dict[str, Any]:
        """Null is written out, as in the rest of a receipt."""
        return self.model_dump(mode="json")


class Base(_Whole):
    """What the change was made on, and is judged against."""

    branch: str | None = None
    commit: str | None = None
    uncommitted: bool = False
    """The working tree differed from the commit."""
    follows: str | None = None
    """The run whose result this one builds on, or carries over."""


class HumanDecision(_Whole):
    kind: Literal["approved", "rejected", "more_revisions", "conflict"]
    by: str | None = None
    tree: str | None = None
    note: str | None = None
    run_id: str | None = None
    """Where it was made. A follow-up lists those of the runs before it too."""
    at: str | None = None


class Attempt(_Whole):
    number: int
    run_id: str
    """`diff`, `apply` and `pr` take it, so any attempt can be preferred to the chosen one."""
    agent: str | None = None
    stop_reason: str | None = None
    level: Level | None = None
    mutants_tried: int = 0
    mutants_caught: int = 0
    changed_lines: int | None = None
    branch: str | None = None


class Attempts(_Whole):
    all: list[Attempt]
    chosen: int | None = None
    """Its number. Null until every attempt has ended."""
    reason: str | None = None


class PullCheck(_Whole):
    name: str
    status: Literal["pending", "pass", "fail"]
    url: str = ""


class PullRevision(_Whole):
    causes: list[str]
    run_id: str
    outcome: Literal["pushed", "unchanged", "not_accepted", "overtaken"]
    """Overtaken: a person pushed first, or the pull request ended."""
    commit: str | None = None


class PullRequest(_Whole):
    repository: str
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    branch: str
    base_branch: str
    head: str
    checks: list[PullCheck] = []
    """Those of `head`, as last seen."""
    revisions: list[PullRevision] = []
    max_revisions: int
    ignored: list[str] = []
    """The URLs of comments by people who are not known to be allowed to write."""
