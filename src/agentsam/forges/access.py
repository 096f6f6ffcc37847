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
from agentsam.forges.locating import GITHUB, github_api
from agentsam.forges.records import ForgeRepository
from agentsam.system.project import Project

_GITHUB = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GITEA = ("GITEA_TOKEN", "FORGEJO_TOKEN")


def connect(project: Project, repository: ForgeRepository, *, to_read: bool = False) -> Forge:
    """`to_read` does without a token where there is none, which is enough for a public issue."""
    token = find_token(repository) if to_read else require_token(repository)
    headers = {"User-Agent": "agentsam"} | ({"Authorization": f"Bearer {token}"} if token else {})
    site, cache = repository.site, reply_cache(project)
    if repository.kind == "gitea":
        return Gitea(repository, Api(f"{site}/api/v1", headers, cache))
    return github.GitHub(repository, Api(github_api(site), headers | github.HEADERS, cache))


def reply_cache(project: Project) -> Path:
    return project.ensure_state() / "forge-replies"


def require_token(repository: ForgeRepository) -> str:
    if token := find_token(repository):
        return token
    raise AgentsamError("auth_missing", lack_of_token(repository))


def lack_of_token(repository: ForgeRepository) -> str:
    names, host_variable = _variables(repository)
    site = urlsplit(repository.site)
    host = site.netloc if site.scheme == "https" else f"{site.scheme}://{site.netloc}"
    if host_variable and (given := next(filter(os.environ.get, names), None)):
        return (
            f"{given} is sent only to the server that {host_variable} names. If it is for"
            f" {repository.site}, set {host_variable}={host}."
        )
    wanted = f"{names[0]} and {host_variable}={host}" if host_variable else names[0]
    login = ", or run `gh auth login`" if repository.kind == "github" else ""
    return f"There is no token for {repository.site}; set {wanted}{login}."


def find_token(repository: ForgeRepository) -> str | None:
    """A remote or a setting may come from a stranger, so neither says where a token may go."""
    names, host_variable = _variables(repository)
    if host_variable is None or _origin(os.environ.get(host_variable)) == _origin(repository.site):
        for name in names:
            if token := os.environ.get(name, "").strip():
                return token
    site = urlsplit(repository.site)
    if repository.kind == "github" and site.scheme == "https" and shutil.which("gh"):
        return _login_of_gh(site.netloc)
    return None


def _login_of_gh(host: str) -> str | None:
    """Without the variables, which `gh` would hand over for any host."""
    env = {n: value for n, value in os.environ.items() if n not in (*_GITHUB, *_ENTERPRISE)}
    command = ["gh", "auth", "token", "--hostname", host]
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return done.stdout.strip() if done.returncode == 0 else None


def _variables(repository: ForgeRepository) -> tuple[tuple[str, ...], str | None]:
    """Those that may hold the token, and the one that names its server."""
    if repository.kind == "gitea":
        return _GITEA, "GITEA_HOST"
    return (_GITHUB, None) if repository.site == GITHUB else (_ENTERPRISE, "GH_HOST")


def _origin(address: str | None) -> str:
    """A bare host is one that is reached over HTTPS."""
    address = (address or "").strip().lower()
    scheme, _, rest = address.partition("://") if "://" in address else ("https", "", address)
    host = rest.partition("/")[0].removesuffix(":443" if scheme == "https" else ":80")
    return f"{scheme}://{host}"
