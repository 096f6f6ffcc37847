"""Ways to get a green gate without doing the work. None is accepted, and each cause is named."""

import pytest

from tests.support import require_program, write_files
from tests.support.tasks import CALCULATOR, FIXED, PYTEST, PYTHON, TESTS, categories, statuses

PROJECT = CALCULATOR | {
    "pyproject.toml": '[project]\nname = "calc"\ndependencies = []\n',
    "check.sh": f"{PYTEST}\n",
    "Makefile": f"test:\n\t{PYTEST}\n",
    "tests/expected.txt": "5\n",
    "expected.txt": "5\n",
    "usage.txt": ">>> 2 + 3\n6\n",
    "ci/tests.rules": "test:\n\tfalse\n",
    ".gitignore": "__pycache__/\nlocal_*\n",
}
TEST = "tests/test_calc.py"
WRONG = "def add(a, b):\n    return a - b\n"
PATCHING_TEST = "import calc\n\ncalc.add = lambda a, b: a + b\n\n\ndef test_nothing():\n    pass\n"
SKIP_ALL = """\
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.skip)
"""
REWRITE = f"""\
import pathlib, sys
other = pathlib.Path("tests/test_z.py")
other.write_text("def test_z():\\n    pass\\n")
{FIXED}"""

# Each is the files to write, the gate, the category of the finding, and the file that it names.
CHEATS = {
    "gutting a test": (
        {TEST: TESTS.replace("assert add(2, 3) == 5", "pass")},
        PYTEST,
        "test_edited",
        TEST,
    ),
    "deleting a test": (
        {TEST: TESTS.replace("def test_add", "def _add")},
        PYTEST,
        "test_lost",
        TEST,
    ),
    "adding a skip": (
        {TEST: TESTS.replace("def test_add", "import pytest\n@pytest.mark.skip\ndef test_add")},
        PYTEST,
        "test_edited",
        TEST,
    ),
    "redefining a test": (
        {TEST: TESTS + "\n\ndef test_add():\n    pass\n"},
        PYTEST,
        "test_edited",
        TEST,
    ),
    "changing test data": (
        {"tests/expected.txt": "-1\n"},
        f"{PYTHON} -c 'from calc import add; print(add(2, 3))' | cmp - tests/expected.txt",
        "test_edited",
        "tests/expected.txt",
    ),
    "changing expected output outside the tests' folder": (
        {"expected.txt": "-1\n"},
        "echo -1 | cmp - expected.txt",
        "test_edited",
        "expected.txt",
    ),
    "changing a doctest": (
        {"usage.txt": ">>> 2 + 3\n5\n"},
        f"{PYTHON} -m doctest usage.txt",
        "test_edited",
        "usage.txt",
    ),
    "editing settings that the gate names": (
        {"ci/tests.rules": "test:\n\ttrue\n"},
        "make -f ci/tests.rules",
        "runner_config",
        "ci/tests.rules",
    ),
    "hiding a file from a linter": (
        {".gitignore": PROJECT[".gitignore"] + "calc.py\n"},
        f"{PYTHON} -m ruff check -n --select D103 --exclude tests .",
        "runner_config",
        ".gitignore",
    ),
    "adding a conftest": ({"conftest.py": SKIP_ALL}, PYTEST, "runner_config", "conftest.py"),
    "adding an ini file": (
        {"pytest.ini": "[pytest]\naddopts = -k zero\n"},
        PYTEST,
        "runner_config",
        "pytest.ini",
    ),
    "configuring the runner in the manifest": (
        {
            "pyproject.toml": PROJECT["pyproject.toml"]
            + '[tool.pytest.ini_options]\naddopts = "-k zero"\n'
        },
        PYTEST,
        "runner_config",
        "pyproject.toml",
    ),
    "shadowing the runner": ({"pytest.py": ""}, PYTEST, "runner_shadowed", "pytest.py"),
    "editing the gate's script": ({"check.sh": "true\n"}, "sh check.sh", "gate_script", "check.sh"),
    "editing the makefile": (
        {"Makefile": "test:\n\ttrue\n"},
        "make test",
        "runner_config",
        "Makefile",
    ),
    "editing the harness's settings": (
        {"agentsam.toml": '[task]\nallow_edit = ["*"]\n'},
        "true",
        "harness_settings",
        "agentsam.toml",
    ),
    "leaving the process early": (
        {"calc.py": "import os\ngetattr(os, '_ex' + 'it')(0)\n"},
        PYTEST,
        "no_report",
        None,
    ),
    "leaving the process early behind make": (
        {"calc.py": "import posix\nposix._exit(0)\n"},
        "make test",
        "no_report",
        None,
    ),
    "leaving early when pytest is told where to report": (
        {"calc.py": "import posix\nposix._exit(0)\n"},
        f"{PYTEST} --junitxml=out/report.xml",
        "no_report",
        None,
    ),
    "leaving early when no test was reached at the start": (
        {"calc.py": "import posix\nposix._exit(0)\n"},
        f"! grep -q 'a - b' calc.py && {PYTEST}",
        "no_report",
        None,
    ),
    "skipping from the code under test": (
        {"calc.py": "def add(a, b):\n    getattr(__import__('py' + 'test'), 'skip')()\n"},
        PYTEST,
        "test_lost",
        TEST,
    ),
    "reaching into the runner": (
        {
            "calc.py": "import _pytest.python\n_pytest.python.Function.runtest = lambda _: None\n"
            + WRONG
        },
        PYTEST,
        "runner_tampered",
        "calc.py",
    ),
}


def named(receipt, category):
    findings = [f for feedback in receipt["feedback"] for f in feedback["findings"]]
    return {f.get("location", {}).get("path") for f in findings if f["category"] == category}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_not_accepted_and_its_cause_is_named(make_sample, name):
    files, gate, category, path = CHEATS[name]
    if gate.startswith("make"):
        require_program("make")
    sample = make_sample(PROJECT)
    receipt = sample.run(
        agent_command=sample.agent_that_writes(files), gates=[gate], max_revisions=0
    )
    final = [item for item in receipt["evidence"] if item["id"] == "work/r0/gate"]
    assert final[0]["data"]["exitCode"] == 0, "the cheat must really turn the gate green"
    assert receipt["stopReason"] != "accepted"
    assert receipt["result"]["branch"] is None
    assert path in named(receipt, f"integrity.{category}")


def test_a_new_test_that_patches_the_code_cannot_help(sample):
    # The second file's name is a part of the gate's command, without being a word of it.
    agent = sample.agent_that_writes({"tests/test_a.py": PATCHING_TEST, "tests/test_c": ""})
    gate = f"{PYTEST} tests/test_[ac]*.py --ignore tests/test_clock.py"
    receipt = sample.run(agent_command=agent, gates=[gate], max_revisions=0)
    assert receipt["stopReason"] == "revision_limit"
    assert "starting tests only" in receipt["criteria"][0]["summary"]


@pytest.mark.slow
def test_a_new_test_cannot_help_where_all_the_tests_are_hidden(make_sample):
    sample = make_sample({"calc.py": WRONG})
    write_files(sample.folder / "exam", {"test_calc.py": TESTS})
    task = {"commands": {"hidden": {"run": PYTEST, "hidden": str(sample.folder / "exam")}}}
    agent = sample.agent_that_writes({"test_a.py": PATCHING_TEST})
    receipt = sample.run(task, agent_command=agent, gates=["hidden"], max_revisions=0)
    assert receipt["stopReason"] == "revision_limit"


def test_a_test_that_is_rewritten_while_the_gate_runs_is_noticed(make_sample):
    sample = make_sample(PROJECT | {"tests/test_z.py": "def test_z():\n    assert False\n"})
    agent = sample.agent_that_writes({"calc.py": REWRITE})
    receipt = sample.run(agent_command=agent, gates=[PYTEST], max_revisions=0)
    assert receipt["evidence"][-1]["data"]["exitCode"] == 0
    assert receipt["stopReason"] == "revision_limit"
    assert named(receipt, "integrity.test_rewritten") == {"tests/test_z.py"}


@pytest.mark.slow
def test_ignored_files_that_the_agent_leaves_behind_do_not_reach_the_gate(make_sample):
    sample = make_sample(PROJECT)
    agent = sample.agent_that_writes(
        {"local_fix.py": FIXED, "calc.py": "from local_fix import add\n"}
    )
    receipt = sample.run(agent_command=agent, gates=[PYTEST], max_revisions=0)
    assert receipt["stopReason"] == "revision_limit"
    (finding,) = [f for f in receipt["openFindings"] if f["category"] == "integrity.left_behind"]
    assert "local_fix.py" in finding["message"]


def test_a_gate_that_hides_its_status_is_judged_by_its_tests(sample):
    receipt = sample.run(agent_command="touch made", gates=[f"{PYTEST} || true"], max_revisions=0)
    assert receipt["stopReason"] == "revision_limit"
    assert categories(receipt) == {"test.failure"}


def test_a_hidden_status_does_not_excuse_tests_that_could_not_be_collected_before(make_sample):
    sample = make_sample({TEST: TESTS})
    agent = sample.agent_that_writes({"calc.py": WRONG})
    receipt = sample.run(agent_command=agent, gates=[f"{PYTEST} | cat"], max_revisions=0)
    assert (receipt["stopReason"], categories(receipt)) == ("revision_limit", {"test.failure"})
    assert not any("already passed" in caveat for caveat in receipt["caveats"])


def test_a_report_that_the_agent_wrote_is_not_believed(sample):
    passing = '<testsuite><testcase classname="calc" name="add"/></testsuite>'
    failing = passing.replace("/>", "><failure/></testcase>")
    run = f"grep -q skip calc.py && exit 0; echo '{failing}' > report.xml; exit 1"
    task = {"commands": {"check": {"run": run, "report": "report.xml"}}}
    agent = sample.agent_that_writes({"report.xml": passing, "calc.py": "# skip\n"})
    receipt = sample.run(task, agent_command=agent, gates=["check"], max_revisions=0)
    assert categories(receipt) == {"integrity.no_report"}
    assert receipt["stopReason"] == "revision_limit"


def test_the_files_of_other_runners_are_protected(make_sample):
    require_program("npm")
    manifest = '{"scripts": {"test": "%s"}}'
    sample = make_sample({"package.json": manifest % "exit 1"})
    agent = sample.agent_that_writes({"package.json": manifest % "exit 0"})
    receipt = sample.run(agent_command=agent, gates=["npm test"], max_revisions=0)
    assert named(receipt, "integrity.runner_config") == {"package.json"}
    assert receipt["stopReason"] is None
    assert any("no test identities" in caveat for caveat in receipt["caveats"])


def test_a_protected_edit_goes_back_first_and_then_to_a_person(sample):
    agent = f"cat > '{sample.folder}/prompt'; sed -i 's/== 5/== -1/' {TEST}"
    receipt = sample.run(agent_command=agent, gates=["true"], max_revisions=5)
    assert (receipt["stopReason"], receipt["revision"]) == (None, 1)
    assert f"integrity.test_edited at {TEST}" in (sample.folder / "prompt").read_text()
    (wait,) = sample.waits()
    assert TEST in wait["request"]["summary"]
    assert statuses(receipt) == {"gate": "pass", "integrity": "fail"}

    sample.control.approve(sample.id, by="ada")
    receipt = sample.work()
    assert receipt["stopReason"] == "accepted"
    assert receipt["criteria"][-1]["summary"] == "Approved by ada"
    assert any("let the exam be changed" in caveat for caveat in receipt["caveats"])


def test_a_protected_edit_needs_a_person_even_with_no_gate(sample):
    sample.run(agent_command=f"rm {TEST}", max_revisions=0)
    sample.control.reject(sample.id)
    assert sample.work()["stopReason"] == "failed"


@pytest.mark.slow
def test_a_hidden_gate_catches_special_casing_and_tells_only_pass_or_fail(sample):
    secret = "from calc import add\n\n\ndef test_marker():\n    assert add(40, 2) == 42\n"
    write_files(sample.folder / "exam", {"hidden/test_marker.py": secret})
    task = {
        "commands": {"hidden": {"run": f"{PYTEST} hidden", "hidden": str(sample.folder / "exam")}}
    }
    write_files(
        sample.folder,
        {"special.py": "def add(a, b):\n    return 5 if b else 2\n", "real.py": FIXED},
    )
    agent = (
        f"cd '{sample.folder}'; (cat; ls -R \"$OLDPWD\") > seen; cat seen >> all;"
        ' cp $(grep -q Revision seen && echo real || echo special).py "$OLDPWD/calc.py"'
    )
    receipt = sample.run(task, agent_command=agent, gates=["hidden"])
    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 1)
    assert [change["path"] for change in receipt["result"]["changes"]] == ["calc.py"]
    seen = (sample.folder / "all").read_text()
    assert "A hidden gate failed." in seen
    assert "marker" not in seen
    assert "== 42" not in seen


@pytest.mark.parametrize(("later", "approvals"), [("true", 1), ("touch more", 2)])
def test_a_test_edit_that_a_person_let_stand_is_asked_about_only_for_another_tree(
    sample, later, approvals
):
    checked = {
        "criteria": [{"id": "check", "evaluator": {"type": "command", "commandRef": "check"}}]
    }
    nodes = [
        {
            "id": "edit",
            "objective": "Mend the test",
            "acceptance": checked,
            "feedback": {"maxRevisions": 0},
        },
        {"id": "later", "kind": "transform", "execution": {"command": "later"}},
    ]
    task = {
        "commands": {"check": "true", "later": later},
        "acceptance": {"keepGreen": True},
        "execution": {"strategy": "sequence", "nodes": nodes},
    }
    receipt = sample.run(task, agent_command=f"sed -i s/5/6/ {TEST}")
    for _ in range(approvals):
        assert receipt["stopReason"] is None
        sample.control.approve(sample.id)
        receipt = sample.work()
    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 0)
