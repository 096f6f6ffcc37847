"""The few refs that agentsam writes in the user's repository."""

import contextlib
from pathlib import Path

from agentsam.system.git import git, try_git
from agentsam.system.locks import locked
from agentsam.system.project import Project

_PINS = "refs/agentsam/starts"


def resolve(root: Path, name: str) -> str | None:
    found = try_git("rev-parse", "-q", "--verify", "--end-of-options", name, cwd=root)
    # Git prints the ends of a range although it fails, and "^ID" for "^NAME".
    named = found.stdout.decode().strip()
    return named if found.returncode == 0 and named.isalnum() else None


def is_ancestor(root: Path, older: str, newer: str) -> bool:
    return try_git("merge-base", "--is-ancestor", older, newer, cwd=root).returncode == 0


def create_ref(project: Project, ref: str, commit: str, submodule: str = "") -> None:
    """Fails if it exists. The name must be one of ours."""
    with locked(project.ensure_state() / "refs.lock"):
        _create(project.root / submodule, ref, commit)


def pin(project: Project, holder: str, commit: str) -> None:
    """Keeps a run's starting commit from git's collector, should the user amend or drop it."""
    with locked(project.ensure_state() / "refs.lock"):
        holders = project.state / "pins" / commit
        holders.mkdir(parents=True, exist_ok=True)
        (holders / holder).touch()
        if not resolve(project.root, f"{_PINS}/{commit}"):
            _create(project.root, f"{_PINS}/{commit}", commit)


def unpin(project: Project, holder: str) -> None:
    for mark in project.state.glob(f"pins/*/{holder}"):
        with locked(project.state / "refs.lock"):
            mark.unlink(missing_ok=True)
            if mark.parent.exists() and not any(mark.parent.iterdir()):
                try_git("update-ref", "-d", f"{_PINS}/{mark.parent.name}", cwd=project.root)
                mark.parent.rmdir()


def _create(root: Path, ref: str, commit: str) -> None:
    # We write one at a time, and nobody else writes these, so a lock was left by a killed process.
    if folder := Project(root).git_folder:
        # Under the reftable format no ref has a file, and `refs/heads` is not a folder.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            (folder / f"{ref}.lock").unlink()
    git("update-ref", ref, commit, "", cwd=root)
