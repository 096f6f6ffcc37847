"""What git would put on disk for entries of the user's repository, written to another folder."""

import os
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from agentsam.system.git import git, join_paths, try_git
from agentsam.trees.objects import SUBMODULE, Entry, list_tree, temporary_index
from agentsam.trees.refs import resolve


def write_commit(root: Path, commit: str, target: Path) -> tuple[list[str], dict[str, str]]:
    """Returns the files, and the commit of each submodule. One that is not here stays empty."""
    entries = list_tree(partial(git, cwd=root), commit)
    files = {path: entry for path, entry in entries.items() if entry.mode != SUBMODULE}
    submodules = {path: entry.id for path, entry in entries.items() if path not in files}
    comparing = ("diff-index", "--quiet", commit, "--", ":(glob)**/.gitattributes")
    has_own_attributes = try_git(*comparing, cwd=root).returncode != 0
    with tempfile.TemporaryDirectory(prefix="agentsam-") as empty:
        # Git reads attributes from the index only where the working tree has none.
        write_entries(root, files, target, {"GIT_WORK_TREE": empty} if has_own_attributes else {})
    written = list(files)
    for path, wanted in list(submodules.items()):
        if (root / path / ".git").exists() and resolve(root / path, f"{wanted}^{{commit}}"):
            inner_files, inner_submodules = write_commit(root / path, wanted, target / path)
            written += [f"{path}/{name}" for name in inner_files]
            submodules |= {f"{path}/{name}": found for name, found in inner_submodules.items()}
    return written, submodules


def write_entries(
    root: Path, files: Mapping[str, Entry], target: Path, env: Mapping[str, str] = {}
) -> None:
    """Filters never run in `target`, so that a commit cannot bring its own programs."""
    lines = (f"{entry.mode} {entry.id}\t{path}" for path, entry in files.items())
    with temporary_index() as index:
        run = partial(git, cwd=root, env={**env, **index})
        run("update-index", "-z", "--index-info", stdin=join_paths(lines))
        run("checkout-index", "--all", f"--prefix={target}{os.sep}")
