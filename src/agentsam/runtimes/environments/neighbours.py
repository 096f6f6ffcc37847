"""Projects beside the repository that its manifests depend on, as in `replace a => ../a`.

They are read from the starting tree, so an agent cannot bring a folder into sight by naming it.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from agentsam.system.project import STATE_FOLDER, Project
from agentsam.system.redaction import is_secret_file
from agentsam.trees.refs import is_ancestor

MANIFEST = re.compile(
    r"(.*/)?(go\.(mod|work)|Cargo\.toml|package\.json|pnpm-workspace\.yaml|tsconfig[\w.-]*\.json"
    r"|pyproject\.toml|setup\.(py|cfg)|requirements[\w.-]*\.(txt|in)|Pipfile|pom\.xml"
    r"|(settings|build)\.gradle(\.kts)?|Gemfile|[^/]+\.(gemspec|csproj|fsproj)|mix\.exs"
    r"|composer\.json|pubspec\.yaml|Package\.swift|CMakeLists\.txt)"
)
_PATH = re.compile(r"(?<![\w./])(?:\./)?\.\./[\w./@+-]*|(?<==> )/\S+|(?<=path = \")/[^\"]+")


def trusted(root: Path, manifests: Mapping[str, bytes], commit: str | None) -> list[str]:
    """A commit outside the user's history may be a stranger's or an agent's, so there only those
    count that the working tree names too."""
    named = _neighbours(root, manifests)
    if not (named and commit) or is_ancestor(root, commit, "HEAD"):
        return named
    on_disk = {path: (root / path).read_bytes() for path in manifests if (root / path).is_file()}
    return sorted(set(named).intersection(_neighbours(root, on_disk)))


def _neighbours(root: Path, manifests: Mapping[str, bytes]) -> list[str]:
    """From the top of the repository, with those that they depend on in turn."""
    pending = [(root / path, content) for path, content in manifests.items()]
    named: set[Path] = set()
    while pending:
        file, content = pending.pop()
        for written in _PATH.findall(content.decode(errors="replace")):
            place = Path(os.path.normpath(file.parent / written))
            folder = place.parent if MANIFEST.fullmatch(place.name) else place
            if folder in named or folder.is_relative_to(root) or _holds(folder, root):
                continue
            if own := list(_manifests_in(folder)):
                named.add(folder)
                pending += [(manifest, manifest.read_bytes()) for manifest in own]
    tops = {_top_of(folder, root) for folder in named}
    return sorted(os.path.relpath(top, root) for top in tops if tops.isdisjoint(top.parents))


def depth(paths: list[str]) -> int:
    """How many folders the checkout needs above it, for these to lie where they belong."""
    return max((Path(path).parts.count("..") for path in paths), default=1)


def is_private(name: str) -> bool:
    return name in (".git", STATE_FOLDER) or is_secret_file(name)


def _top_of(folder: Path, root: Path) -> Path:
    """A package may inherit from the top of its own repository."""
    top = Project.find(folder).root
    return top if folder.is_relative_to(top) and not _holds(top, root) else folder


def _holds(folder: Path, root: Path) -> bool:
    real = folder.resolve()
    return root.is_relative_to(real) or Path.home().is_relative_to(real)


def _manifests_in(folder: Path) -> Iterator[Path]:
    if os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK):
        for file in folder.iterdir():
            if MANIFEST.fullmatch(file.name) and file.is_file() and os.access(file, os.R_OK):
                yield file
