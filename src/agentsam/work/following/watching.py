"""Looking at a pull request, and sleeping until it changes."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.values import Duration
from agentsam.engine.run import Run
from agentsam.forges import branches
from agentsam.forges.access import connect
from agentsam.forges.forge import signature_of
from agentsam.forges.records import Comment, ForgeCheck, ForgeRepository, Pull
from agentsam.forges.wakeups import wakeup_key
from agentsam.system.project import Project

_FOR_EVER = "36500d"
_REFUSALS = ("auth_missing", "permission_denied", "forge_refused")


@dataclass(frozen=True)
class Sight:
    pull: Pull
    head: str
    """As git has it. The forge's API may lag behind a push."""
    checks: list[ForgeCheck]
    requests: list[Comment]
    """New, and by people who may write to the repository."""
    ignored: list[Comment]
    fingerprint: str


def look(
    project: Project, repository: ForgeRepository, number: int, branch: str, seen: set[str]
) -> Sight:
    with connect(project, repository) as forge:
        pull = forge.pull(number)
        checks, comments = forge.checks(pull.head), forge.comments(number)
        fingerprint = _fingerprint(pull, checks, comments)
        head = (pull.state == "open" and branches.tip(project, repository, branch)) or pull.head
        new = [c for c in comments if c.id not in seen and not signature_of(c)]
        writers = {author for author in {c.author for c in new} if forge.may_write(author)}
    requests = [c for c in new if c.is_by_writer or c.author in writers]
    ignored = [c for c in new if c not in requests]
    return Sight(pull, head, checks if head == pull.head else [], requests, ignored, fingerprint)


def has_changed(root: Path, repository: ForgeRepository, number: int, fingerprint: str) -> bool:
    """A poller's check. Runs store its name."""
    with connect(Project(root), repository) as forge:
        pull = forge.pull(number)
        return fingerprint != _fingerprint(pull, forge.checks(pull.head), forge.comments(number))


def has_ended(root: Path, repository: ForgeRepository, number: int) -> bool:
    """A poller's check. Runs store its name."""
    with connect(Project(root), repository) as forge:
        return forge.pull(number).state != "open"


async def poll(
    run: Run, name: str, interval: Duration, check: Callable[..., bool], *arguments: Any
) -> bool:
    """False if the forge refuses. The next look then fails the run, where a retry goes on."""
    root = run.project.root  # a path keeps the poller on this host, where the token is
    try:
        await run.poll(
            name,
            check,
            root,
            *arguments,
            interval=interval,
            max_interval=interval,
            timeout=_FOR_EVER,
        )
    except AgentsamError as error:
        if error.code not in _REFUSALS:
            raise
        return False
    return True


def wakeups(
    run: Run, name: str, repository: ForgeRepository, sight: Sight
) -> dict[str, Coroutine[Any, Any, Any]]:
    """A wait for each thing that a webhook may speak of."""
    subjects = {
        "pull": sight.pull.number,
        "commit": sight.head,
        "base": f"refs/heads/{sight.pull.base_branch}",
    }
    return {
        label: run.wait_for_event(
            wakeup_key(repository.name, subject), name=f"{name}/{label}", timeout=_FOR_EVER
        )
        for label, subject in subjects.items()
    }


def _fingerprint(pull: Pull, checks: list[ForgeCheck], comments: list[Comment]) -> str:
    """A base that moves is news only while it conflicts."""
    facts = [
        (pull.state, pull.head, pull.base_branch, pull.may_conflict and pull.base),
        sorted((check.name, check.status) for check in checks),
        sorted(comment.id for comment in comments if not signature_of(comment)),
    ]
    return sha256(repr(facts).encode()).hexdigest()
