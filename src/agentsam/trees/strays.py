"""Whether a repository's objects hold something private, as they do after `git stash --all`."""

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from agentsam.system.git import split_paths, try_git
from agentsam.system.project import STATE_FOLDER
from agentsam.system.redaction import is_secret_file

_MOST_COMPARED = 200
_SIZES = range(8, 1024 * 1024)


def holds_private(repository: Path, private: Collection[Path], public: Collection[str]) -> bool:
    """`private` are files and folders besides those named like secrets. `public` are blobs."""
    return _is_stashed(repository, private) or _is_stored(repository, private, public)


def _is_stashed(repository: Path, private: Collection[Path]) -> bool:
    """A stash keeps untracked files in its third parent."""
    stashes = try_git("log", "-g", "--format=%P", "refs/stash", "--", cwd=repository).stdout
    for parents in map(str.split, stashes.decode(errors="replace").splitlines()):
        if len(parents) == 3:
            listing = try_git("ls-tree", "-r", "-z", "--name-only", parents[2], cwd=repository)
            inside = tuple(f"{place}/" for place in (*private, repository / STATE_FOLDER))
            for path in split_paths(listing.stdout):
                if is_secret_file(path) or f"{repository}/{path}/".startswith(inside):
                    return True
    return False


def _is_stored(repository: Path, private: Collection[Path], public: Collection[str]) -> bool:
    """A stash that was popped, or a `git add` that was undone, leaves its objects behind."""
    listing = try_git("ls-files", "-z", "--others", "--directory", cwd=repository).stdout
    secret = [repository / path for path in split_paths(listing) if is_secret_file(path)]
    files = [file for file in _files([*secret, *private]) if "\n" not in str(file)]
    if not files:
        return False
    names = b"\n".join(map(os.fsencode, files))
    hashed = try_git("hash-object", "--no-filters", "--stdin-paths", cwd=repository, stdin=names)
    blobs = "".join(f"{blob}\n" for blob in hashed.stdout.decode().split() if blob not in public)
    # A partial clone would ask its remote for each one that it lacks.
    offline = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
    found = try_git("cat-file", "--batch-check", cwd=repository, stdin=blobs.encode(), env=offline)
    return b" blob " in found.stdout


def _files(places: Iterable[Path]) -> Iterator[Path]:
    for place in places:
        for file in islice(place.rglob("*"), _MOST_COMPARED) if place.is_dir() else [place]:
            if file.is_file() and os.access(file, os.R_OK) and file.stat().st_size in _SIZES:
                yield file
