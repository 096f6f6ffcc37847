import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from agentsam.control.setup.ci import add_workflow
from agentsam.system.project import Project
from tests.checking.sample import DOUBLE, PROVEN, settings
from tests.support import agentsam, git, make_repository, require_program

TOP = Path(__file__).parents[2]
WORKFLOW = ".github/workflows/agentsam.yml"
TOOLS = f"{os.environ['PATH']}:/opt/agentsam-tests/toolchains/bin"
PYPROJECT = '[project]\nname = "calc"\nversion = "1"\n[tool.setuptools]\npy-modules = ["calc"]\n'


@pytest.fixture
def ours(tmp_path):
    """A repository that agentsam can be installed from, as it is on disk now."""
    root = tmp_path / "ours"
    shutil.copytree(TOP / "src", root / "src", ignore=shutil.ignore_patterns("__pycache__"))
    names = ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml")
    return make_repository(root, {name: (TOP / name).read_bytes() for name in names})


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"package.json": '{"scripts": {"test": "jest"}}', "pnpm-lock.yaml": "", "go.mod": ""},
        {"agentsam.toml": settings("true", 'setup = "a: b\\n  echo ${{ secrets.KEY }}"')},
    ],
)
def test_the_workflow_passes_actionlint_and_gives_the_change_nothing(repository, files):
    repository.write(files)
    said = agentsam("init", "--ci", "github", cwd=repository.root).stdout
    lint = subprocess.run(
        [require_program("actionlint", TOOLS)], cwd=repository.root, capture_output=True, text=True
    )
    assert lint.returncode == 0, lint.stdout
    text = (repository.root / WORKFLOW).read_text()
    workflow = YAML().load(text)
    assert (list(workflow["on"]), workflow["permissions"]) == (
        ["pull_request"],
        {"contents": "read"},
    )
    assert not re.search(r"\$\{\{ *secrets", text) and "AGENTSAM_SOURCE" in said
    assert "already" in agentsam("init", "--ci", "github", cwd=repository.root).stdout


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("go.mod", "go mod download"),
        ("Cargo.toml", "cargo fetch"),
        ("pom.xml", "mvn -B test || true"),
        ("mvnw", "./mvnw -B test || true"),
        ("gradlew", "./gradlew test || true"),
        ("uv.lock", "pipx install uv"),
    ],
)
def test_the_workflow_fetches_what_a_gate_with_no_network_needs(repository, file, line):
    repository.write({file: "", "pyproject.toml": PYPROJECT})
    add_workflow(Project(repository.root), "github", None)
    assert f" {line}\n" in (repository.root / WORKFLOW).read_text()


@pytest.mark.parametrize("source", ["agentsam", "https://me:key@example.invalid/a.whl", "../x"])
def test_the_source_is_a_url_with_no_password(repository, source):
    agentsam("init", "--ci", "github", "--source", source, cwd=repository.root, status=2)
    assert not (repository.root / WORKFLOW).exists()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_workflows_steps_judge_a_clone_made_as_the_runner_makes_it(repository, ours, tmp_path):
    repository.git("rm", "-q", "agentsam.toml")
    repository.write({"pyproject.toml": PYPROJECT})
    source = f"git+{ours.as_uri()}".replace("///", "//localhost/")
    agentsam("init", "--ci", "github", "--source", source, cwd=repository.root)
    repository.commit_to_base({})
    repository.commit({"calc.py": DOUBLE})
    steps = YAML().load(repository.root / WORKFLOW)["jobs"]["check"]["steps"]
    work, temp = make_repository(tmp_path / "work", {}, commit=False), tmp_path / "temp"
    # The runner has root. This machine's packages and kernel are not the test's to change.
    (temp / "bin").mkdir(parents=True)
    (temp / "bin/sudo").symlink_to(shutil.which("true"))
    (temp / "path").touch()

    def check_out():
        repository.git("checkout", "-q", "--detach", "main")
        repository.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
        repository.git("update-ref", "refs/pull/1/merge", "HEAD")
        repository.git("checkout", "-q", "feature")
        refs = "+refs/heads/main:refs/remotes/origin/main", "+refs/pull/1/merge:refs/remotes/pull/1"
        git(work, "fetch", "-q", "--no-tags", repository.root, *refs)
        git(work, "checkout", "-q", "--force", "refs/remotes/pull/1")

    def run(step, **variables):
        folders = [*(temp / "path").read_text().split(), temp / "bin", os.environ["PATH"]]
        variables |= {"RUNNER_TEMP": temp, "GITHUB_PATH": temp / "path", "GITHUB_BASE_REF": "main"}
        variables |= {"GITHUB_STEP_SUMMARY": temp / "summary", "PATH": ":".join(map(str, folders))}
        return subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=temp if "working-directory" in step else work,
            env=os.environ | dict(step.get("env", {})) | variables,
            capture_output=True,
            text=True,
        )

    check_out()
    for step in steps[1:-1]:
        done = run(step)
        assert done.returncode == 0, done.stderr
    done = run(steps[-1])
    assert done.returncode == 3 and "\n::error file=calc.py," in done.stdout, done
    assert run(steps[-1], REVIEWED="true").returncode == 0
    assert "Kept green" in run(steps[-1], KEEP_GREEN="true").stdout
    repository.commit(PROVEN)
    check_out()
    assert run(steps[-1]).returncode == 0
    assert "### Proven: test\\_double" in (temp / "summary").read_text()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_pre_commit_refuses_a_push_until_it_is_proven(repository, ours, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    revision = git(ours, "rev-parse", "HEAD").strip()
    config = f"repos:\n- repo: {ours}\n  rev: {revision}\n  hooks: [{{id: agentsam-check}}]\n"
    repository.git("rm", "-q", "agentsam.toml")  # so the gate is the `python3` of the user's PATH
    repository.commit_to_base({".pre-commit-config.yaml": config})
    git(tmp_path, "init", "-q", "--bare", "remote")
    repository.git("remote", "add", "origin", tmp_path / "remote")
    repository.git("push", "-q", "origin", "main")
    install = [sys.executable, "-m", "pre_commit", "install", "-t", "pre-push"]
    subprocess.run(install, cwd=repository.root, check=True)
    repository.commit({"calc.py": DOUBLE})
    repository.write(PROVEN)  # not committed, so not pushed
    with pytest.raises(subprocess.CalledProcessError) as refused:
        repository.git("push", "origin", "feature")
    assert "Unproven" in refused.value.stdout, refused.value.stdout + refused.value.stderr
    repository.commit({})
    repository.git("checkout", "-q", "main")
    assert "Passed" in repository.git("push", "origin", "feature")
