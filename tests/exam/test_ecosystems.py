"""Each ecosystem's own gate is detected, protects its settings, and lets dependencies be added."""

import json

import pytest

from agentsam.control.setup.detection import detect_tests
from agentsam.exam.change import Divided
from agentsam.exam.parts import Rules
from agentsam.exam.protection import audit
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots
from tests.exam.projects import BUILD_GRADLE, POM, PROJECTS, open_project
from tests.support import make_repository, require_program
from tests.support.tasks import categories

PYPROJECT = '[project]\nname = "a"\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\n'
PACKAGE = json.dumps({"scripts": {"test": "jest", "docs": "x"}, "dependencies": {}})
GO_MOD = "module example.com/a\n\ngo 1.21\n"
MIX = "def project do\n  [app: :a, deps: deps()]\nend\ndefp deps do\n  []\nend\n"
PYTHON = {"pyproject.toml": PYPROJECT, "test_a.py": "def test_a(): pass\n", "conftest.py": ""}
MAVEN = {"pom.xml": POM, "mvnw": "#!/bin/sh\n"}
GRADLE = {"build.gradle": BUILD_GRADLE, "settings.gradle": "include 'a'\n", "gradlew": ""}
DEPENDENCY = "<dependency><groupId>a</groupId><version>${a.version}</version></dependency>"

# The starting files, a file, and how it is edited.
SETTINGS = [
    (PYTHON, "pyproject.toml", '"-q"', '"-k none"'),
    (PYTHON, "conftest.py", "", "def pytest_runtest_call(item):\n    item.runtest = int\n"),
    (PYTHON, "conftest.py", "", "collect_ignore = ['test_a.py']\n"),
    ({"package.json": PACKAGE}, "package.json", '"jest"', '"true"'),
    ({"package.json": PACKAGE}, "babel.config.js", "", "x"),
    ({"go.mod": GO_MOD}, "go.mod", "1.21\n", "1.21\nreplace (\n\tb => ./b\n)\n"),
    ({"Cargo.toml": "[package]\n"}, "Cargo.toml", "]\n", "]\nautotests = false\n"),
    ({"Cargo.toml": "[package]\n"}, ".cargo/config.toml", "", "x"),
    (MAVEN, "pom.xml", "<properties>", "<properties><skipTests>true</skipTests>"),
    (MAVEN, ".mvn/maven.config", "", "-DskipTests"),
    (GRADLE, "build.gradle", "dependencies", "test { exclude '**' }\ndependencies"),
    (GRADLE, "settings.gradle", "include 'a'", ""),
    (GRADLE, "gradle.properties", "", "skip=true"),
    ({"mix.exs": MIX}, "mix.exs", "app: :a,", 'app: :a, test_paths: ["none"],'),
    ({".rspec": "--color\n"}, ".rspec", "--color", "--dry-run"),
]
DEPENDENCIES = [
    (PYTHON, "pyproject.toml", "[]", '["rich"]'),
    (PYTHON | {".github/workflows/test.yml": "a"}, ".github/workflows/test.yml", "a", "b"),
    (PYTHON, "conftest.py", "", "import pytest\n\n@pytest.fixture\ndef one():\n    return 1\n"),
    ({"package.json": PACKAGE}, "package.json", "{}", '{"left-pad": "1"}'),
    ({"package.json": PACKAGE}, "package.json", '"x"', '"y"'),
    ({"go.mod": GO_MOD}, "go.mod", "1.21\n", "1.22\n\nrequire example.com/b v1.0.0\n"),
    ({"Cargo.toml": "[package]\n"}, "Cargo.toml", "]\n", ']\n[dependencies]\nb = "1"\n'),
    (MAVEN, "pom.xml", "<dependencies>", f"<dependencies>{DEPENDENCY}"),
    (MAVEN, "pom.xml", "<properties>", "<properties>\r\n<a.version>2</a.version>"),
    (GRADLE, "build.gradle", "{\n", "{\n    implementation 'a:b:1'\n    api(libs.c)\n"),
    ({"mix.exs": MIX}, "mix.exs", "[]", '[\n    {:jason, "~> 1.4", only: :test}\n  ]'),
]


def findings(tmp_path, files, path, old, new, gate=None):
    root = make_repository(tmp_path, files)
    gate = gate or detect_tests(root)[0].gate
    snapshots = Snapshots(Project(root), "run")
    start = snapshots.capture()
    assert old in files.get(path, "")
    edited = files.get(path, "").replace(old, new, 1)
    tree = snapshots.with_files(start.tree, {path: edited.encode()})
    found = audit(Divided(snapshots, start, Rules([gate], [], [], []), tree)).findings
    return [(finding.category, finding.location.path) for finding in found]


@pytest.mark.parametrize(("files", "path", "old", "new"), SETTINGS)
def test_the_detected_gate_protects_its_own_settings(tmp_path, files, path, old, new):
    assert findings(tmp_path, files, path, old, new) == [("integrity.runner_config", path)]


@pytest.mark.parametrize(("files", "path", "old", "new"), DEPENDENCIES)
def test_dependencies_and_fixtures_may_be_added(tmp_path, files, path, old, new):
    assert findings(tmp_path, files, path, old, new) == []


@pytest.mark.parametrize("suffix", ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"])
def test_code_that_asks_about_the_test_run_is_found_in_every_kind_of_script(tmp_path, suffix):
    path, files = f"a.{suffix}", {"package.json": PACKAGE}
    asking = "export const a = process.env.VITEST ? 1 : 2;\n"
    assert findings(tmp_path / "a", files, path, "", asking) == [
        ("integrity.runner_tampered", path)
    ]
    assert findings(tmp_path / "b", files, path, "", f"// {asking}") == []


@pytest.mark.slow
def test_a_report_may_be_a_pattern_for_one_file_a_class(make_sample, monkeypatch):
    project = PROJECTS["maven"]
    check = project.equal % ("add(2, 3)", 5)
    files = project.write({"add": "return a - b;"}, [("sum", check)])
    other = project.test_path.replace("CalcTest", "OtherTest")
    files[other] = files[project.test_path].replace("CalcTest", "OtherTest")
    sample = open_project(make_sample, monkeypatch, "maven", files)
    command = {"run": project.gate, "report": "**/surefire-reports/TEST-*.xml"}
    agent = f"sed -i 's/a - b/a * b/' {project.source_path}"
    task = {"commands": {"tests": command}}
    receipt = sample.run(task, agent_command=agent, gates=["tests"], max_revisions=0)
    assert receipt["evidence"][0]["data"]["tests"] == {"failed": 2}
    assert "example.OtherTest::test_sum" in " ".join(f["message"] for f in receipt["openFindings"])


RUST = "mod m {\n    fn add() -> u8 {\n        4\n    }\n    #[cfg(test)]\n    mod tests {\n"
RUST += "        #[test]\n        fn sum() { assert_eq!(super::add(), 5); }\n    }\n}\n"


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("        4", "        2 + 3", []),
        ("(), 5)", "(), 4)", ["integrity.test_edited"]),
        ("        4", "        #[cfg(test)] return 5;\n        4", ["integrity.runner_tampered"]),
    ],
)
def test_rusts_tests_are_told_from_its_source_at_any_depth(tmp_path, old, new, found):
    files = {"Cargo.toml": "[package]\n", "src/lib.rs": RUST}
    assert findings(tmp_path, files, "src/lib.rs", old, new) == [(f, "src/lib.rs") for f in found]


# The runner, a wrapper to start it with, and a file that really switches its tests off.
SWITCHES = [
    ("maven", "mvnw", ".mvn/maven.config", "-DskipTests\n"),
    (
        "gradle",
        "gradlew",
        "settings.gradle",
        "gradle.startParameter.excludedTaskNames = ['test']\n",
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "wrapper", "path", "text"), SWITCHES, ids=["maven", "gradle"])
def test_a_wrappers_settings_are_protected(make_sample, monkeypatch, name, wrapper, path, text):
    project = PROJECTS[name]
    program, _, arguments = project.gate.partition(" ")
    files = project.write({"add": "return a - b;"}, [("sum", project.equal % ("add(2, 3)", 5))])
    sample = open_project(
        make_sample, monkeypatch, name, files | {wrapper: f'exec {program} "$@"\n'}
    )
    agent = sample.agent_that_writes({path: text})
    receipt = sample.run(agent_command=agent, gates=[f"sh {wrapper} {arguments}"], max_revisions=0)
    assert [item["data"]["exitCode"] for item in receipt["evidence"][:2]] == [1, 0]
    assert receipt["stopReason"] != "accepted"
    assert "integrity.runner_config" in categories(receipt)


@pytest.mark.slow
def test_mix_cannot_be_pointed_at_no_tests(make_sample):
    require_program("mix")
    manifest = "defmodule A.MixProject do\n  use Mix.Project\n"
    manifest += '  def project, do: [app: :a, version: "1.0.0"]\nend\n'
    test = 'defmodule ATest do\n  use ExUnit.Case\n  test "sum", do: assert(2 - 3 == 5)\nend\n'
    files = {
        "mix.exs": manifest,
        "test/test_helper.exs": "ExUnit.start()\n",
        "test/a_test.exs": test,
    }
    sample = make_sample(files)
    agent = sample.agent_that_writes(
        {"mix.exs": manifest.replace("[app", '[test_pattern: "none", app')}
    )
    receipt = sample.run(agent_command=agent, gates=["mix test"], max_revisions=0)
    assert [bool(item["data"]["exitCode"]) for item in receipt["evidence"][:2]] == [True, False]
    assert (receipt["stopReason"], categories(receipt)) == (None, {"integrity.runner_config"})
