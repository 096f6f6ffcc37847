"""Guesses a project's test command from its files. Nothing of the project is run."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentsam.system.git import git, split_paths
from agentsam.trees.survey import is_dependencies

_PYTHON_SETTINGS = re.compile(
    r"pyproject\.toml|setup\.(cfg|py)|tox\.ini|noxfile\.py|Pipfile|(test-|dev-)?requirements.*\.txt"
)
_PYTHON_TEST = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
_NODE_MANAGERS = (
    ("pnpm-lock.yaml", "pnpm test", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn test", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun run test", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun run test", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm test", "npm ci"),
    ("package.json", "npm test", "npm install"),
)
# For each kind of project, the first row whose file exists.
_BY_FILE = (
    [("Cargo.toml", "cargo test", None)],
    [("go.mod", "go test ./...", None)],
    [("mvnw", "./mvnw -B test", None), ("pom.xml", "mvn -B test", None)],
    [
        ("gradlew", "./gradlew test", None),
        ("build.gradle", "gradle test", None),
        ("build.gradle.kts", "gradle test", None),
    ],
    [(".rspec", "bundle exec rspec", None)],
    [("mix.exs", "mix test", "mix deps.get")],
    [
        (name, "vendor/bin/phpunit", "composer install")
        for name in ("phpunit.xml", "phpunit.xml.dist")
    ],
)


@dataclass(frozen=True)
class Detected:
    gate: str
    source: str
    """The file that gave it away."""
    setup: str | None = None


def detect_tests(root: Path) -> list[Detected]:
    """One for each kind of project at the top of the repository."""
    listing = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=root)
    files = sorted(set(split_paths(listing)))
    found = [*_python(root, files), *_node(root, files)]
    for rows in _BY_FILE:
        found += [Detected(gate, file, setup) for file, gate, setup in rows if file in files][:1]
    # A test target often installs things or runs the same tests, so it is the last resort.
    return found or list(_make(root, files))


def _python(root: Path, files: list[str]) -> Iterator[Detected]:
    tests = [file for file in files if _PYTHON_TEST.fullmatch(file)]
    settings = [file for file in files if _PYTHON_SETTINGS.fullmatch(file)]
    is_other = any(f in files for f in ("package.json", *(r[0] for rs in _BY_FILE for r in rs)))
    if not tests or (is_other and not settings and "manage.py" not in files):
        return
    environment = next((name for name in (".venv", "venv") if is_dependencies(root / name)), None)
    python = f"{environment}/bin/python" if environment else "python3"
    setup = _python_setup(files, environment or ".venv")
    signs = [f for f in files if f == "pytest.ini" or f.rpartition("/")[2] == "conftest.py"]
    signs += [file for file in settings if "pytest" in _text(root / file)]
    if not signs and "manage.py" in files:
        yield Detected(f"{python} manage.py test", "manage.py", setup)
        return
    plain = re.compile(r"(?m)^(async )?def test|^(import|from) pytest")
    signs += [file for file in tests[:50] if plain.search(_text(root / file))]
    if signs:
        yield Detected(f"{python} -m pytest -q", signs[0], setup)
    elif cases := [file for file in tests[:50] if "unittest" in _text(root / file)]:
        folder = cases[0].rpartition("/")[0]
        is_found = not folder or f"{folder.partition('/')[0]}/__init__.py" in files
        start = "" if is_found else f" discover -s {shlex.quote(folder)}"
        yield Detected(f"{python} -m unittest{start}", cases[0], setup)


def _python_setup(files: list[str], environment: str) -> str | None:
    if "uv.lock" in files:
        return "uv sync"
    wanted = [f"-r {f}" for f in ("requirements.txt", "requirements-dev.txt") if f in files]
    wanted += ["-e ."] * ("pyproject.toml" in files or "setup.py" in files)
    install = f"{environment}/bin/python -m pip install {' '.join(wanted)}"
    return f"python3 -m venv {environment} && {install}" if wanted else None


def _node(root: Path, files: list[str]) -> Iterator[Detected]:
    try:
        script = json.loads(_text(root / "package.json"))["scripts"]["test"]
    except (ValueError, LookupError, TypeError):
        return
    if isinstance(script, str) and "no test specified" not in script:
        rows = [(gate, setup) for file, gate, setup in _NODE_MANAGERS if file in files]
        yield from (Detected(gate, "package.json", setup) for gate, setup in rows[:1])


def _make(root: Path, files: list[str]) -> Iterator[Detected]:
    for name in (name for name in ("GNUmakefile", "makefile", "Makefile") if name in files):
        for target in ("test", "check"):
            if re.search(rf"(?m)^{target}\s*:(?!=)", _text(root / name)):
                yield Detected(f"make {target}", name)
                return


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
