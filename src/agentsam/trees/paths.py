"""Relative paths in a tree, and the files on disk that they name."""

import contextlib
import os
import shutil
import stat
from collections.abc import Container, Iterable, Iterator
from functools import cache
from pathlib import Path

from agentsam.contracts.errors import invalid


def folders_of(path: str) -> Iterator[str]:
    """`a/b/c` gives `a/b`, then `a`."""
    while path := path.rpartition("/")[0]:
        yield path


def is_within(path: str, places: Container[str]) -> bool:
    return path in places or any(folder in places for folder in folders_of(path))


def checked(path: str) -> str:
    if "\0" in path or {"", ".", "..", ".git"} & set(path.lower().split("/")):
        raise invalid(f"{path!r} is not a plain path inside the repository.")
    return path


def is_direct(root: Path, path: str) -> bool:
    """Whether the way to `path` passes through no link and no file."""
    folders = (root / folder for folder in folders_of(path))
    return not any(f.is_symlink() or (f.exists() and not f.is_dir()) for f in folders)


def files_among(root: Path, paths: Iterable[str]) -> list[str]:
    """Those that git can store: files and links that are not behind another link."""

    def kind(path: str) -> int:
        try:
            return stat.S_IFMT(os.lstat(f"{root}/{path}").st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return 0

    @cache
    def is_in_folder(folder: str) -> bool:
        return not folder or (
            is_in_folder(folder.rpartition("/")[0]) and kind(folder) == stat.S_IFDIR
        )

    return [
        path
        for path in paths
        if is_in_folder(path.rpartition("/")[0]) and kind(path) in (stat.S_IFREG, stat.S_IFLNK)
    ]


def open_up(path: Path) -> None:
    """Let the owner read every file and write every folder. Links are not followed."""
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode):
        path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
        for child in path.iterdir():
            open_up(child)
    elif stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRUSR)


def remove(path: Path) -> None:
    """Whatever is there, read-only folders included. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.chmod(0o700)
        for child in path.iterdir():
            remove(child)
        path.rmdir()


def remove_empty_folders(root: Path, path: str) -> None:
    with contextlib.suppress(OSError):
        for folder in folders_of(path):
            (root / folder).rmdir()
