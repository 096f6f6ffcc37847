import json
import shutil

import pytest

from agentsam import AgentsamError, App
from agentsam.control.setup.doctor import examine
from agentsam.control.setup.init import initialise
from agentsam.system.project import Project
from agentsam.work.compile.settings import task_settings
from tests.support import agentsam, agentsam_json, make_repository, write_files

CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
PYTEST = "python3 -m pytest -q"


def package(script):
    return "\ufeff" + json.dumps({"scripts": {"test": script}})


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        ({"tests/test_a.py": "def test_a(): pass"}, [PYTEST]),
        ({"tests/test_a.py": CASE, "pyproject.toml": "[tool.pytest.ini_options]"}, [PYTEST]),
        (
            {
                "a_test.py": "import pytest",
                ".venv/pyvenv.cfg": "home = /bin",
                ".gitignore": ".venv",
            },
            [".venv/bin/python -m pytest -q"],
        ),
        ({"tests/test_a.py": CASE}, ["python3 -m unittest discover -s tests"]),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, ["python3 -m unittest"]),
        ({"manage.py": "", "shop/tests.py": CASE}, ["python3 manage.py test"]),
        ({"package.json": package("vitest"), "pnpm-lock.yaml": ""}, ["pnpm test"]),
        ({"package.json": package('echo "Error: no test specified" && exit 1')}, []),
        ({"package.json": "[broken"}, []),
        ({"Cargo.toml": "", "tools/test_x.py": "def test(): pass"}, ["cargo test"]),
        ({"go.mod": "", "package.json": package("jest")}, ["npm test", "go test ./..."]),
        ({"pom.xml": "", "mvnw": "", "Makefile": "test:\n"}, ["./mvnw -B test"]),
        ({"Makefile": "test := 1\r\ncheck: all\r\n"}, ["make check"]),
    ],
)
def test_init_writes_the_projects_own_test_command(tmp_path, files, gates):
    root = make_repository(tmp_path, files, commit=False)
    initialise(Project(root))
    assert task_settings(Project(root)).gates == gates


def test_init_adds_to_existing_settings_and_never_replaces_them(tmp_path):
    before = b'\xef\xbb\xbf[agent]\r\ncommand = "mine"'
    root = make_repository(tmp_path, {"agentsam.toml": before}, commit=False)
    gate = 'echo "é\\ 🙂"\nexit 0'
    initialise(Project(root), [gate])
    after = (root / "agentsam.toml").read_bytes()
    assert after.startswith(before)
    assert after.count(b"\n") == after.count(b"\r\n")
    assert task_settings(Project(root)).gates == [gate]
    with pytest.raises(AgentsamError, match="already"):
        initialise(Project(root))
    assert (root / "agentsam.toml").read_bytes() == after


def test_outside_a_repository_both_say_so_and_write_nothing(tmp_path):
    assert "git init" in agentsam("init", cwd=tmp_path, status=2).stderr
    assert verdicts(tmp_path)["repository"] == (False, "git init")
    assert not any(tmp_path.iterdir())


def verdicts(root):
    return {probe.name: (probe.ok, probe.fix) for probe in examine(Project(root))}


def test_a_fresh_project_is_healthy_after_init(tmp_path):
    root = make_repository(tmp_path, {"tests/test_a.py": CASE})
    assert "unittest" in agentsam("init", cwd=root / "tests").stdout
    report = agentsam_json("doctor", cwd=root)
    found = {check["name"]: check["ok"] for check in report["checks"]}
    assert report["ok"]
    assert all(found[name] for name in ("gate", "runtime local", "store", "knowledge lexical"))
    assert [found[name] for name in ("agent", "workers", "runtime container")] == [None] * 3


def test_doctor_names_each_thing_that_is_broken_and_its_remedy(tmp_path):
    settings = '[task]\ngates = ["CI=1 no-such-runner -q"]\nsecrets = ["NO_SUCH_VARIABLE"]\n'
    root = make_repository(tmp_path, {"agentsam.toml": settings})
    app = App(project=root)

    @app.workflow
    async def chore(run):
        pass

    app.start(chore)
    app.close()
    said = agentsam("doctor", cwd=root, status=1).stdout
    broken = [line.split()[1] for line in said.splitlines() if line.startswith("✗")]
    assert broken == ["gate", "secret", "workers"]
    assert "no-such-runner cannot be found" in said
    assert "-> agentsam worker" in said
    write_files(root, {"agentsam.toml": '[task]\nruntime = "container"\n[knowledge]\nlane = 1\n'})
    found = verdicts(root)
    assert found["runtime container"][0] is False
    assert "image" in found["runtime container"][1]
    assert found["knowledge settings"][0] is False
    write_files(root, {"agentsam.toml": "[task"})
    assert verdicts(root)["settings"] == (False, "Correct that setting.")


@pytest.mark.parametrize(("version", "works"), [("2.30.2", False), ("2.34.1", True)])
def test_doctor_knows_the_oldest_git_that_works(tmp_path, monkeypatch, version, works):
    root = make_repository(tmp_path / "project", {"a": ""})
    answer = f'case "$*" in *--version) echo git version {version}; exit;; esac'
    write_files(tmp_path, {"old/git": f'#!/bin/sh\n{answer}\nexec {shutil.which("git")} "$@"'})
    (tmp_path / "old/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "old"), prepend=":")
    expected = None if works else (False, "Install git 2.32 or later.")
    assert verdicts(root).get("git") == expected


def test_doctor_reports_a_store_that_cannot_be_opened(tmp_path):
    root = make_repository(tmp_path, {".agentsam/runs.db": "not a database" * 100}, commit=False)
    assert verdicts(root)["store"][0] is False


def test_the_empty_agent_section_that_init_writes_leaves_a_servers_agent_in_place(tmp_path):
    root = make_repository(tmp_path, {"test_it.py": ""})
    agentsam("init", "--gate", "make check", cwd=root)
    of_server = {"agent": {"name": "codex"}, "task": {"gates": ["other"]}}
    settings = Project(root, of_server).settings
    assert (settings["agent"], settings["task"]["gates"]) == ({"name": "codex"}, ["make check"])
