"""What a command that may read the user's machine must still not read, and what it may write."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agentsam.system.project import Project

_CREDENTIALS = """
    ~/.ssh ~/.gnupg ~/.netrc ~/.authinfo ~/.password-store ~/.local/share/keyrings
    ~/Library/Cookies ~/.mozilla ~/.config/google-chrome ~/.config/chromium
    ~/.git-credentials ~/.config/git/credentials ~/.git-credential-cache ~/.cache/git/credential
    ~/.config/gh $GH_CONFIG_DIR ~/.config/hub ~/.config/glab-cli ~/.config/tea
    ~/.aws ~/.azure ~/.config/gcloud ~/.kube $KUBECONFIG ~/.oci ~/.config/doctl ~/.fly
    ~/.wrangler ~/.config/.wrangler ~/.terraform.d/credentials.tfrc.json ~/.vault-token
    ~/.config/op ~/.config/sops ~/.config/rclone ~/.docker ~/.config/containers/auth.json
    ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml ~/.gem/credentials
    ~/.m2/settings-security.xml ~/.cache/huggingface/token ~/.pgpass ~/.my.cnf ~/.env
    ~/.bash_history ~/.zsh_history ~/.config/agentsam
"""
# Root's commands own these, and so could read them with no capability at all.
_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/ssh /etc/ssl/private"
# Each runs commands outside any sandbox, or signs for the user.
_SERVICES = """
    /run/docker.sock /run/podman /run/containerd /run/dbus /run/systemd/private $SSH_AUTH_SOCK
"""


@dataclass(frozen=True)
class Confinement:
    """An outside agent's part of a `RuntimeSpec`."""

    state: list[str] = field(default_factory=list)
    """Where it keeps its login and sessions. `expanded` reads them."""
    hosts: list[str] = field(default_factory=list)
    """The only ones that it may reach. With none, it keeps the whole network."""
    readable: list[str] = field(default_factory=list)
    """Credentials that it needs besides, such as those of the cloud that serves its model."""


def expanded(paths: Iterable[str]) -> list[Path]:
    """A path may start with ~ or a variable. Those of a variable that is not set are left out."""
    places = []
    for path in paths:
        first, slash, rest = path.partition("/")
        if first.startswith("$"):
            if not (value := os.environ.get(first[1:])):
                continue
            path = value + slash + rest
        places.append(Path(os.path.expanduser(path)))
        if path.startswith("~/.config/") and (settings := os.environ.get("XDG_CONFIG_HOME")):
            places.append(Path(settings, path.removeprefix("~/.config/")))
    return [place for place in places if place.is_absolute()]


def out_of_sight(project: Project, hidden: Iterable[str]) -> Iterator[Path]:
    """The run store, the repository's own settings, and well-known credentials."""
    from platformdirs import user_config_path

    yield from expanded([*hidden, *f"{_CREDENTIALS} {_SYSTEM_SECRETS} {_SERVICES}".split()])
    yield from (project.state, project.own_files, user_config_path("agentsam"))
    if project.git_folder:
        yield project.git_folder
    for worktree in project.worktrees():
        yield Project(worktree).own_files
    url = os.environ.get("AGENTSAM_DATABASE_URL", "")
    if url.startswith("sqlite:///"):
        store = Path(url.removeprefix("sqlite:///")).resolve()
        yield from store.parent.glob(f"{store.name}*")
    elif url:
        yield Path("/run/postgresql")
    # Not the whole folder: version managers keep programs there.
    session = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    for parent, folders, names in os.walk(session):
        if Path(parent) != session:
            folders.clear()
        yield from (Path(parent, name) for name in names if is_socket(Path(parent, name)))


def own_state(confinement: Confinement) -> list[Path]:
    """Its folders are made if need be: a login that is renewed must not be lost."""
    places = expanded(confinement.state)
    for place in places:
        if not place.suffix and not os.path.lexists(place):
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
    return [place for place in places if place.exists()]


def is_socket(path: Path) -> bool:
    try:
        return stat.S_ISSOCK(path.lstat().st_mode)
    except OSError:
        return False
