"""Runners as people really start them: each test is named, and a chosen one runs alone."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from agentsam.contracts.acceptance import Command
from agentsam.ecosystems.ids import own_name
from agentsam.ecosystems.model import Reading
from agentsam.ecosystems.runners.cargo import CARGO
from agentsam.ecosystems.runners.junit import read_by_class
from agentsam.exam.commands import Commands
from agentsam.exam.harness import Harness, Narrowing
from agentsam.exam.reports import read_junit
from tests.exam.projects import PROJECTS, TOOLCHAINS, open_project
from tests.support import require_program, write_files
from tests.support.tasks import PYTEST

pytestmark = pytest.mark.timeout(900)


@dataclass
class Folder:
    root: Path
    paths: list

    def text(self, path):
        return (self.root / path).read_text() if path in self.paths else ""


@pytest.fixture
def run(make_sample, monkeypatch, tmp_path_factory):
    """Opens a runner's project, in which `sum` fails and `zero` passes, and gives its gate."""

    def opened(name, gate, files=None, first=""):
        project = PROJECTS[name]
        checks = {"sum": ("add(2, 3)", 5), "zero": ("add(7, 0)", 7)}
        tests = [(test, first + project.equal % check) for test, check in checks.items()]
        written = project.write({"add": project.returning % "a - b"}, tests) | (files or {})
        root = open_project(make_sample, monkeypatch, name, written).root
        folder = Folder(root, [*project.files, *written])
        return lambda narrowing=None: report_of(gate, folder, narrowing, tmp_path_factory)

    return opened


def report_of(gate, folder, narrowing, temporary):
    harness = Harness(Command(run=gate), Commands([gate], folder), folder, narrowing)
    exchange = temporary.mktemp("exchange")
    for name, content in harness.files.items():
        (exchange / name).parent.mkdir(parents=True, exist_ok=True)
        (exchange / name).write_bytes(content)
    env = {name: value for name, value in os.environ.items() if name != "CI"}
    done = subprocess.run(
        ["timeout", "400", "sh", "-c", harness.script()],
        cwd=folder.root,
        env=env | {"AGENTSAM_EXCHANGE": str(exchange), "AGENTSAM_GATE": gate},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(done.stdout)
    assert done.returncode != 124, "the gate did not end"
    reports = {n: (exchange / n).read_bytes() for n in harness.reports if (exchange / n).exists()}
    return harness.read(reports, done.stdout)


def results(report):
    ran = {test: result for test, result in (report.tests or {}).items() if result != "skipped"}
    return {own_name(test).lower().removeprefix("test_"): result for test, result in ran.items()}


def assert_is_understood(gate):
    whole = gate()
    assert results(whole) == {"sum": "failed", "zero": "passed"}
    alone = gate(Narrowing(whole.named("passed"), list(whole.tests)))
    assert results(alone) == {"zero": "passed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "gate"),
    [
        ("cargo", "cargo test --verbose"),
        ("cargo", "cargo -q --offline test"),
        ("cargo", "CARGO_TERM_QUIET=true cargo test"),
        ("jest", "npx jest --watchAll"),
        ("vitest", "npx vitest"),
        ("vitest", "npx vitest --watch"),
        ("mocha", "npx mocha --parallel --jobs 2"),
        ("node", "node --test"),
    ],
)
def test_a_usual_form_of_a_gate(run, name, gate):
    assert_is_understood(run(name, gate))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "program", "gate"),
    [
        ("cargo", "cargo-nextest", "cargo nextest run --retries 1"),
        ("cargo", "cargo-nextest", "cargo test --doc && cargo nextest r --workspace"),
        ("go", "gotestsum", "gotestsum --format testname"),
    ],
)
def test_a_program_in_front_of_the_runner(run, monkeypatch, name, program, gate):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{TOOLCHAINS}")
    require_program(program)
    assert_is_understood(run(name, gate))


def test_nextest_names_a_test_as_cargo_does():
    output = """\
        PASS [   0.052s] my-calc tests::a
  TRY 1 FAIL [   0.055s] (───) my-calc::api b
  TRY 2 PASS [   0.055s] (2/4) my-calc::api b
        SLOW [> 60.000s] (───) my-calc::bin/my-calc c
     SIGABRT [  61.087s] (3/4) my-calc::bin/my-calc c
     Summary [  61.268s] 3 tests run: 2 passed (1 flaky), 1 failed
   FLAKY 2/2 [   0.055s] (2/4) my-calc::api b
"""

    class Workspace:
        paths = ("other/src/lib.rs", "c/src/lib.rs", "c/src/main.rs", "c/tests/api/main.rs")

        def text(self, path):
            return 'name = "my-calc"' if path == "c/Cargo.toml" else ""

    assert CARGO.read(Reading(b"", output, Workspace())) == [
        ("c/src/lib.rs::tests::a", "passed"),
        ("c/tests/api/main.rs::b", "passed"),
        ("c/src/main.rs::c", "failed"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_rust_tests_that_print(run, threads):
    gate = f"cargo test -- --nocapture --test-threads={threads}"
    assert_is_understood(run("cargo", gate, first='print!("ok so far\\nstill going"); '))


def test_a_report_that_quotes_xml():
    suite = """<?xml version="1.0"?>
<testsuite name="a.%s"><testcase classname="a.%s" name="writes">
<system-out><![CDATA[<?xml version="1.0"?><testsuites></testsuites>]]></system-out>
</testcase></testsuite>
"""
    report = "".join(suite % (name, name) for name in "AB").encode()
    cases = read_by_class(Reading(report, "", Folder(Path(), [])))
    assert cases == [("a.A::a.A::writes", "passed"), ("a.B::a.B::writes", "passed")]


def test_a_skipped_subtest_hides_no_failure_of_another():
    case = '<testcase name="test_a" file="test_a.py"><skipped/><failure/></testcase>'
    report = read_junit(f"<testsuite>{case}</testsuite>".encode(), "", ["test_a.py"])
    assert report.tests == {"test_a.py::test_a": "failed"}


@pytest.mark.parametrize("name", ["shop", 'o\'brien "shop"*'])
def test_pytest_loads_only_the_files_of_chosen_tests(tmp_path, tmp_path_factory, name):
    chosen = ["tests/test_a1.py", "tests/it's [deep]/test_b.py"]
    others = ["tests/test_a10.py", "tests/test_a.py", "tests/it's [deep]/test_c.py", "test_d.py"]
    others += ["tests/it's [not]/test_e.py", *(f"tests/test_many{n}.py" for n in range(600))]
    files = dict.fromkeys(chosen, "def test_it(): pass") | dict.fromkeys(others, "raise OSError")
    write_files(tmp_path / name, files)
    ids = [f"{path}::test_it" for path in files]
    folder = Folder(tmp_path / name, list(files))
    report = report_of(PYTEST, folder, Narrowing(ids[:2], ids), tmp_path_factory)
    assert (report.tests, report.uncollected) == (dict.fromkeys(ids[:2], "passed"), [])
