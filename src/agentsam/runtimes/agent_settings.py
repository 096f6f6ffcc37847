"""What an agent obeys at its next start, which may be unconfined, and so must not write now."""

import contextlib
import os
from pathlib import Path

from agentsam.runtimes.confinement import Confinement, expanded, own_state

_CLAUDE = "settings.json CLAUDE.md agents/ commands/ hooks/ plugins/ rules/ skills/"
_CODEX = "config.toml hooks.json AGENTS.md AGENTS.override.md agents/ plugins/ rules/ skills/"
_GEMINI = "settings.json GEMINI.md agents/ commands/ extensions/ policies/ skills/"
_OPENCODE = "opencode.json AGENTS.md agents/ commands/ plugins/ skills/ tools/"
# Only what exists can be made read-only, so these are made, empty, where they are missing.
_MADE = {
    "~/.claude": _CLAUDE,
    "$CLAUDE_CONFIG_DIR": _CLAUDE,
    "~/.codex": _CODEX,
    "$CODEX_HOME": _CODEX,
    "~/.gemini": _GEMINI,
    "$GEMINI_CLI_HOME/.gemini": _GEMINI,
    "~/.config/opencode": _OPENCODE,
}
# These are rare, or an empty one would hide another that the user has.
_NOT_MADE = """
    .env settings.local.json trustedFolders.json opencode.jsonc config.json
    agent command local packages plugin prompts tool
"""
_NAMES = {name.rstrip("/") for names in (*_MADE.values(), _NOT_MADE) for name in names.split()}
_SCRIPTS = (".sh", ".py", ".js", ".mjs", ".ts")


class AgentSettings:
    """Those in the state folders of one agent, as they are before it starts."""

    def __init__(self, confinement: Confinement) -> None:
        folders = [place for place in own_state(confinement) if place.is_dir()]
        for written in confinement.state:
            for folder in expanded([written]):
                for name in _MADE.get(written, "").split():
                    _make(folder, name)
        places = {folder / name for folder in folders for name in _NAMES}
        places.update(file for folder in folders for file in folder.iterdir() if _is_script(file))
        self.read_only = sorted(place for place in places if place.exists())
        # No mount can hold a link in its place, or keep a name free.
        self._unheld = {
            place: _link_at(place) for place in places if place.is_symlink() or not place.exists()
        }

    def put_back(self) -> None:
        """What took such a place is renamed and not removed, in case the user wrote it."""
        for place, target in self._unheld.items():
            with contextlib.suppress(OSError):  # another workspace is doing the same
                if target and _link_at(place) == target:
                    continue
                if os.path.lexists(place):
                    place.rename(f"{place}.set-aside-by-agentsam-{os.urandom(3).hex()}")
                if target:
                    place.symlink_to(target)


def _make(folder: Path, name: str) -> None:
    with contextlib.suppress(OSError):  # it exists, or the agent could not make it either
        if name.endswith("/"):
            (folder / name).mkdir()
        else:
            with open(folder / name, "x") as file:
                file.write("{}\n" if name.endswith(".json") else "")


def _is_script(file: Path) -> bool:
    """Such as one that the settings name for a status line."""
    return file.is_file() and (file.suffix in _SCRIPTS or os.access(file, os.X_OK))


def _link_at(place: Path) -> Path | None:
    return place.readlink() if place.is_symlink() else None
