"""Fetching and pushing. Nothing here can force a push."""

import subprocess
from urllib.parse import urlsplit

from agentsam.contracts.errors import AgentsamError
from agentsam.forges.access import find_token
from agentsam.forges.records import ForgeRepository
from agentsam.system.git import try_git
from agentsam.system.project import Project

_SECONDS = 900
# The token goes through the environment, since anyone can read a process's arguments.
_HELPER = '!f() { echo username=x-access-token; echo "password=$AGENTSAM_FORGE_TOKEN"; }; f'


def tip(project: Project, repository: ForgeRepository, branch: str) -> str | None:
    """The commit of the forge's branch. None if it has no such branch."""
    ref = f"refs/heads/{branch}"
    listed = _checked(_git(project, repository, "ls-remote", "--", repository.remote, ref))
    commits = dict(line.split("\t")[::-1] for line in listed.splitlines())
    return commits.get(ref)


def fetch(project: Project, repository: ForgeRepository, branch: str) -> str | None:
    """`tip`, with its history brought here. No ref of the user's moves."""
    commit = tip(project, repository, branch)
    if commit:
        options = "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="
        source = repository.remote, f"refs/heads/{branch}"
        _checked(_git(project, repository, "fetch", *options, "--", *source))
    return commit


def push(project: Project, repository: ForgeRepository, commit: str, branch: str) -> bool:
    """False if the branch has gained a commit that `commit` lacks."""
    # Hooks are off, and it is a hook that would send these.
    if project.git_folder and (project.git_folder / "lfs/objects").is_dir():
        _checked(_git(project, repository, "lfs", "push", repository.remote, commit))
    options = "--porcelain", "--no-follow-tags", "--recurse-submodules=check"
    target = f"{commit}:refs/heads/{branch}"
    done = _git(project, repository, "push", *options, "--", repository.remote, target)
    if b"\t[rejected]" in done.stdout:
        return False
    if b"submodule paths contain changes" in done.stderr:
        problem = "The change has a commit in a submodule; push that submodule's branch first."
        raise AgentsamError("blocked", problem)
    if b"\t[remote rejected]" in done.stdout:
        reason = done.stderr.decode(errors="replace").strip()
        raise AgentsamError("forge_refused", f"{repository.site} refused the push: {reason}")
    _checked(done)
    return True


def _git(
    project: Project, repository: ForgeRepository, *arguments: str
) -> subprocess.CompletedProcess[bytes]:
    """Over HTTP the token is used, and the user's helpers are not offered it to store."""
    token, site = find_token(repository), urlsplit(repository.site)
    key = f"credential.{site.scheme}://{site.netloc}.helper"
    settings = ("-c", f"{key}=", "-c", f"{key}={_HELPER}") if token else ()
    env = {"AGENTSAM_FORGE_TOKEN": token or ""}
    try:
        return try_git(*settings, *arguments, cwd=project.root, env=env, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise AgentsamError(
            "timeout", f"git {arguments[0]} took over {_SECONDS} seconds."
        ) from None


def _checked(done: subprocess.CompletedProcess[bytes]) -> str:
    """Transient, since git does not tell a network's failure from any other."""
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()
        raise AgentsamError("transport_unreachable", f"git cannot reach the forge: {reason}")
    return done.stdout.decode(errors="replace")
