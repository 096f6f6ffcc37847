"""From a git remote to its forge, and from what a user types to an issue."""

import re
from urllib.parse import urlsplit

import httpx

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.forges.records import ForgeRepository, Kind
from agentsam.forges.settings import forge_settings
from agentsam.system.git import try_git
from agentsam.system.project import Project

GITHUB = "https://github.com"
_SCP = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")
_NAME = re.compile(r"[\w.-]+/[\w.-]+", re.ASCII)
_ISSUE = re.compile(r"(?:(.*?)(?:#|/issues/))?([1-9][0-9]{0,9})/?(?:[#?].*)?")


def locate(project: Project, url: str | None = None) -> ForgeRepository:
    """The repository at `url`, or else at the project's remote."""
    settings = forge_settings(project)
    remote = url or settings.remote
    site, name = _split(url or _url_of(project, remote))
    if not url:  # the settings of a repository that was only named must not redirect the token
        site = (settings.url or site).rstrip("/")
    if not site or not _NAME.fullmatch(name):
        raise invalid(f"The remote {remote} is not on a forge: its URL names no HOST/OWNER/NAME.")
    return ForgeRepository(settings.kind or _kind_of(site), site, name, remote)


def issue_number(repository: ForgeRepository, reference: str) -> int:
    """12, #12, OWNER/NAME#12 or the issue's URL."""
    found = _ISSUE.fullmatch(reference.strip())
    if not found:
        raise invalid(f"{reference!r} is not an issue; give its number or its URL.")
    own = "", repository.name.lower(), f"{repository.site}/{repository.name}".lower()
    if (found[1] or "").lower() not in own:
        raise invalid(f"{reference} is not an issue of {repository.site}/{repository.name}.")
    return int(found[2])


def github_api(site: str) -> str:
    return site.replace("://", "://api.", 1) if _is_hosted_by_github(site) else f"{site}/api/v3"


def _is_hosted_by_github(site: str) -> bool:
    return site == GITHUB or bool(re.fullmatch(r"https://[\w-]+\.ghe\.com", site))


def _url_of(project: Project, remote: str) -> str:
    found = try_git("remote", "get-url", "--", remote, cwd=project.root)
    if found.returncode:
        raise invalid(
            f"The repository has no remote named {remote}; add it, or set remote under [forge]."
        )
    return found.stdout.decode(errors="replace").strip()


def _split(url: str) -> tuple[str, str]:
    """The site, without any password, and OWNER/NAME."""
    if scp := _SCP.fullmatch(url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    parts = urlsplit(url)
    folders = parts.path.strip("/").removesuffix(".git").split("/")
    name = "/".join(folders[-2:])
    if parts.hostname in ("github.com", "www.github.com", "ssh.github.com"):
        return GITHUB, name
    if parts.scheme in ("http", "https"):  # a Gitea may be served under a path
        host = parts.netloc.rpartition("@")[2]
        return "/".join([f"{parts.scheme}://{host}", *folders[:-2]]), name
    return f"https://{parts.hostname}" if parts.hostname else "", name


def _kind_of(site: str) -> Kind:
    """Asked without a token, since we do not know yet which one is this server's."""
    if _is_hosted_by_github(site):
        return "github"
    try:
        gitea = httpx.get(f"{site}/api/v1/version", timeout=30)
        is_json = "json" in gitea.headers.get("content-type", "")
        is_github = "x-github-request-id" in gitea.headers
        if gitea.status_code in (200, 401, 403) and is_json and not is_github:
            return "gitea"
        if "x-github-request-id" in httpx.get(f"{site}/api/v3/meta", timeout=30).headers:
            return "github"
    except (httpx.RequestError, httpx.InvalidURL) as error:
        problem = f"{site} cannot be reached ({type(error).__name__}); is url under [forge] right?"
        raise AgentsamError("transport_unreachable", problem) from None
    raise invalid(f"{site} answers as neither GitHub nor Gitea; set url and kind under [forge].")
