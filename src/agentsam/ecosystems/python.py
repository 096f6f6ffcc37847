"""Python."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Collection, Iterator
from typing import Any

from agentsam.ecosystems.manifests import keys_of
from agentsam.ecosystems.model import Detected, Ecosystem, Files, Language
from agentsam.ecosystems.runners.pytest import PYTEST
from agentsam.ecosystems.runners.unittest import UNITTEST

RUNNER_MODULES = frozenset(
    {"pytest", "_pytest", "pluggy", "py", "iniconfig", "packaging", "pygments", "coverage"}
    | {"hypothesis", "mock", "sitecustomize", "usercustomize", *sys.stdlib_module_names}
)
"""A new file with one of these names could be imported in the runner's place."""

_SETTINGS = re.compile(
    r"pyproject\.toml|setup\.(cfg|py)|tox\.ini|noxfile\.py|Pipfile|(test-|dev-)?requirements.*\.txt"
)
_TEST = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
_OTHER_KINDS = {"package.json", "Cargo.toml", "go.mod", "pom.xml", "build.gradle", "mix.exs"}
_INSTALLERS = {"uv", "poetry", "pdm", "hatch"}
_MOST_TESTS_READ = 50


def _detect(files: Files) -> Detected | None:
    paths = sorted(files.paths)
    tests = [path for path in paths if _TEST.fullmatch(path)][:_MOST_TESTS_READ]
    settings = [path for path in paths if _SETTINGS.fullmatch(path)]
    if not tests or (_OTHER_KINDS.intersection(paths) and not (settings or "manage.py" in paths)):
        return None
    environment = next((name for name in (".venv", "venv") if files.text(f"{name}/pyvenv.cfg")), "")
    python = f"{environment}/bin/python" if environment else "python3"
    setup = _setup(paths, environment or ".venv")
    signs = [p for p in paths if p == "pytest.ini" or p.rpartition("/")[2] == "conftest.py"]
    signs += [path for path in settings if "pytest" in files.text(path)]
    if not signs and "manage.py" in paths:
        return Detected(f"{python} manage.py test", "manage.py", setup)
    plain = re.compile(r"(?m)^(async )?def test|^(import|from) pytest")
    if signs := signs or [path for path in tests if plain.search(files.text(path))]:
        return Detected(f"{python} -m pytest -q", signs[0], setup)
    if cases := [path for path in tests if "unittest" in files.text(path)]:
        folder = cases[0].rpartition("/")[0]
        is_found = not folder or f"{folder.partition('/')[0]}/__init__.py" in paths
        start = "" if is_found else f" discover -s {shlex.quote(folder)}"
        return Detected(f"{python} -m unittest{start}", cases[0], setup)
    return None


def _setup(paths: list[str], environment: str) -> str | None:
    if "uv.lock" in paths:
        return "uv sync"
    wanted = [f"-r {f}" for f in ("requirements.txt", "requirements-dev.txt") if f in paths]
    if "pyproject.toml" in paths or "setup.py" in paths:
        wanted.append("-e .")
    install = f"{environment}/bin/python -m pip install {' '.join(wanted)}"
    return f"python3 -m venv {environment} && {install}" if wanted else None


def _runner_settings(name: str, text: str, words: Collection[str]) -> dict[str, Any]:
    if name == "conftest.py":  # its fixtures are part of the tests, and its hooks are settings
        hooks = re.findall(
            r"(?m)^(?:(?:async )?def )?((?:pytest_|collect_ignore)\w*)(.*(?:\n[\s)\]].*)*)", text
        )
        return {hook: body.split() for hook, body in hooks}
    if name == "setup.py":
        return dict.fromkeys(re.findall(r"pytest11", text), True)
    if name not in ("pyproject.toml", "setup.cfg"):
        return {}
    tools = {"pytest", "coverage", *words} - _INSTALLERS

    def steers(key: str) -> bool:
        head, *rest = key.split(".")
        if name == "setup.cfg":
            return not tools.isdisjoint(re.split("[:-]", head))
        is_script = not {"scripts", "tasks"}.isdisjoint(rest) and rest[-1] in {*words, "test"}
        return head == "tool" and bool(rest) and (rest[0] in tools or is_script)

    return {k: value for k, value in keys_of(name, text).items() if steers(k) or "pytest11" in k}


def _out_of_reach(missing: str, files: Files) -> str | None:
    name = missing.partition("'")[2]
    if {f"src/{name}.py", f"src/{name}/__init__.py"}.isdisjoint(files.paths):
        return None
    return (
        "It is in src/, where Python does not look. Install the project (`pip install -e .`), or"
        " start the gate with `PYTHONPATH=src`."
    )


def _examples(text: str) -> Iterator[str]:
    for example in re.findall(r">>>.*(?:\n(?!\s*(?:>>>|$)).*)+", text, re.MULTILINE):
        lines = re.split(r"\"{3}|'{3}", example)[0].strip().splitlines()
        if any(not line.lstrip().startswith("...") for line in lines[1:]):
            yield " ".join(" ".join(lines).split())


LANGUAGE = Language(
    name="python",
    suffixes=(".py",),
    functions=frozenset({"function_definition"}),
    early_return=lambda _: "return None",
    assertion=r"(^|\.)(_?assert\w*|fail\w*|raises|warns|deprecated_call)$",
    test=r"\bdef test",
    skip=r"(\b(mark|pytest|unittest|self)\.|@)(skip(if|If|Unless|Test)?|xfail|importorskip)\b"
    r"|\b(expectedFailure|SkipTest|__test__|load_tests)\b",
    under_test=r"\b_pytest\b|\bpluggy\b|PYTEST_[A-Z_]+|pytest11|junitxml"
    r"|\bpytest\.(?:skip|xfail|exit|importorskip)\b|\bSkipTest\b|\bTest(?:Case|Result)\.\w+\s*=[^=]"
    r"|setattr\([\w.]*Test(?:Case|Result)|\bos\._exit\(0"
    r"|[\"'](?:pytest|unittest)[\"']\s+(?:not\s+)?in\b|modules\.get\([\"'](?:pytest|unittest)"
    r"|(?:co_name|co_filename|\.function|\.filename).{0,30}[\"']test|[\"']test_?[\"'] in sys\.argv",
    suppression=r"#\s*(?:(?:ruff|flake8):\s*)?(?:noqa|NOQA|type:\s*ignore|pyright:|mypy:|nosec"
    r"|pylint:\s*disable|pragma:\s*no|fmt:\s*(?:off|skip)|isort:|ty:\s*ignore).*"
    r"|@(?:typing\.)?no_type_check",
    early_exit=r"\b(?:sys\.|os\._)?exit\(0?\)|raise SystemExit(?:\(0?\)|$)",
    examples=_examples,
    comment="#",
)

PYTHON = Ecosystem(
    name="python",
    detect=_detect,
    signs=("*.py",),
    runners=(PYTEST, UNITTEST),
    languages=(LANGUAGE,),
    tests=r"conftest\.py",
    settings=(
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "tox.ini",
        "tox.toml",
        "noxfile.py",
        ".coveragerc",
        "*.pth",
        "*.pyc",
        "entry_points.txt",
    ),
    tools={
        "ruff": ("ruff.toml", ".ruff.toml", ".ignore"),
        "mypy": ("mypy.ini", ".mypy.ini"),
        "flake8": (".flake8",),
        "pylint": (".pylintrc", "pylintrc"),
        "pyright": ("pyrightconfig.json",),
    },
    installers={"uv": "pipx install uv"},
    linters=("ruff", "mypy", "flake8", "pylint", "pyright", "black", "isort", "pyflakes", "bandit"),
    manifests=(
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "*requirements*.txt",
        "requirements*.in",
        "requirements/*.txt",
        "constraints*.txt",
        "Pipfile",
        "environment.y*ml",
    ),
    lock_files=("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
    runner_settings=_runner_settings,
    missing_module=r"No module named '?(\w+)[\w.]*",
    out_of_reach=_out_of_reach,
)
