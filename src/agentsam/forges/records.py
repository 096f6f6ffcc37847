"""What a forge tells us, in words that are the same for all of them. Runs store these."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["github", "gitea"]
CheckStatus = Literal["pending", "pass", "fail"]


@dataclass(frozen=True)
class ForgeRepository:
    """Where a repository is. It holds no secret."""

    kind: Kind
    site: str
    """The forge's address in a browser, such as https://github.com."""
    name: str
    """OWNER/NAME."""
    remote: str
    """What git calls it: a remote's name, or a URL."""


@dataclass(frozen=True)
class Comment:
    id: str
    """Unique among the reviews and both sorts of comment of one pull request."""
    author: str
    body: str
    url: str
    path: str | None = None
    line: int | None = None
    thread: str | None = None
    """What the forge needs for a reply on the same line."""
    is_by_writer: bool = False
    """The forge said so with the comment. Otherwise `may_write` has to be asked."""


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    url: str
    comments: list[Comment] = field(default_factory=list)


@dataclass(frozen=True)
class ForgeCheck:
    id: str
    name: str
    status: CheckStatus
    summary: str = ""
    url: str = ""


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    head: str
    base_branch: str
    base: str
    may_conflict: bool
    """A hint, since a forge works this out late. Git has the last word."""
