"""Guesses a project's test command from the files on disk. Nothing of the project is run."""

from dataclasses import dataclass
from pathlib import Path

from agentsam.ecosystems.model import Detected
from agentsam.ecosystems.table import detect
from agentsam.system.git import git, split_paths


@dataclass(frozen=True)
class _Folder:
    root: Path
    paths: frozenset[str]

    def text(self, path: str) -> str:
        file = self.root / path
        return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""


def detect_tests(root: Path) -> list[Detected]:
    listing = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root)
    return detect(_Folder(root, frozenset(split_paths(listing))))
