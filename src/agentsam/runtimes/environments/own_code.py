"""Has Python import the checkout's code although a copy of the project is installed.

PYTHONPATH does that on every runtime. Where a workspace has its own view of the environment, a
finder is added to it too, which also holds when a command sets PYTHONPATH itself or a module is
deleted.
"""

import configparser
import contextlib
import csv
import json
import os
import re
import shlex
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

_SOURCE_FOLDERS = ("src/", "", "lib/", "python/")
_NOT_ITS_OWN = re.compile(r"(^|/)(tests?|examples?|fixtures|docs|_?vendor|third_party)/")
_BUILT = re.compile(r"[^.]+\.(.+\.)?(so|pyd)|.+/_?version\.py")
_FINDER = """\
import sys
from importlib.machinery import PathFinder
from importlib.util import spec_from_file_location
SOURCES, BUILT = {sources!r}, {built!r}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in BUILT:
            return PathFinder.find_spec(name, path) or spec_from_file_location(name, BUILT[name])
        if name in SOURCES:
            if spec := PathFinder.find_spec(name, [SOURCES[name]]):
                return spec if spec.origin else None  # a namespace, which others share
            raise ModuleNotFoundError("No module named %r" % name, name=name)
sys.meta_path.insert(0, Finder)
"""


@dataclass(frozen=True)
class Installed:
    """A copy of the project's code in an environment."""

    packages: str
    """That environment's site-packages."""
    sources: dict[str, str]
    """For each top-level module, the folder of the repository that holds it."""
    built: dict[str, str]
    """Modules that only a build makes, and their files in `packages`."""


def python_projects(manifests: Mapping[str, bytes]) -> dict[str, str]:
    """The name of the distribution in each folder. A folder is empty or ends with a slash."""
    found = {}
    for path, content in manifests.items():
        name = path.rpartition("/")[2]
        named = _name_in(name, content.decode("utf-8-sig", "replace"))
        if named and not _NOT_ITS_OWN.search(path):
            found[path.removesuffix(name)] = re.sub(r"[-_.]+", "_", named).lower()
    return found


def installed_copies(
    root: Path, projects: Mapping[str, str], paths: Collection[str], environments: Iterable[Path]
) -> Iterator[Installed]:
    by_name = {name: folder for folder, name in sorted(projects.items(), reverse=True)}
    for packages in environments:
        for record in packages.glob("*.dist-info/RECORD"):
            folder = _built_from(record.parent, root)
            if folder is None:
                folder = by_name.get(record.parent.name.partition("-")[0].replace(".", "_").lower())
            if folder is None or not os.access(record, os.R_OK):
                continue
            rows = csv.reader(record.read_text(errors="replace").splitlines())
            files = [row[0] for row in rows if row]
            if sources := _sources(folder, files, paths):
                built = {
                    file.partition(".")[0].replace("/", "."): file
                    for file in files
                    if _BUILT.fullmatch(file) and _is_only_built(file, sources, paths)
                }
                yield Installed(str(packages), sources, built)


def likely_sources(projects: Mapping[str, str], paths: Collection[str]) -> list[str]:
    """For an environment that cannot be seen from here, or that `setup` is yet to make."""
    found = []
    for folder, name in projects.items():
        if any(path.startswith(f"{folder}src/") and path.endswith(".py") for path in paths):
            found.append(f"{folder}src/")
        else:
            found += _sources(folder, [f"{name}.py"], paths).values()
    return found


def with_sources(argv: Sequence[str], sources: Sequence[str]) -> Sequence[str]:
    """Through a shell, since only the runtime knows where the checkout is and what is set there."""
    if not sources:
        return argv
    first = ":".join('"$PWD"' + shlex.quote(f"/{folder}".rstrip("/")) for folder in sources)
    script = f'export PYTHONPATH={first}"${{PYTHONPATH:+:$PYTHONPATH}}"; exec "$@"'
    return ["/bin/sh", "-c", script, "sh", *argv]


def add_finder(packages: Path, copy: Installed, top: Path, *, is_whole: bool) -> None:
    """`packages` is a whole copy of the environment's, or else a layer over it."""
    sources = {name: str(top / folder) for name, folder in copy.sources.items()}
    own = packages if is_whole else Path(copy.packages)
    built = {name: str(own / file) for name, file in copy.built.items()}
    module = f"_agentsam_finds_{min(sources)}"
    packages.mkdir(parents=True, exist_ok=True)
    (packages / f"{module}.py").write_text(_FINDER.format(sources=sources, built=built), "utf-8")
    (packages / f"{module}.pth").write_text(f"import {module}\n")


def _name_in(file: str, text: str) -> str | None:
    with contextlib.suppress(tomllib.TOMLDecodeError, configparser.Error, AttributeError):
        if file == "pyproject.toml":
            settings = tomllib.loads(text)
            table = settings.get("project") or settings.get("tool", {}).get("poetry", {})
            return str(table.get("name", ""))
        if file == "setup.cfg":
            parser = configparser.ConfigParser(interpolation=None)
            parser.read_string(text)
            return parser.get("metadata", "name", fallback=None)
        if file == "setup.py" and (found := re.search(r"\bname\s*=\s*['\"]([\w.-]+)", text)):
            return found[1]
    return None


def _built_from(information: Path, root: Path) -> str | None:
    """The folder of the repository that pip was given, if it was given one."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        origin = json.loads((information / "direct_url.json").read_bytes())
        folder = Path(unquote(urlsplit(origin["url"]).path)).resolve().relative_to(root)
        if "dir_info" in origin:
            return "".join(f"{part}/" for part in folder.parts)
    return None


def _sources(folder: str, files: Iterable[str], paths: Collection[str]) -> dict[str, str]:
    """An editable install lists no module of the project, and so gives none."""
    sources = {}
    for file in (file for file in files if file.endswith(".py")):
        name = file.partition("/")[0].removesuffix(".py")
        for base in (folder + inner for inner in _SOURCE_FOLDERS):
            if f"{base}{name}/__init__.py" in paths or f"{base}{file}" in paths:
                sources[name] = base
                break
    return {name: base for name, base in sources.items() if name.isidentifier()}


def _is_only_built(file: str, sources: Mapping[str, str], paths: Collection[str]) -> bool:
    base = sources.get(file.partition("/")[0])
    return base is not None and f"{base}{file}" not in paths
