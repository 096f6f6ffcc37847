"""Where a project keeps its state and its settings."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from agentsam.contracts.errors import invalid, suggestion

T = TypeVar("T")
SETTINGS_FILE = "agentsam.toml"
STATE_FOLDER = ".agentsam"
_MARKERS = ((".git",), (SETTINGS_FILE, STATE_FOLDER))

# Each layer validates its own section when it first needs it.
SECTIONS = (
    "agent",
    "breakers",
    "commands",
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
    def state(self) -> Path:
        return self.root / STATE_FOLDER

    @property
    def snapshots(self) -> Path:
        """The private bare repository that holds every tree which a run has seen."""
        return self.state / "snapshots.git"

    def ensure_state(self) -> Path:
        ignore = self.state / ".gitignore"
        if not ignore.exists():
            try:
                self.state.mkdir(mode=0o700, exist_ok=True)
                ignore.write_text("*\n")
            except OSError as error:
                raise invalid(f"Cannot create {self.state}: {error.strerror}.") from None
        return self.state

    @cached_property
    def settings(self) -> dict[str, Any]:
        try:
            settings = tomllib.loads((self.root / SETTINGS_FILE).read_text("utf-8-sig"))
        except FileNotFoundError:
            return self.defaults
        except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            raise invalid(f"{SETTINGS_FILE} cannot be read as UTF-8 TOML: {error}.") from None
        for name in settings:
            if name not in SECTIONS:
                hint = suggestion(name, SECTIONS)
                raise invalid(f"{SETTINGS_FILE}: unknown section {name!r}.{hint}")
        return self.defaults | settings

    def section(self, name: str, kind: type[T]) -> T:
        """One validated section of the settings, or `kind()` where it is absent."""
        if name not in self.settings:
            return kind()
        from agentsam.contracts.authored import dotted, parse_authored  # pydantic is slow to load

        return parse_authored(
            kind, self.settings[name], lambda at: f"{SETTINGS_FILE}: {dotted((name, *at))}"
        )
