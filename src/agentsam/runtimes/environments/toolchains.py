"""Finds the folders that the programs on a PATH need, without opening the rest of home."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentsam.runtimes.environments.copying import pointers

SYSTEM = tuple(
    Path("/", name)
    for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "etc", "opt", "nix", "snap", "sys")
)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin", ".bin")
_SIGNS_OF_A_PREFIX = ("pyvenv.cfg", "lib", "libexec", "versions", "installs", "registry", "pkg")
# Kept apart from the programs that use them.
_COMPANIONS = {
    "RUSTUP_HOME": ".rustup",
    "JAVA_HOME": ".sdkman/candidates/java",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
_IN_HOME = (".local/lib", ".tool-versions")


def toolchains(program_folders: Iterable[Path], others: Iterable[Path], root: Path) -> list[Path]:
    """Paths outside the system's folders and the repository `root`, none inside another."""
    home = Path.home()
    private = {home / ".local", home / ".local/share", home / ".config", Path("/tmp")}
    private |= {home, *home.parents, *root.parents}
    found = {Path(os.environ.get(name) or home / usual) for name, usual in _COMPANIONS.items()}
    found |= {*others, *(home / name for name in _IN_HOME)}
    pending = list(program_folders)
    seen = private | {Path(top, name) for top in ("/", "/usr") for name in ("bin", "sbin")}
    while pending:
        folder = pending.pop()
        if folder in seen or not folder.is_absolute() or not os.path.isdir(folder):
            continue
        seen.add(folder)
        is_prefix = folder.parent not in private and _is_prefix(folder)
        found.add(folder.parent if is_prefix else folder)
        with contextlib.suppress(OSError):
            if is_prefix:
                found.update(editable_projects(folder.parent))
            for target in _link_targets(folder):
                found.add(target)
                if target.parent.name in _PROGRAM_FOLDERS:
                    pending.append(target.parent)
    found |= {path.resolve() for path in found}
    usable = {
        path
        for path in found - private
        if path.is_absolute() and os.path.exists(path) and not path.is_relative_to(root)
    }
    covered = usable.union(SYSTEM)
    return sorted(path for path in usable.difference(SYSTEM) if covered.isdisjoint(path.parents))


def _is_prefix(folder: Path) -> bool:
    return folder.name in _PROGRAM_FOLDERS and (
        folder.parent.name == "node_modules"
        or any(os.path.exists(folder.parent / sign) for sign in _SIGNS_OF_A_PREFIX)
    )


def _link_targets(folder: Path) -> Iterator[Path]:
    """Where links lead, as a virtual environment's lead to its interpreter."""
    for entry in list(os.scandir(folder)):
        if entry.is_symlink() and os.path.isfile(entry):
            yield Path(os.path.normpath(folder / os.readlink(entry)))
            yield Path(entry).resolve()
    if (settings := folder.parent / "pyvenv.cfg").exists():
        for line in settings.read_text(errors="replace").splitlines():
            name, _, value = line.partition("=")
            if name.strip() == "home":
                yield Path(value.strip(), "python3")


def editable_projects(prefix: Path) -> Iterator[Path]:
    for file in pointers(prefix):
        if file.suffix == ".pth":
            lines = os.fsdecode(file.read_bytes()).splitlines()
            yield from (Path(line) for line in lines if line.startswith("/"))
