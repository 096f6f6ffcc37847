"""A digest of what a command depends on besides its tree: dependencies, toolchains and variables.

Files count by size, inode and times, and none is read. A change time cannot be set back, so an
environment that has changed never has its old digest again.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from hashlib import sha256
from itertools import islice
from pathlib import Path

import agentsam
from agentsam.runtimes.environments.caches import account_home, go_settings_file, gradle_home
from agentsam.runtimes.environments.interpreters import prefixes
from agentsam.runtimes.environments.toolchains import editable_projects, toolchains
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.trees.survey import is_build_cache, is_cache, is_dependencies

_MOST_FILES = 300_000
_WHOLE = 100
_OF_THE_SHELL = ("_", "SHLVL")
_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "CLASSPATH", "LD_LIBRARY_PATH")
_OF_THE_SYSTEM = (
    "/etc/ld.so.cache",
    "/var/lib/dpkg/status",
    "/var/lib/rpm",
    "/var/lib/pacman/local",
)


def fingerprint(root: Path, spec: RuntimeSpec) -> str | None:
    """None where it cannot be known: elsewhere than this machine, or with the network in play."""
    is_installed = any(is_dependencies(root / path) for path in spec.start.ignored)
    if not spec.backend.has_environment or spec.network or (spec.setup and not is_installed):
        return None
    variables = spec.host_variables() | spec.named_secrets()
    facts = asdict(spec) | {
        "keep": None,
        "start": [spec.start.ignored, spec.start.excludes, spec.start.submodules],
        "withheld": None,
        "variables": {name: variables[name] for name in variables.keys() - _OF_THE_SHELL},
        "machine": list(os.uname()),
        "root": str(root),
    }
    places = dict.fromkeys(_places(root, spec))
    walks = (stamp for place, depth in places for stamp in _stamps(str(place), depth))
    stamps = list(islice(walks, _MOST_FILES))
    if len(stamps) == _MOST_FILES:
        return None
    return sha256(json.dumps([facts, stamps], sort_keys=True).encode()).hexdigest()


def _places(root: Path, spec: RuntimeSpec) -> Iterator[tuple[Path, int]]:
    """Each with the depth to which it counts. Installing anything changes a prefix near its top."""
    programs = [Path(folder) for folder in spec.path.split(os.pathsep) if os.path.isabs(folder)]
    environments = prefixes(root, spec)
    searched = [p for name in _SEARCH_PATHS for p in os.environ.get(name, "").split(os.pathsep)]
    outside = [*map(Path, filter(os.path.isabs, [*searched, spec.virtual_env or ""]))]
    outside += [project for prefix in environments for project in editable_projects(prefix)]
    outside += [root / os.path.expanduser(p) for p in (*spec.neighbours, *spec.settings.readable)]
    for place in (Path(agentsam.__file__).parent, *outside):
        if not place.resolve().is_relative_to(root):
            yield place, _WHOLE
    for path in spec.start.ignored:
        yield root / path, _WHOLE
    for folder in programs:
        yield folder, 1
    for prefix in environments:
        for pattern in ("lib/py*/*-packages", "lib/node_modules"):
            yield from ((folder, 1) for folder in sorted(prefix.glob(pattern)))
    for prefix in toolchains(programs, [], root):
        yield prefix, 2
    settings = [go_settings_file(), gradle_home() / "gradle.properties"]
    settings += [account_home() / ".m2/settings.xml", Path.home() / ".cargo/config.toml"]
    for place in (*settings, *map(Path, _OF_THE_SYSTEM)):
        yield place, 1


def _stamps(path: str, depth: int) -> Iterator[str]:
    """A listed folder has no stamp of its own, since a new `__pycache__` would change it."""
    try:
        if not (depth and os.path.isdir(path)):
            yield _stamp(path, os.stat(path))
            return
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    if any(entry.name == "CACHEDIR.TAG" for entry in entries) and is_build_cache(Path(path)):
        return
    for entry in entries:
        try:
            if not entry.is_dir(follow_symlinks=False):
                yield _stamp(entry.path, entry.stat())
            elif entry.name != ".git" and not is_cache(entry.name):
                yield from _stamps(entry.path, depth - 1)
        except OSError:  # a link that leads nowhere
            yield entry.path


def _stamp(path: str, status: os.stat_result) -> str:
    return f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
