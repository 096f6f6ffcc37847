"""This host's copies of repositories that are not its project."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.system.git import git, try_git
from agentsam.system.locks import locked
from agentsam.system.project import Project
from agentsam.trees.paths import remove

_WITH_SECRET = re.compile(r"https?://[^/]*@|[a-z+]+://[^/]*:[^/]*@", re.IGNORECASE)
_REMOTE = re.compile(r"[^/]+:.*")  # git's rule: a colon before the first slash
_LATEST = "refs/remotes/origin/latest"


def locate(home: Project, repository: str) -> tuple[str, str]:
    """The URL, and the branch or tag that is named after its "#"."""
    url, _, ref = repository.strip().partition("#")
    if _WITH_SECRET.match(repository.strip()):
        raise invalid("A repository's URL is stored, so leave its secret to a credential helper.")
    if not url or url.startswith("-") or not repository.strip().isprintable():
        raise invalid(f"{repository!r} is not a git URL or a path.")
    if ref and try_git("check-ref-format", "--branch", ref, cwd=home.root).returncode:
        raise invalid(f"{ref!r} cannot be the name of a branch or tag.")
    if not _REMOTE.fullmatch(url):
        url = str((home.root / Path(url).expanduser()).resolve())
    return url, ref or "HEAD"


def clone_of(home: Project, location: str) -> Project:
    """Named as the repository is, since that name shows in workspaces."""
    last = re.split(r"[/:]", location.rstrip("/"))[-1].removesuffix(".git")
    name = re.sub(r"[^\w.@+-]", "_", last).strip(".") or "repository"
    key = sha256(location.encode(errors="replace")).hexdigest()[:16]
    return Project(home.ensure_state() / "repositories" / key / name)


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Among this host's threads and processes."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock"):
        yield


@contextlib.contextmanager
def opened(clone: Project) -> Iterator[None]:
    with exclusive(clone.root.parent):
        clone.root.mkdir(exist_ok=True)
        clone.root.touch()  # its time tells `prune` that it is in use
        if not (clone.root / ".git/agentsam-clone").exists():
            git("init", "-q", cwd=clone.root)
            git("config", "gc.auto", "0", cwd=clone.root)  # older runs' commits are on no branch
            (clone.root / ".git/agentsam-clone").touch()
        for left_by_a_crash in ("index.lock", "HEAD.lock"):
            (clone.root / ".git" / left_by_a_crash).unlink(missing_ok=True)
        yield


def prune(home: Project, needed: Iterable[str], unused_since: float) -> None:
    """Removes the clones of all other locations, unless they have been opened since that time."""
    kept = {clone_of(home, location).root for location in needed}
    for root in set(home.state.glob("repositories/*/[!.]*")) - kept:
        with exclusive(root.parent), contextlib.suppress(FileNotFoundError):
            if root.stat().st_mtime < unused_since:
                # First out of the way, so that a crash leaves no half of a clone to be used.
                remove(root.rename(home.state / f"draft-{uuid4().hex}"))


def has_commit(project: Project, commit: str) -> bool:
    if not (project.root / ".git").exists():
        return False
    return try_git("cat-file", "-e", f"{commit}^{{commit}}", cwd=project.root).returncode == 0


def remote(clone: Project, command: str, url: str, *refs: str) -> str:
    """Transient, since git does not tell a network's failure from any other."""
    done = try_git(command, "-q", "--", url, *refs, cwd=clone.root)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise AgentsamError("transport_unreachable", f"git {command} {url} failed: {reason}")
    return done.stdout.decode(errors="replace")


def check_out(clone: Project, commit: str) -> None:
    git("checkout", "-q", "--force", "--detach", commit, cwd=clone.root)
    git("clean", "-qffdx", cwd=clone.root)


@contextlib.contextmanager
def latest(home: Project, url: str, ref: str) -> Iterator[Project]:
    """The clone with `ref` checked out. Settings that the repository lacks are those of `home`."""
    clone = clone_of(home, url)
    with opened(clone):
        remote(clone, "fetch", url, f"+{ref}:{_LATEST}")
        check_out(clone, _LATEST)
        yield Project(clone.root, home.settings)


def fetch_commit(clone: Project, url: str, commit: str) -> None:
    """Not every server gives out a commit by its id."""
    remote(clone, "fetch", url, "+refs/heads/*:refs/remotes/all/*", "+refs/tags/*:refs/tags/*")
    if not has_commit(clone, commit):
        remote(clone, "fetch", url, commit)


def fetch_branch(clone: Project, url: str, branch: str) -> None:
    """Makes the clone's branch what the remote's is, also if that is absent."""
    ref = f"refs/heads/{branch}"
    if remote(clone, "ls-remote", url, ref):
        remote(clone, "fetch", url, f"+{ref}:{ref}")
    else:
        git("update-ref", "-d", ref, cwd=clone.root)
