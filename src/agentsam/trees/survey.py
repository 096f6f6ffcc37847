"""What the user's repository holds, asked without writing to it."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.system.git import UNWATCHED, git, setting, split_paths, try_git
from agentsam.system.project import STATE_FOLDER
from agentsam.system.redaction import has_secret_shape, is_secret_file
from agentsam.trees.objects import SUBMODULE, Entry
from agentsam.trees.paths import files_among, folders_of, is_within
from agentsam.trees.refs import resolve
from agentsam.trees.screening import MAX_RESULT_BYTES

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", STATE_FOLDER)
_SECRET_DEPTH = 3  # an ignored folder may hold millions of files
_MOST_SEARCHED_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Survey:
    files: list[str]
    """To be taken from the disk."""
    unwatched: dict[str, Entry]
    """To be taken from the index, since the user told git to overlook their edits."""
    private: list[str]
    """Untracked files that look like secrets."""
    head: str | None
    ignored: list[str]
    dirty: list[str]
    submodules: dict[str, str]
    excludes: str


@dataclass
class _Listing:
    """Paths are from the top of the outermost repository."""

    tracked: set[str] = field(default_factory=set)
    unwatched: dict[str, Entry] = field(default_factory=dict)
    untracked: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    dirty: list[str] = field(default_factory=list)
    submodules: dict[str, str] = field(default_factory=dict)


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
    found = _Listing()
    _list(root, "", found)
    installed = _installed(root, found.untracked, found.tracked)
    untracked = [path for path in found.untracked if not is_within(path, installed)]
    sizes = {path: (root / path).lstat().st_size for path in files_among(root, untracked)}
    secrets = {path for path in sizes if _looks_secret(root, path)}
    large = {path for path, size in sizes.items() if size > MAX_RESULT_BYTES}
    exposed = {path for path in secrets if _is_exposed(path, expose)}
    new = set(untracked) - secrets - large
    files = files_among(root, sorted(found.tracked.difference(found.unwatched) | new))
    ignored = _collapse([*found.ignored, *installed, *exposed, *large], [*files, *found.unwatched])
    return Survey(
        files=files,
        unwatched=found.unwatched,
        private=sorted(secrets - exposed),
        head=resolve(root, "HEAD"),
        ignored=[part for path in ignored for part in _without_secrets(root, path, expose)],
        dirty=sorted({*found.dirty, *new}),
        submodules=found.submodules,
        excludes=_excludes(root),
    )


def _list(root: Path, prefix: str, found: _Listing) -> None:
    """One repository, and then its submodules. What those do not track is environment."""
    folder, unwatched = root / prefix, {}
    for line in split_paths(git("ls-files", "-z", "-v", "--stage", cwd=folder)):
        facts, _, name = line.partition("\t")
        tag, mode, object_id, _ = facts.split()
        path = prefix + name
        if mode != SUBMODULE:
            found.tracked.add(path)
            if tag in UNWATCHED:
                unwatched[path] = Entry(mode, object_id)
        elif (root / path / ".git").exists():
            found.submodules[path] = resolve(root / path, "HEAD") or object_id
            _list(root, f"{path}/", found)
        else:
            found.submodules[path] = object_id
    if unwatched and setting(folder, "core.sparseCheckout"):
        unwatched = {path: unwatched[path] for path in files_among(root, unwatched)}
    found.unwatched |= unwatched
    options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignored=matching")
    for line in split_paths(git("status", *options, "--ignore-submodules=dirty", cwd=folder)):
        state, path = line[:2], prefix + line[3:]
        if state not in ("??", "!!"):
            found.dirty.append(path)
        elif is_cache(path):
            continue
        elif state == "!!" or prefix or path.endswith("/"):  # the last is a nested repository
            found.ignored.append(path.rstrip("/"))
        else:
            found.untracked.append(path)


def _looks_secret(root: Path, path: str) -> bool:
    file = root / path
    if file.is_symlink():
        return False
    if is_secret_file(path):
        return True
    is_small = file.stat().st_size <= _MOST_SEARCHED_BYTES and os.access(file, os.R_OK)
    return is_small and has_secret_shape(file.read_text("latin-1"))


def _is_exposed(path: str, expose: Sequence[str]) -> bool:
    return any(fnmatchcase(path, pattern.removeprefix("./").rstrip("/")) for pattern in expose)


def _installed(root: Path, untracked: list[str], tracked: set[str]) -> set[str]:
    """Environments that nobody told git to ignore. In a snapshot they would lead back here."""
    folders = {folder for path in untracked for folder in folders_of(path)}
    if not (found := {folder for folder in folders if is_dependencies(root / folder)}):
        return set()
    return found - {folder for path in tracked for folder in folders_of(path)}


def _collapse(ignored: list[str], files: list[str]) -> list[str]:
    """A folder that ignores itself, as virtual environments do, counts as one path."""
    folders = {path.removesuffix("/.gitignore") for path in ignored}
    places = {*ignored, *(folders - {folder for file in files for folder in folders_of(file)})}
    return sorted(path for path in places if not is_within(path.rpartition("/")[0], places))


def _without_secrets(root: Path, path: str, expose: Sequence[str], depth: int = 0) -> Iterator[str]:
    """The path itself, or the parts of it that remain when likely secrets are left out."""
    place = root / path
    if _is_exposed(path, expose) or is_dependencies(place):
        yield path
    elif not is_secret_file(path):
        children = []
        if depth < _SECRET_DEPTH and not place.is_symlink() and place.is_dir():
            names = os.listdir(place) if os.access(place, os.R_OK | os.X_OK) else []
            children = [f"{path}/{name}" for name in sorted(names)]
        parts = [part for c in children for part in _without_secrets(root, c, expose, depth + 1)]
        if parts == children:
            yield path
        else:
            yield from (part for part in parts if not part.endswith("/.git"))


def _excludes(root: Path) -> str:
    """The ignore rules that are kept outside the tree."""
    configured = try_git("config", "--path", "core.excludesFile", cwd=root).stdout
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    own = git("rev-parse", "--git-path", "info/exclude", cwd=root)
    files = (os.fsdecode(configured).strip() or settings / "git/ignore", os.fsdecode(own).strip())
    found = [root / file for file in files if (root / file).is_file()]
    return "\n".join(file.read_text("utf-8-sig", errors="replace") for file in found)
