"""What a build tool would wrongly go on using after a checkout has moved to another tree."""

import contextlib
import posixpath
from collections.abc import Mapping
from pathlib import Path

from agentsam.trees.objects import LINK, Entry
from agentsam.trees.paths import is_direct, remove


def drop_bytecode(top: Path, old: Mapping[str, Entry], new: Mapping[str, Entry]) -> None:
    """Python checks it by size and whole seconds, so it can hide a quick change.

    Called before the files change, so that git can remove a folder which they leave empty. That
    would still be imported, as a namespace package.
    """
    stems: dict[str, list[str]] = {}
    for path, entry in old.items():
        if new.get(path) != entry or entry.mode == LINK:
            folder, name = posixpath.split(path)
            cache = posixpath.join(folder, "__pycache__")
            stems.setdefault(cache, []).append(posixpath.splitext(name)[0])
    for cache, changed in stems.items():
        if is_direct(top, f"{cache}/file") and (top / cache).is_dir():
            for file in (top / cache).iterdir():
                if file.name.startswith(tuple(changed)):
                    remove(file)
            with contextlib.suppress(OSError):
                (top / cache).rmdir()


def maven_outputs(old: Mapping[str, Entry], new: Mapping[str, Entry]) -> set[str]:
    """Maven would go on using its copy of a resource that is no longer in the tree."""
    if old.keys() <= new.keys():
        return set()
    modules = (path for path in new if posixpath.basename(path) == "pom.xml")
    return {pom.removesuffix("pom.xml") + "target" for pom in modules}
