"""What the user's repository holds, asked without writing to it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.system.git import git, split_paths, try_git
from agentsam.system.project import STATE_FOLDER
from agentsam.system.redaction import is_secret_file
from agentsam.trees.objects import SUBMODULE
from agentsam.trees.paths import files_among, folders_of, is_within

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", STATE_FOLDER)
_SECRET_DEPTH = 3  # an ignored folder may hold millions of files


@dataclass(frozen=True)
class Survey:
    files: list[str]
    head: str | None
    ignored: list[str]
    dirty: list[str]
    submodules: dict[str, str]
    excludes: str


def is_cache(path: str) -> bool:
    """Never part of a snapshot unless git tracks it: bytecode could stand in for the source."""
    return any(part in _CACHES for part in path.split("/"))


def is_dependencies(folder: Path) -> bool:
    """A folder that a package manager filled."""
    marks = ("pyvenv.cfg", "conda-meta")
    return folder.name == "node_modules" or any(os.path.exists(folder / m) for m in marks)


def is_build_cache(folder: Path) -> bool:
    return os.path.exists(folder / "CACHEDIR.TAG") and not is_dependencies(folder)


def survey(root: Path, expose: Sequence[str]) -> Survey:
    if not (root / ".git").exists():
        raise invalid(f"{root} is not in a git repository; run `git init` there first.")
    tracked, submodules = set(), {}
    for line in split_paths(git("ls-files", "-z", "--stage", cwd=root)):
        facts, _, path = line.partition("\t")
        mode, commit, _ = facts.split()
        if mode == SUBMODULE:
            is_present = (root / path / ".git").exists()
            submodules[path] = (_head(root / path) if is_present else None) or commit
        else:
            tracked.add(path)
    untracked, dirty, ignored = [], [], list(submodules)
    options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignored=matching")
    for line in split_paths(git("status", *options, "--ignore-submodules=dirty", cwd=root)):
        state, path = line[:2], line[3:]
        if state not in ("??", "!!"):
            dirty.append(path)
        elif is_cache(path):
            continue
        elif state == "!!" or path.endswith("/"):  # the second is a nested repository
            ignored.append(path.rstrip("/"))
        else:
            untracked.append(path)
    if installed := _installed(root, untracked, tracked):
        untracked = [path for path in untracked if not is_within(path, installed)]
        ignored += installed
    files = files_among(root, sorted({*tracked, *untracked}))
    shown = [
        part for path in _collapse(ignored, files) for part in _without_secrets(root, path, expose)
    ]
    return Survey(
        files, _head(root), shown, sorted({*dirty, *untracked}), submodules, _excludes(root)
    )


def _installed(root: Path, untracked: list[str], tracked: set[str]) -> set[str]:
    """Environments that nobody told git to ignore. In a snapshot they would lead back here."""
    found = {f for f in {f for p in untracked for f in folders_of(p)} if is_dependencies(root / f)}
    return found and found - {folder for path in tracked for folder in folders_of(path)}


def _head(root: Path) -> str | None:
    return try_git("rev-parse", "-q", "--verify", "HEAD", cwd=root).stdout.decode().strip() or None


def _collapse(ignored: list[str], files: list[str]) -> list[str]:
    """A folder that ignores itself, as virtual environments do, counts as one path."""
    folders = {path.removesuffix("/.gitignore") for path in ignored}
    places = {*ignored, *(folders - {folder for file in files for folder in folders_of(file)})}
    return sorted(path for path in places if not is_within(path.rpartition("/")[0], places))


def _without_secrets(root: Path, path: str, expose: Sequence[str], depth: int = 0) -> Iterator[str]:
    """The path itself, or the parts of it that remain when likely secrets are left out."""
    place = root / path
    if any(
        fnmatchcase(path, pattern.removeprefix("./").rstrip("/")) for pattern in expose
    ) or is_dependencies(place):
        yield path
    elif not is_secret_file(path):
        children = []
        if depth < _SECRET_DEPTH and not place.is_symlink() and place.is_dir():
            names = os.listdir(place) if os.access(place, os.R_OK | os.X_OK) else []
            children = [f"{path}/{name}" for name in sorted(names)]
        parts = [part for c in children for part in _without_secrets(root, c, expose, depth + 1)]
        yield from [path] if parts == children else (p for p in parts if not p.endswith("/.git"))


def _excludes(root: Path) -> str:
    """The ignore rules that are kept outside the tree."""
    configured = try_git("config", "--path", "core.excludesFile", cwd=root).stdout
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    own = git("rev-parse", "--git-path", "info/exclude", cwd=root)
    files = (os.fsdecode(configured).strip() or settings / "git/ignore", os.fsdecode(own).strip())
    found = [root / file for file in files if (root / file).is_file()]
    return "\n".join(file.read_text("utf-8-sig", errors="replace") for file in found)
