"""Runtimes that show the checkout at the repository's own path, so that no path needs changing."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentsam.runtimes.backends.backend import Runtime
from agentsam.runtimes.environments import copying
from agentsam.runtimes.environments.copying import Moves
from agentsam.trees.paths import is_direct, remove
from agentsam.trees.survey import is_dependencies

_NODE_CACHES = (".cache", ".vite", ".vite-temp")


class Mounted(Runtime):
    """Dependencies and large folders are mounted, and never written. The rest is copied."""

    is_isolated = True

    @property
    def top(self) -> Path:
        return self.project.root

    @property
    def objects_at(self) -> Path:
        return self.checkout.folder / "history"

    @cached_property
    def _shared(self) -> list[str]:
        root, top = self.project.root, self.checkout.path
        shared = []
        for path in copying.wanted(root, top, self.spec.start.ignored):
            source = root / path
            if source.is_symlink():
                # Straight to the end of a chain of links, since only that is mounted.
                end = source.resolve()
                inside = Path(os.path.relpath(end, source.parent))
                copying.link(inside if end.is_relative_to(root) else end, top / path)
            elif path in self.spec.start.submodules:
                copying.copy(source, top / path, Moves({}))
            elif is_dependencies(source) or copying.is_large(source):
                shared.append(path)
            else:
                copying.copy(source, top / path, Moves({}))
        return shared

    def furnish(self, *, private: bool) -> None:
        root, top = self.project.root, self.checkout.path
        for path in list(self._shared):
            is_own = is_dependencies(root / path) if private else path in self._unwritable
            if is_own and is_direct(top, path):
                self._shared.remove(path)
                remove(top / path)
                if self.has_environment or not private:
                    copying.copy(root / path, top / path, Moves({}))

    def absorbs_writes(self, folder: Path) -> bool:
        """Whether it can be mounted so that writes succeed and are thrown away."""
        return False

    @cached_property
    def _unwritable(self) -> list[str]:
        """Node's tools write inside node_modules, so a copy serves better than a read-only one."""
        places = {path: self.top / path for path in self._shared}
        return [
            path
            for path, place in places.items()
            if place.name == "node_modules"
            and not self.absorbs_writes(place)
            and not copying.is_large(place)
        ]

    def linked(self) -> list[Path]:
        """What ignored links lead to outside the repository."""
        root = self.project.root
        targets = ((root / path).resolve() for path in self.spec.start.ignored)
        return [t for t in targets if not t.is_relative_to(root) and t.exists()]

    def read_only(self) -> Iterator[Path]:
        """The user's ignored paths to mount, each with a place made for it in the checkout."""
        for path in self._shared:
            source, place = self.project.root / path, self.checkout.path / path
            if source.exists() and is_direct(self.checkout.path, path) and not place.is_symlink():
                place.parent.mkdir(parents=True, exist_ok=True)
                if not place.exists():
                    place.mkdir() if source.is_dir() else place.touch()
                yield source

    def scratch(self, shared: list[Path]) -> Iterator[Path]:
        """Folders under the read-only ones that tools must be able to write."""
        for modules in (folder for folder in shared if folder.name == "node_modules"):
            for cache in (modules / name for name in _NODE_CACHES):
                # A mount needs a folder to cover, and the tools would make these themselves.
                if cache.name == ".cache" or any(modules.glob(".bin/vite*")):
                    with contextlib.suppress(OSError):
                        cache.mkdir()
                if cache.is_dir() and not cache.is_symlink():
                    yield cache
