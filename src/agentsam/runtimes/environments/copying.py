"""Brings what was ignored at the start to a checkout, so that it leads there and not back."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from agentsam.runtimes.environments.caches import is_jvm_output
from agentsam.trees.paths import folders_of, is_direct
from agentsam.trees.survey import is_build_cache, is_cache, is_dependencies

MOST_COPIED_BYTES = 4 * 1024**3
_LARGE_BYTES = 256 * 1024**2
_CLONED_FROM_BYTES = 1024**2
# Where installers record the place of an editable project.
_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_*editable*.py", "_*_impl_*.py")
_SCRIPT_FOLDERS = ("bin", ".bin")
_LONGEST_SCRIPT = 64 * 1024


class Moves:
    """Rewrites absolute paths from where things were to where their copies are."""

    def __init__(self, places: Mapping[Path, Path]) -> None:
        self._places = {str(old): str(new) for old, new in places.items()}
        choices = "|".join(map(re.escape, sorted(self._places, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.-])({choices})(?=[/:;'\"\s)]|$)")

    def text(self, text: str) -> str:
        return (
            self._pattern.sub(lambda found: self._places[found[0]], text) if self._places else text
        )

    def path(self, path: str) -> str:
        for old in (path, *map(str, Path(path).parents)):
            if old in self._places:
                return self._places[old] + path[len(old) :]
        return path


def pointers(prefix: Path) -> list[Path]:
    """The files of a Python environment that can name folders outside it."""
    return [file for folder in prefix.glob("lib/py*/*-packages") for file in pointers_in(folder)]


def pointers_in(packages: Path) -> list[Path]:
    return sorted({file for p in _POINTERS for file in packages.glob(p) if file.is_file()})


def wanted(root: Path, checkout: Path, ignored: Iterable[str]) -> Iterator[str]:
    """The ignored paths that still exist, that the tree leaves room for, and that are no cache."""
    for path in ignored:
        source = root / path
        is_free = is_direct(checkout, path) and not os.path.lexists(checkout / path)
        places = (root / place for place in (path, *folders_of(path)))
        is_built = any(map(is_build_cache, places)) or is_jvm_output(root, path)
        if is_free and os.access(source, os.R_OK) and not is_built:
            yield path


def is_large(source: Path) -> bool:
    """Whether a mount, where there can be one, is better than a copy."""
    return _exceeds(source, _LARGE_BYTES)


def is_too_large(source: Path, target: Path) -> bool:
    """Whether a copy would fill the disk or take minutes. Clones of files cost neither."""
    return _exceeds(source, MOST_COPIED_BYTES) and not _can_clone(source, target)


def _exceeds(source: Path, limit: int) -> bool:
    size = source.stat().st_size
    for folder, _, names in os.walk(source):
        size += sum(4096 + os.lstat(f"{folder}/{name}").st_size for name in names)
        if size > limit:
            break
    return size > limit


def _can_clone(source: Path, target: Path) -> bool:
    files = (file for file in chain([source], source.rglob("*")) if file.is_file())
    sample = next(files, None)
    with tempfile.TemporaryDirectory(dir=target) as folder:
        return sample is not None and _clone(sample, f"{folder}/sample")


def _clone(source: str | Path, target: str | Path) -> bool:
    """A copy that shares its blocks until it is written, as APFS, Btrfs and XFS can make."""
    option = "-c" if sys.platform == "darwin" else "--reflink=always"
    return not subprocess.run(["cp", "-p", option, source, target], capture_output=True).returncode


def _copy_file(source: str | Path, target: str | Path) -> None:
    if os.path.getsize(source) < _CLONED_FROM_BYTES or not _clone(source, target):
        shutil.copy2(source, target)


def links_out_of(folder: Path, top: Path) -> Iterator[tuple[Path, Path]]:
    """The links in a copied folder through which a write would leave `top`, and their targets."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_dependencies(Path(parent, name))]
        for place in (Path(parent, name) for name in (*folders, *files)):
            if place.is_symlink():
                target = Path(os.path.realpath(place))
                if not target.is_relative_to(top) and (target.is_file() or target.is_dir()):
                    yield place, target


def link(target: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(target)


def copy(source: Path, target: Path, moves: Moves) -> None:
    """A copy whose links, scripts and editable installs follow `moves`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        if source.is_file():
            _copy_file(source, target)
        return
    # Installed packages are not edited, so their bytecode is sound and saves compiling them.
    _copy_folder(str(source), str(target), str(source), moves, is_dependencies(source))
    for file in pointers(target):
        rewrite(file, moves)
        for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*"):
            bytecode.unlink()


def rewrite(file: Path, moves: Moves) -> None:
    old = os.fsdecode(file.read_bytes())
    if "\0" not in old and (new := moves.text(old)) != old:
        mode = file.stat().st_mode
        file.unlink()  # it may be read-only, or a link to a shared file
        file.write_bytes(os.fsencode(new))
        file.chmod(mode)


def _copy_folder(source: str, target: str, top: str, moves: Moves, with_caches: bool) -> None:
    os.makedirs(target, exist_ok=True)
    has_scripts = os.path.basename(source) in _SCRIPT_FOLDERS
    for entry in list(os.scandir(source)):
        place = f"{target}/{entry.name}"
        if entry.name == ".git" or (is_cache(entry.name) and not with_caches):
            continue
        if entry.is_symlink():
            written = os.readlink(entry)
            leads_to = os.path.normpath(os.path.join(source, written))
            stays_inside = not os.path.isabs(written) and leads_to.startswith(f"{top}/")
            os.symlink(written if stays_inside else moves.path(leads_to), place)
        elif not os.access(entry, os.R_OK):
            continue
        elif entry.is_dir():
            _copy_folder(entry.path, place, top, moves, with_caches)
        elif entry.is_file():
            _copy_file(entry.path, place)
            if has_scripts and entry.stat().st_size <= _LONGEST_SCRIPT:
                rewrite(Path(place), moves)
