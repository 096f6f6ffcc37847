"""Finds the ways in which a machine's Python environments lead back to the user's repository."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from agentsam.runtimes.environments.copying import Moves, pointers, pointers_in, rewrite

if TYPE_CHECKING:
    from agentsam.runtimes.spec import RuntimeSpec

_ABSOLUTE_PATH = re.compile(r"""(?m)(?:^|['"])(/[^'"\n]*)""")
_LONGEST_SCRIPT = 64 * 1024
_DESCRIBE = """\
import json, site, sys, sysconfig
packages = [site.getusersitepackages(), *site.getsitepackages()]
scripts = [site.getuserbase() + "/bin", sysconfig.get_path("scripts")]
is_virtual = sys.prefix != sys.base_prefix
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], packages, scripts, is_virtual]))
"""


def prefixes(root: Path, spec: RuntimeSpec) -> list[Path]:
    """The folders that may be Python environments which commands use."""
    folders = _program_folders(spec)
    found = [folder.parent for folder in folders]
    found += [p for f in folders if f.name == "shims" for p in f.parent.glob("versions/*")]
    found += [Path(spec.virtual_env or "/"), Path.home() / ".local"]
    found += [root / path for path in spec.start.ignored]
    return list(dict.fromkeys(found))


def _program_folders(spec: RuntimeSpec) -> list[Path]:
    return [Path(folder) for folder in spec.path.split(os.pathsep) if folder[:1] == "/"]


class Interpreters:
    def __init__(self, root: Path, spec: RuntimeSpec) -> None:
        self._root = root
        self._spec = spec
        folders = _program_folders(spec)
        self._named = {prefix: _named_by(pointers(prefix)) for prefix in prefixes(root, spec)}
        self._others = [*folders, *map(Path, os.environ.get("PYTHONPATH", "").split(os.pathsep))]

    def aliases(self) -> list[Path]:
        """Other names that the environment has for the repository, through links."""
        paths = {*self._others, *(path for named in self._named.values() for path in named)}
        folders = {f for path in paths if path.is_absolute() for f in (path, *path.parents)}
        others = (f for f in folders if not f.is_relative_to(self._root) and ".." not in f.parts)
        return sorted(f for f in others if os.path.realpath(f) == str(self._root))

    def outside(self) -> list[Path]:
        """Environments that are kept elsewhere and have the project installed as editable."""
        return [
            prefix
            for prefix, named in self._named.items()
            if not self._is_ours(prefix) and any(map(self._is_ours, named))
        ]

    def sources(self, environments: Iterable[Path]) -> list[Path]:
        """The folders of the repository from which their editable installs import."""
        found = []
        for file in (file for prefix in environments for file in pointers(prefix)):
            ours = [Path(os.path.realpath(p)) for p in _named_by([file]) if self._is_ours(p)]
            # A finder names each module, and the other kinds name the folder above.
            found += [path.parent for path in ours] if file.suffix == ".py" else ours
        return [path for path in dict.fromkeys(found) if path.is_relative_to(self._root)]

    def stand_in(self, target: Path, moves: Moves) -> bool:
        """Put a thin virtual environment before an installation that is too large to copy.

        Its own editable installs are found first, and all else in the installation behind it.
        """
        python = shutil.which("python3", path=self._spec.path)
        if not python:
            return False
        # Version managers choose by the working directory.
        asked = subprocess.run(
            [python, "-c", "import sys; del sys.path[0]\n" + _DESCRIBE],
            cwd=self._root,
            env=self._spec.host_variables(),
            capture_output=True,
        )
        if asked.returncode:
            return False
        real, version, packages, scripts, is_virtual = json.loads(asked.stdout.splitlines()[-1])
        files = [file for folder in packages for file in pointers_in(Path(folder))]
        ours = [file for file in files if any(map(self._is_ours, _named_by([file])))]
        if is_virtual or not ours:
            return False
        own = target / f"lib/python{version}/site-packages"
        own.mkdir(parents=True)
        (target / "bin").mkdir()
        home = Path(real).parent
        (target / "pyvenv.cfg").write_text(f"home = {home}\ninclude-system-site-packages = true\n")
        for name in ("python", "python3", f"python{version}"):
            (target / "bin" / name).symlink_to(real)
        for file in ours:
            rewrite(Path(shutil.copy(file, own)), moves)
            if file.suffix == ".py":  # it must be imported before the installation's own copy
                starter = f"import {file.stem} as m; getattr(m, 'install', int)()\n"
                (own / f"{file.stem}.pth").write_text(starter)
        for folder in scripts:
            _redirect_scripts(Path(folder), real, target / "bin")
        return True

    def _is_ours(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._root)


def _named_by(files: Iterable[Path]) -> list[Path]:
    texts = (os.fsdecode(file.read_bytes()) for file in files if os.access(file, os.R_OK))
    return [
        Path(path) for text in texts for path in _ABSOLUTE_PATH.findall(text) if "\0" not in path
    ]


def _redirect_scripts(folder: Path, python: str, programs: Path) -> None:
    """Copies of the scripts that name `python`, which name the stand-in instead."""
    for script in folder.glob("*"):
        copy = programs / script.name
        is_readable = script.is_file() and os.access(script, os.R_OK)
        if copy.exists() or not is_readable or script.stat().st_size > _LONGEST_SCRIPT:
            continue
        first, _, rest = script.read_bytes().partition(b"\n")
        if first.startswith(b"#!/") and b"\0" not in first:
            named = os.fsdecode(first[2:].strip())
            if os.path.realpath(named) == os.path.realpath(python):
                copy.write_bytes(b"#!" + os.fsencode(programs / "python") + b"\n" + rest)
                copy.chmod(0o755)
