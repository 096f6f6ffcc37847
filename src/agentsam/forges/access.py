"""The user's token, which is read where it is used and never stored, and what it opens."""

import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from agentsam.contracts.errors import AgentsamError
from agentsam.forges import github
from agentsam.forges.api import Api
from agentsam.forges.forge import Forge
from agentsam.forges.gitea import Gitea
from agentsam.forges.locating import GITHUB
from agentsam.forges.records import ForgeRepository
from agentsam.system.project import Project


def connect(project: Project, repository: ForgeRepository, *, to_read: bool = False) -> Forge:
    """`to_read` does without a token where there is none, which is enough for a public issue."""
    token = find_token(repository) if to_read else require_token(repository)
    headers = {"User-Agent": "agentsam"} | ({"Authorization": f"Bearer {token}"} if token else {})
    site, cache = repository.site, reply_cache(project)
    if repository.kind == "gitea":
        return Gitea(repository, Api(f"{site}/api/v1", headers, cache))
    url = "https://api.github.com" if site == GITHUB else f"{site}/api/v3"
    return github.GitHub(repository, Api(url, headers | github.HEADERS, cache))


def reply_cache(project: Project) -> Path:
    return project.ensure_state() / "forge-replies"


def require_token(repository: ForgeRepository) -> str:
    if token := find_token(repository):
        return token
    login = ", or run `gh auth login`" if repository.kind == "github" else ""
    raise AgentsamError(
        "auth_missing",
        f"There is no token for {repository.site}; set {_variables(repository)[0]}{login}.",
    )


def find_token(repository: ForgeRepository) -> str | None:
    for name in _variables(repository):
        if token := os.environ.get(name, "").strip():
            return token
    if repository.kind == "github" and shutil.which("gh"):
        command = ["gh", "auth", "token", "--hostname", urlsplit(repository.site).netloc]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return done.stdout.strip() if done.returncode == 0 else None
    return None


def _variables(repository: ForgeRepository) -> tuple[str, ...]:
    """As `gh` has them, so that a token for github.com goes to no other server."""
    if repository.kind == "gitea":
        return "GITEA_TOKEN", "FORGEJO_TOKEN"
    if repository.site == GITHUB:
        return "GH_TOKEN", "GITHUB_TOKEN"
    return "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"
