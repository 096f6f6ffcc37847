"""Where a project keeps its state and its settings."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from agentsam.contracts.errors import invalid, suggestion

T = TypeVar("T")
SETTINGS_FILE = "agentsam.toml"
STATE_FOLDER = ".agentsam"
APPLYING = "applying-"
_STATE = re.compile(
    r"(?is)\.agentsam(/(runs\.db|snapshots\.git|cargoes|delivered|knowledge|background)\b.*)?"
)
_MARKERS = ((".git",), (SETTINGS_FILE, STATE_FOLDER))

# Each layer validates its own section when it first needs it.
SECTIONS = (
    "agent",
    "breakers",
    "commands",
    "forge",
    "hooks",
    "knowledge",
    "mcp",
    "queues",
    "runtimes",
    "server",
    "task",
    "timeouts",
    "transport",
)


@dataclass(frozen=True)
class Project:
    root: Path
    defaults: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The sections to use where its settings have none."""
    settings_content: bytes | None = field(default=None, compare=False, repr=False)
    """Read in place of the settings file, which a change under judgement may have edited."""

    @staticmethod
    def find(start: Path | str = ".") -> Project:
        """The enclosing git working tree; without one, the nearest folder with our files."""
        here = Path(start).resolve()
        for markers in _MARKERS:
            for folder in (here, *here.parents):
                if any((folder / marker).exists() for marker in markers):
                    return Project(folder)
        return Project(here)

    @property
    def exists(self) -> bool:
        """False for a plain folder, which `find` falls back on."""
        return any((self.root / marker).exists() for markers in _MARKERS for marker in markers)

    @property
    def git_folder(self) -> Path | None:
        """The `.git` that all worktrees of the repository share. None outside a repository."""
        if self._git_folder is None:
            vars(self).pop("_git_folder", None)  # `git init` may yet be run
            return None
        return self._git_folder

    @cached_property
    def _git_folder(self) -> Path | None:
        folder = self.root / ".git"
        if folder.is_file():
            folder = _named_in(folder, "gitdir: ")
        if (folder / "commondir").is_file():
            folder = _named_in(folder / "commondir")
        return folder.resolve() if folder.is_dir() else None

    @property
    def own_files(self) -> Path:
        """For users' hooks and hidden gates, which no snapshot holds."""
        return self.root / STATE_FOLDER

    @property
    def state(self) -> Path:
        """Inside `.git`, where no command that tidies a working tree reaches."""
        shared = self.git_folder
        return shared / "agentsam" if shared else self.own_files

    @property
    def snapshots(self) -> Path:
        """The private bare repository that holds every tree which a run has seen."""
        return self.state / "snapshots.git"

    @property
    def apply_note(self) -> Path:
        """Exists while a result is being merged into this working tree, or if that was killed."""
        return self.state / f"{APPLYING}{sha256(bytes(self.root)).hexdigest()[:16]}.json"

    def folder_here(self) -> str:
        """Where the command was typed, from the top of the project. Outside it, that is the top."""
        here = Path.cwd().resolve()
        return here.relative_to(self.root).as_posix() if here.is_relative_to(self.root) else ""

    def worktrees(self) -> list[Path]:
        """The top folders of all worktrees of the repository, the main one first."""
        if not (shared := self.git_folder):
            return []
        found = [shared.parent] if shared.name == ".git" else []
        for link in sorted(shared.glob("worktrees/*/gitdir")):
            with contextlib.suppress(OSError):  # it is being removed
                found.append(_named_in(link).resolve().parent)
        tops = dict.fromkeys([*found, self.root])
        return [top for top in tops if Project(top).git_folder == shared]

    def in_worktree(self, url: str | None) -> Project:
        """The worktree at this file URL, or this one where that is gone."""
        if url is None or url == self.url:
            return self
        other = Project(Path(os.fsdecode(unquote_to_bytes(url.removeprefix("file://")))))
        return other if self.git_folder and other.git_folder == self.git_folder else self

    @cached_property
    def url(self) -> str:
        return self.root.absolute().as_uri()

    def ensure_state(self) -> Path:
        try:
            self.state.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise invalid(f"Cannot create {self.state}: {error.strerror}.") from None
        self.gather_state()
        return self.state

    def gather_state(self) -> None:
        """Has git ignore `.agentsam/`, and brings what 0.1.0 kept in those of all worktrees."""
        if not (self.own_files / ".gitignore").exists() and self.may_hold_former_state:
            with contextlib.suppress(OSError):
                (self.own_files / ".gitignore").write_text("*\n")
        for folder in list(self._former_states):
            from agentsam.system.former_state import move_files

            try:
                self.state.mkdir(mode=0o700, exist_ok=True)
                move_files(folder, self.state)
            except OSError as error:
                raise invalid(f"Cannot move {folder} to {self.state}: {error}.") from None
        self._former_states.clear()

    @cached_property
    def _former_states(self) -> list[Path]:
        projects = map(Project, self.worktrees())
        return [project.own_files for project in projects if project.may_hold_former_state]

    @property
    def may_hold_former_state(self) -> bool:
        """State that git tracks came with a commit, perhaps a stranger's, and is never taken in."""
        if not self.own_files.is_dir():
            return False
        if not self.git_folder:
            return True
        from agentsam.system.git import split_paths, try_git

        listing = try_git("ls-files", "-z", "--", f":(icase){STATE_FOLDER}", cwd=self.root)
        return not any(_STATE.fullmatch(path) for path in split_paths(listing.stdout))

    @cached_property
    def settings(self) -> dict[str, Any]:
        content = self.settings_content
        try:
            if content is None:
                content = (self.root / SETTINGS_FILE).read_bytes()
            import tomllib  # only once there is something to read

            settings = tomllib.loads(content.decode("utf-8-sig"))
        except FileNotFoundError:
            self.refuse_misnamed_settings()
            return self.defaults
        except (OSError, ValueError) as error:
            raise invalid(f"{SETTINGS_FILE} cannot be read as UTF-8 TOML: {error}.") from None
        for name in settings:
            if name not in SECTIONS:
                hint = suggestion(name, SECTIONS)
                raise invalid(f"{SETTINGS_FILE}: unknown section {name!r}.{hint}")
        # `init` writes an [agent] that holds only comments, which must not hide the default.
        return settings | {name: s for name, s in self.defaults.items() if not settings.get(name)}

    def refuse_misnamed_settings(self) -> None:
        """Where letter case does not count, as on macOS, such a file would be obeyed."""
        for file in self.root.glob("*.[tT][oO][mM][lL]"):
            if file.name != SETTINGS_FILE and file.name.lower().lstrip(".") == SETTINGS_FILE:
                raise invalid(f"{file.name} is not read; rename it to {SETTINGS_FILE}.")

    def section(self, name: str, kind: type[T]) -> T:
        """One validated section of the settings, or `kind()` where it is absent."""
        if name not in self.settings:
            return kind()
        from agentsam.contracts.authored import dotted, parse_authored  # pydantic is slow to load

        return parse_authored(
            kind, self.settings[name], lambda at: f"{SETTINGS_FILE}: {dotted((name, *at))}"
        )


def _named_in(link: Path, prefix: str = "") -> Path:
    """The folder that one of git's link files leads to."""
    return link.parent / os.fsdecode(link.read_bytes()).rstrip("\r\n").removeprefix(prefix)
