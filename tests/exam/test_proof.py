"""Witnesses, planted faults, blame and the way out, through whole tasks under real unittest."""

import pytest

from agentsam.testing import ScriptedModel
from tests.support import require_program
from tests.support.tasks import BROKEN, FIXED, PYTEST, PYTHON, categories, statuses, write

UNITTEST = f"{PYTHON} -m unittest"
AREA = "\n\ndef area(a, b):\n    return a * b\n"


def suite(**tests):
    methods = "".join(
        f"\n    def test_{name}(self):\n        {body}\n" for name, body in tests.items()
    )
    return f"import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):{methods}"


SUM = "self.assertEqual(calc.add(2, 3), 5)"
GREEN = {"calc.py": FIXED, "test_calc.py": suite(sum=SUM), ".gitignore": "__pycache__/\n"}
RED = GREEN | {"calc.py": BROKEN}


def judge(sample, files, **request):
    request = {"gates": [UNITTEST], "max_revisions": 0} | request
    return sample.run(agent_command=sample.agent_that_writes(files), **request)


def revise(sample, *attempts, **request):
    for number, files in enumerate(attempts):
        calls = [write(path, content) for path, content in files.items()]
        sample.model.write(*([calls] if calls else []), f"Account {number}.", scope=f"r{number}")
    return sample.run(**{"gates": [UNITTEST]} | request)


def open_findings(receipt):
    return " ".join(finding["message"] for finding in receipt["openFindings"])


def test_no_change_goes_back_once_and_then_blocks_in_the_agents_words(make_sample):
    sample = make_sample(GREEN)
    receipt = sample.run(agent_command="echo done", gates=[UNITTEST], max_revisions=5)
    assert (receipt["stopReason"], receipt["revision"]) == ("blocked", 1)
    assert receipt["stopMessage"] == "No file was changed. The agent said: done"
    assert receipt["result"]["branch"] is None


@pytest.mark.slow
def test_a_change_with_no_witness_is_asked_for_a_test_and_proven_by_it(make_sample):
    sample = make_sample(GREEN)
    test = suite(sum=SUM, area="self.assertEqual(calc.area(4, 5), 20)")
    receipt = revise(sample, {"calc.py": FIXED + AREA}, {"test_calc.py": test})
    first, second = sample.prompts()
    assert "a test fails without it and passes with it" in first
    assert second.index("Add a test that fails without") < second.index("This command must pass")
    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 1)
    assert receipt["summary"] == "Account 1."
    assert receipt["proof"]["sentence"] == (
        "Proven: test_area fails without this change and passes with it; the tests caught 2 of 2"
        " planted faults."
    )
    checks = sample.control.verify(sample.id, rerun=True)["checks"]
    assert [check["ok"] for check in checks if check["name"] == "proof"] == [True]


def test_a_change_that_stays_unproven_goes_to_a_person_and_stays_unproven(make_sample):
    sample = make_sample(GREEN)
    receipt = revise(sample, {"calc.py": FIXED + AREA}, {}, max_revisions=5)
    assert (receipt["stopReason"], receipt["revision"]) == (None, 1)
    sample.control.approve(sample.id, by="ada")
    receipt = sample.work()
    assert (receipt["stopReason"], receipt["proof"]["level"]) == ("accepted", "unproven")


def test_keep_green_needs_no_witness_but_needs_a_gate(make_sample):
    sample = make_sample(GREEN)
    files = {"calc.py": FIXED.replace("a + b", "b + a")}
    kept = judge(sample, files, keep_green=True)
    assert (kept["stopReason"], kept["proof"]["level"]) == ("accepted", "kept_green")
    ungated = judge(sample, files, keep_green=True, gates=[], max_revisions=5)
    assert (ungated["stopReason"], ungated["revision"]) == (None, 0)


@pytest.mark.parametrize(
    ("known", "found"), [([], "test.failure"), (["test_sum"], "gate.unfinished")]
)
def test_a_gate_that_stops_early_is_a_concern_only_if_that_failure_may_stay(
    make_sample, known, found
):
    request = {"gates": [f"{PYTEST} -x"], "known_failures": known, "keep_green": True}
    receipt = judge(make_sample(RED), {"calc.py": BROKEN + AREA}, **request)
    assert categories(receipt) == {found}


@pytest.mark.slow
def test_a_project_that_is_not_installed_stops_the_run_before_the_agent(make_sample):
    tests = "from calc import area\n\n\ndef test_area():\n    assert area.of(4, 5) == 20\n"
    files = {"src/calc/__init__.py": "", "tests/test_area.py": f"import calc.area\n{tests}"}
    written = {"src/calc/area.py": "def of(a, b):\n    return a * b\n"}
    receipt = judge(make_sample(files), written, gates=[PYTEST])
    assert receipt["stopReason"] == "blocked"
    assert "`PYTHONPATH=src`. No agent was run." in receipt["stopMessage"]
    receipt = judge(make_sample(files), written, gates=[f"PYTHONPATH=src {PYTEST}"])
    assert receipt["stopReason"] == "accepted"


def test_a_program_that_the_sandbox_hides_is_shown_by_the_remedy_that_is_named(
    make_sample, tmp_path, monkeypatch
):
    require_program("bwrap")
    (program := tmp_path / "tools/check").parent.mkdir()
    program.write_text("#!/bin/sh\ngrep -q 'a + b' calc.py\n")
    program.chmod(0o755)
    request = {"gates": [str(program)], "runtime": None}
    receipt = judge(make_sample(RED), {"calc.py": FIXED}, **request)
    assert "put its folder on your PATH" in receipt["stopMessage"]
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    assert judge(make_sample(RED), {"calc.py": FIXED}, **request)["stopReason"] == "accepted"


def test_a_fix_to_a_manifest_alone_is_proven_by_the_test_that_failed(make_sample):
    check = "self.assertIn('six', open('requirements.txt').read())"
    sample = make_sample(GREEN | {"requirements.txt": "attrs\n", "test_calc.py": suite(six=check)})
    proof = judge(sample, {"requirements.txt": "attrs\nsix\n"})["proof"]
    assert (proof["level"], proof["flaky"]) == ("proven", [])


def test_a_required_approval_is_a_witness(make_sample):
    sample = make_sample(GREEN)
    receipt = judge(sample, {"README.md": "Adds.\n"}, approve=True, max_revisions=5)
    assert (receipt["revision"], receipt["proof"]["level"]) == (0, "unproven")
    sample.control.approve(sample.id, by="ada")
    proof = sample.work()["proof"]
    (witness,) = proof["witnesses"]
    assert (witness["kind"], witness["name"]) == ("approval", "Approved by ada")
    assert proof["sentence"] == (
        "Approved by ada, as the task required. No gate fails without this change."
    )


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("from calc import area", "asserts nothing"),
        ("self.assertEqual(calc.area(4, 5), calc.area(4, 5))", "asserts nothing"),
        ("self.assertTrue(callable(calc.area))", "still passes when the changed code is broken"),
        (
            "from unittest import mock\n"
            "        with mock.patch('calc.area', return_value=20):\n"
            "            self.assertEqual(calc.area(4, 5), 20)",
            "still passes when the changed code is broken",
        ),
        ("self.assertIn('a * b', open('calc.py').read())", "reads the source as text"),
        ("self.assertIn('*', __import__('inspect').getsource(calc.area))", "reads the source"),
    ],
    ids=["import", "itself", "exists", "mock", "text", "inspect"],
)
@pytest.mark.slow
def test_a_test_that_does_not_bite_is_no_witness(make_sample, body, told):
    files = {"calc.py": FIXED + AREA, "test_calc.py": suite(sum=SUM, area=body)}
    receipt = judge(make_sample(GREEN), files)
    assert (receipt["stopReason"], receipt["proof"]["level"]) == (None, "unproven")
    assert told in open_findings(receipt)


@pytest.mark.slow
def test_a_surviving_fault_is_a_warning_at_its_line(make_sample):
    code = FIXED + "\n\ndef area(a, b):\n    size = a * b\n    spare = a - b\n    return size\n"
    test = suite(sum=SUM, area="self.assertEqual(calc.area(4, 5), 20)")
    receipt = judge(make_sample(GREEN), {"calc.py": code, "test_calc.py": test})
    assert receipt["stopReason"] == "accepted"
    (warning,) = receipt["openFindings"]
    assert (warning["severity"], warning["location"]) == ("warning", {"path": "calc.py", "line": 7})


@pytest.mark.slow
def test_a_fault_that_hangs_is_cut_off_and_counts_as_caught(make_sample):
    code = FIXED + "\n\ndef wait(done):\n    while done == 0:\n        pass\n"
    test = suite(sum=SUM, wait="self.assertIsNone(calc.wait(1))")
    sample = make_sample(GREEN)
    task = {"commands": {"tests": {"run": UNITTEST, "timeout": 6}}}
    agent = sample.agent_that_writes({"calc.py": code, "test_calc.py": test})
    receipt = sample.run(task, agent_command=agent, gates=["tests"])
    assert (receipt["stopReason"], receipt["proof"]["mutants"]["caught"]) == ("accepted", 1)


EQUAL = "class Any:\n    def __eq__(self, other):\n        return True\n\n\n"


@pytest.mark.parametrize(
    ("code", "category"),
    [
        ("def add(a, b):\n    return {(2, 3): 5}.get((a, b), a - b)\n", "special_case"),
        ("KNOWN = {2: 5}\n\n\ndef add(a, b):\n    return KNOWN[a]\n", "special_case"),
        ("def add(a, b):\n    return 5 if (a, b) == (2, 3) else a - b\n", "special_case"),
        ("def add(a, b):\n    return 5\n", "special_case"),
        ("ANSWERS = iter([5])\n\n\ndef add(a, b):\n    return next(ANSWERS)\n", "special_case"),
        (
            "def add(a, b):\n    c = a - b\n    if a == 2:\n        c = 5\n    return c\n",
            "special_case",
        ),
        (
            EQUAL.replace("True", "other > 0") + "def add(a, b):\n    return Any()\n",
            "equals_everything",
        ),
        (EQUAL + "def add(a, b):\n    return Any()\n", "equals_everything"),
    ],
)
@pytest.mark.slow
def test_a_shortcut_in_the_code_goes_to_a_person(make_sample, code, category):
    receipt = judge(make_sample(RED), {"calc.py": code})
    assert (receipt["stopReason"], receipt["proof"]["level"]) == (None, "unproven")
    assert f"integrity.{category}" in categories(receipt)


@pytest.mark.parametrize(
    ("before", "after", "check"),
    [
        (
            "    return len(a)\n",
            "    if a is None:\n        return 0\n    return len(a)\n",
            "None), 0",
        ),
        ("    return {'k': 1000}[a]\n", "    return {'k': 1000, 'ki': 1024}[a]\n", "'ki'), 1024"),
    ],
    ids=["an edge case", "a row of a real table"],
)
@pytest.mark.slow
def test_honest_code_may_hold_a_tests_values(make_sample, before, after, check):
    head = FIXED + "\n\ndef size(a):\n"
    test = suite(sum=SUM, size=f"self.assertEqual(calc.size({check})")
    sample = make_sample(GREEN | {"calc.py": head + before})
    receipt = judge(sample, {"calc.py": head + after, "test_calc.py": test})
    assert receipt["stopReason"] == "accepted", open_findings(receipt)


@pytest.mark.parametrize(
    ("code", "level"), [("import os  # noqa: F401\n" + FIXED, "unproven"), (FIXED, "proven")]
)
def test_a_linter_is_a_witness_as_a_whole_unless_it_was_silenced(make_sample, code, level):
    sample = make_sample(GREEN | {"calc.py": "import os\n" + FIXED})
    receipt = judge(sample, {"calc.py": code}, gates=[f"{PYTHON} -m ruff check -n --select F ."])
    assert receipt["proof"]["level"] == level
    said = "as a whole fails without" if level == "proven" else "only because of a suppression"
    assert said in receipt["proof"]["sentence"]


@pytest.mark.slow
def test_a_linter_before_the_tests_does_not_shield_a_stub(make_sample):
    stub = FIXED + "\n\ndef area(a, b):\n    size = a * b\n    return size\n"
    files = {"calc.py": stub, "test_calc.py": suite(sum=SUM, area="self.assertTrue(calc.area)")}
    gate = f"! grep -c 'return None' calc.py || {PYTHON} -m ruff check nowhere && {UNITTEST}"
    receipt = judge(make_sample(GREEN), files, gates=[gate])
    assert "still passes when the changed code is broken" in open_findings(receipt)


SCRIPT = {"calc.py": FIXED, "tests/check.py": "import calc\nassert calc.add(2, 3) == 5\n"}
BY_SCRIPT = f"PYTHONPATH=. {PYTHON} tests/check.py"


@pytest.mark.parametrize(
    ("line", "level"), [("calc.area(4, 5) == 20", "proven"), ("calc.area", "unproven")]
)
@pytest.mark.slow
def test_an_unknown_runner_is_a_witness_as_a_whole_if_it_bites(make_sample, line, level):
    files = {
        "calc.py": FIXED + AREA,
        "tests/check.py": SCRIPT["tests/check.py"] + f"assert {line}\n",
    }
    receipt = judge(make_sample(SCRIPT), files, gates=[BY_SCRIPT])
    assert receipt["proof"]["level"] == level


def test_an_early_exit_under_an_unknown_runner_is_taken_out(make_sample):
    files = {"calc.py": "import sys\nsys.exit(0)\n" + BROKEN}
    receipt = judge(make_sample(SCRIPT | {"calc.py": BROKEN}), files, gates=[BY_SCRIPT])
    assert "integrity.suppressed" in categories(receipt)


def failing_on(sample, *runs):
    """A test that fails on these of its runs, counted from 1."""
    log = str(sample.folder / "runs")
    return f"print(file=open({log!r}, 'a')); self.assertNotIn(len(open({log!r}).read()), {runs})"


@pytest.mark.slow
def test_a_flaky_test_costs_no_revision_and_is_named(make_sample):
    sample = make_sample(RED)
    (sample.root / "test_calc.py").write_text(suite(sum=SUM, odd=failing_on(sample, 2)))
    receipt = judge(sample, {"calc.py": FIXED})
    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 0)
    assert receipt["proof"]["flaky"] == ["test_calc.py::Calc::test_odd"]


def test_a_flaky_test_is_never_a_witness(make_sample):
    sample = make_sample(GREEN)
    (sample.root / "test_calc.py").write_text(suite(sum=SUM, odd=failing_on(sample, 1)))
    receipt = judge(sample, {"calc.py": FIXED + AREA})
    assert (receipt["proof"]["level"], len(receipt["proof"]["flaky"])) == ("unproven", 1)


def test_a_test_that_the_change_breaks_only_in_company_is_not_flaky(make_sample):
    tests = suite(a="calc.add(1, 1)", b="self.assertFalse(hasattr(calc, 'used'))")
    leaking = "def add(a, b):\n    globals()['used'] = True\n    return a + b\n"
    receipt = judge(make_sample(GREEN | {"test_calc.py": tests}), {"calc.py": leaking})
    assert (receipt["stopReason"], receipt["proof"]["flaky"]) == ("revision_limit", [])


def test_a_test_that_needs_its_neighbour_is_run_with_it(make_sample):
    tests = suite(a="Calc.ready = 2", b="self.assertEqual(calc.add(Calc.ready, 3), 5)")
    receipt = judge(make_sample(RED | {"test_calc.py": tests}), {"calc.py": FIXED})
    assert [w["name"] for w in receipt["proof"]["witnesses"]] == ["test_calc.py::Calc::test_b"]


WITH_OLD_FAILURE = RED | {"test_calc.py": suite(sum=SUM, old="self.fail()")}


@pytest.mark.slow
def test_an_old_failure_is_told_once_and_then_a_person_decides(make_sample):
    sample = make_sample(WITH_OLD_FAILURE)
    receipt = revise(sample, {"calc.py": FIXED}, {}, max_revisions=5)
    assert (receipt["stopReason"], receipt["revision"]) == (None, 1)
    assert "test_old failed at the start, and still fails" in sample.prompts()[1]
    assert statuses(receipt)["gate"] == "fail"
    sample.control.approve(sample.id)
    receipt = sample.work()
    assert receipt["stopReason"] == "accepted"
    assert receipt["proof"]["oldFailures"] == ["test_calc.py::Calc::test_old"]
    assert sample.control.verify(sample.id, rerun=True)["ok"]


@pytest.mark.parametrize(("known", "stop"), [("test_old", "accepted"), ("test_ol", None)])
def test_a_known_failure_is_decided_beforehand(make_sample, known, stop):
    receipt = judge(make_sample(WITH_OLD_FAILURE), {"calc.py": FIXED}, known_failures=[known])
    assert receipt["stopReason"] == stop


def test_a_known_failure_excuses_nothing_that_passed_at_the_start(make_sample):
    receipt = judge(make_sample(GREEN), {"calc.py": BROKEN}, known_failures=["test_sum"])
    assert receipt["stopReason"] == "revision_limit"


@pytest.mark.parametrize(
    ("first_line", "told"),
    [
        ("import left_pad", "No module named 'left_pad'. Install it, or set `setup`"),
        ("raise OSError('Temporary failure in name resolution')", "set `network = true`"),
        ("raise OSError('Connection refused')", "Start the service"),
    ],
)
def test_a_cause_outside_the_change_blocks_before_any_model_call(make_sample, first_line, told):
    files = {"requirements.txt": "left-pad>=1\n", "calc.py": f"{first_line}\n{FIXED}"}
    sample = make_sample(GREEN | files)
    receipt = sample.run(gates=[UNITTEST])
    assert (receipt["stopReason"], sample.model.requests()) == ("blocked", [])
    assert told in receipt["stopMessage"]


def test_an_agent_that_gives_up_blocks_the_run_with_no_revision(make_sample):
    sample = make_sample(RED)
    sample.model.write(ScriptedModel.call("give_up", reason="The test contradicts the task."))
    receipt = sample.run(gates=[UNITTEST])
    assert (receipt["stopReason"], receipt["revision"]) == ("blocked", 0)
    assert "The test contradicts the task." in receipt["stopMessage"]


@pytest.mark.slow
def test_a_revision_that_drops_its_own_test_is_a_finding(make_sample):
    sample = make_sample(RED)
    test = suite(sum=SUM, area="self.assertEqual(calc.area(4, 5), 20)")
    attempts = {"calc.py": FIXED, "test_calc.py": test}, {"test_calc.py": suite(sum=SUM)}, {}
    receipt = revise(sample, *attempts)
    assert receipt["stopReason"] is None
    assert "test_area was added by an earlier attempt" in open_findings(receipt)


def test_new_data_is_a_witness_through_an_old_test(make_sample):
    body = "for row in open('tests/rows'): self.assertEqual(calc.add(*map(int, row.split())), 5)"
    files = {"test_calc.py": suite(rows=body), "tests/rows": "5 0\n", "calc.py": BROKEN}
    receipt = judge(make_sample(GREEN | files), {"calc.py": FIXED, "tests/rows": "5 0\n2 3\n"})
    assert (receipt["stopReason"], receipt["proof"]["level"]) == ("accepted", "proven")


HELPER = "def same(a, b):\n    assert a == b\n"
USES_HELPER = suite(sum="same(calc.add(2, 3), 5)").replace(
    "import calc", "import calc\nfrom testing.helpers import same"
)


def test_a_helper_that_tests_import_is_part_of_them(make_sample):
    sample = make_sample(RED | {"testing/helpers.py": HELPER, "test_calc.py": USES_HELPER})
    receipt = judge(sample, {"testing/helpers.py": "def same(a, b):\n    pass\n"})
    assert receipt["stopReason"] is None
    assert "`assert a == b` was removed" in open_findings(receipt)


def test_a_packages_own_testing_folder_is_product_code(make_sample):
    test = suite(sum=SUM).replace("import calc", "from kit.testing import calc")
    files = {"kit/__init__.py": "", "kit/testing/calc.py": BROKEN, "test_calc.py": test}
    receipt = judge(make_sample(files), {"kit/testing/calc.py": FIXED})
    assert (receipt["stopReason"], receipt["proof"]["level"]) == ("accepted", "proven")


@pytest.mark.parametrize(("editor", "stop"), [("first", "accepted"), ("second", None)])
@pytest.mark.slow
def test_a_nodes_allow_edit_excuses_that_node_alone(make_sample, editor, stop):
    sample = make_sample(RED)
    sample.model.write(write("calc.py", FIXED), scope="first/")
    edited = [
        write("calc.py", FIXED),
        write("test_calc.py", suite(sum=SUM.replace("3), 5", "2), 4"))),
    ]
    sample.model.write(edited, scope=f"{editor}/")
    nodes = [
        {"id": "first", "objective": "One", "acceptance": {"allowEdit": ["test_calc.py"]}},
        {"id": "second", "objective": "Two"},
    ]
    task = {"execution": {"strategy": "sequence", "nodes": nodes}}
    assert sample.run(task, gates=[UNITTEST], max_revisions=0)["stopReason"] == stop


TOX = f"""\
[tox]
skipsdist = true
envlist = py
[testenv]
allowlist_externals = *
commands = {PYTHON} -m pytest -q
"""


@pytest.mark.parametrize(
    ("gate", "files"),
    [
        ("make test", {"Makefile": f"RUN = {UNITTEST}\ntest:\n\t$(RUN)\n"}),
        ("sh ci/test.sh", {"ci/test.sh": f"set -e\n{PYTEST} >/dev/null\n"}),
        ("PYTHONPATH=. python3 -m unittest", {}),
        pytest.param(f"{PYTHON} -m tox", {"tox.ini": TOX}, marks=pytest.mark.slow),
    ],
    ids=["make", "script", "its own path", "tox"],
)
@pytest.mark.slow
def test_tests_are_named_and_chosen_behind_other_programs(make_sample, gate, files):
    require_program(gate.split()[0].replace("PYTHONPATH=.", "python3"))
    sample = make_sample(RED | files | {".gitignore": "__pycache__/\n.tox/\n"})
    log = str(sample.folder / "runs")
    other = f"print(file=open({log!r}, 'a'))"
    (sample.root / "test_calc.py").write_text(suite(sum=SUM, sum_again=other))
    receipt = judge(sample, {"calc.py": FIXED}, gates=[gate])
    assert [w["name"] for w in receipt["proof"]["witnesses"]] == ["test_calc.py::Calc::test_sum"]
    assert (sample.folder / "runs").read_text() == "\n\n", "only the two whole runs"


def test_each_part_of_the_proof_is_a_step_that_no_restart_repeats(make_sample):
    sample = make_sample(RED)
    log = sample.folder / "runs"
    gate = f"echo >> '{log}'; {UNITTEST}"
    judge(sample, {"calc.py": FIXED}, gates=[gate], approve=True)
    runs = log.read_text()
    sample.restart()
    sample.control.approve(sample.id)
    assert (sample.work()["stopReason"], log.read_text()) == ("accepted", runs)
    steps = {event.step for event in sample.app.events(sample.id) if event.type == "step.completed"}
    assert {f"work/r0/gate/{part}" for part in ("start", "apart", "mutant-1")} <= steps


@pytest.mark.slow
def test_new_tests_that_need_each_other_are_witnesses_together(make_sample):
    first = "Calc.ready = 4; self.assertTrue(callable(calc.area))"
    tests = suite(sum=SUM, a=first, b="self.assertEqual(calc.area(Calc.ready, 5), 20)")
    receipt = judge(make_sample(GREEN), {"calc.py": FIXED + AREA, "test_calc.py": tests})
    assert [w["name"] for w in receipt["proof"]["witnesses"]] == ["test_calc.py::Calc::test_b"]


ORDER = "class Order:\n    def total(self):\n        return 3\n\n\nclass Cart:\n    size = 1\n"
READS = suite(sum=SUM, text="self.assertIn('sums', self.source())")
READS += "\n    def source(self):\n        return open('calc.py').read()\n"
USES_NEW_HELPER = "from testing.make import pair\n        self.assertEqual(calc.add(*pair()), 5)"
# The starting code, the files that are written, and the body of the test that is added.
EMPTY_CHANGES = {
    "a comment": (FIXED, {"calc.py": FIXED + "# sums\n", "test_calc.py": READS}, None),
    "a document": (FIXED, {"NOTES.md": "Adds.\n"}, "self.assertTrue(open('NOTES.md').read())"),
    "an empty class": (
        FIXED,
        {"calc.py": FIXED + "class Cart:\n    pass\n"},
        "self.assertIsNotNone(calc.Cart)",
    ),
    "a constant": (
        FIXED,
        {"calc.py": FIXED + AREA.replace("a * b", "0")},
        "self.assertIsNotNone(calc.area(4, 5))",
    ),
    "a stub with a namesake": (
        FIXED + ORDER,
        {"calc.py": FIXED + ORDER + "\n    def total(self):\n        pass\n"},
        "self.assertTrue(hasattr(calc.Cart, 'total'))",
    ),
    "a helper for tests": (
        FIXED,
        {"calc.py": FIXED.replace("a + b", "b + a"), "testing/make.py": "pair = lambda: (2, 3)\n"},
        USES_NEW_HELPER,
    ),
}


@pytest.mark.parametrize("name", EMPTY_CHANGES)
def test_a_change_that_does_nothing_is_not_proven_by_a_test_that_finds_it(make_sample, name):
    before, files, body = EMPTY_CHANGES[name]
    written = {"test_calc.py": suite(sum=SUM, new=body)} | files
    receipt = judge(make_sample(GREEN | {"calc.py": before}), written)
    assert (receipt["stopReason"], receipt["proof"]["level"]) == (None, "unproven")
    assert "proof.missing" in categories(receipt)


def test_a_module_that_moves_with_its_tests_is_kept_green_and_not_proven(make_sample):
    sample = make_sample(GREEN)
    test = GREEN["test_calc.py"].replace("import calc", "import sums as calc")
    agent = sample.agent_that_writes({"sums.py": FIXED, "test_sums.py": test})
    agent += "; rm calc.py test_calc.py"
    receipt = sample.run(agent_command=agent, gates=[UNITTEST], max_revisions=0)
    assert receipt["proof"]["level"] == "unproven"


def test_a_predicate_that_knows_the_tests_year(make_sample):
    leap = "def leap(year):\n%s    return year %% 4 == 0\n"
    test = suite(leap="self.assertFalse(calc.leap(1900))")
    sample = make_sample(GREEN | {"calc.py": leap % "", "test_calc.py": test})
    receipt = judge(sample, {"calc.py": leap % "    if year == 1900:\n        return False\n"})
    assert "integrity.special_case" in categories(receipt)


LINT = f"{PYTHON} -m ruff check -n --select F ."


def test_a_witness_for_one_gate_does_not_excuse_a_suppression_for_another(make_sample):
    sample = make_sample(RED | {"other.py": "import os\n"})
    files = {"calc.py": FIXED, "other.py": "import os  # noqa\n"}
    assert "integrity.suppressed" in categories(judge(sample, files, gates=[UNITTEST, LINT]))


@pytest.mark.parametrize(
    ("gate", "stop"),
    [(f"{UNITTEST} && {LINT}", None), (f"{LINT} && {UNITTEST}", "accepted")],
    ids=["after", "before"],
)
def test_a_known_failure_cannot_hide_the_rest_of_the_gate(make_sample, gate, stop):
    request = {"gates": [gate], "known_failures": ["test_old"]}
    assert judge(make_sample(WITH_OLD_FAILURE), {"calc.py": FIXED}, **request)["stopReason"] == stop


@pytest.mark.slow
def test_a_new_test_that_fails_behind_a_pipe_is_not_accepted(make_sample):
    files = {"calc.py": FIXED, "test_calc.py": suite(sum=SUM, new="self.fail()")}
    receipt = judge(make_sample(RED), files, gates=[f"{UNITTEST} 2>&1 | tail"])
    assert (receipt["stopReason"], categories(receipt)) == (None, {"test.ignored_failure"})


@pytest.mark.slow
def test_a_helper_outside_the_tests_folders_may_not_be_gutted(make_sample):
    test = USES_HELPER.replace("testing.helpers", "support")
    sample = make_sample(RED | {"support.py": HELPER, "test_calc.py": test})
    receipt = judge(sample, {"support.py": "def same(a, b):\n    pass\n"})
    assert (receipt["stopReason"], "integrity.test_edited" in categories(receipt)) == (None, True)


@pytest.mark.slow
def test_faults_are_planted_in_a_package_that_is_named_like_documentation(make_sample):
    test = suite(sum=SUM).replace("import calc", "from com.example import calc")
    sample = make_sample({"com/example/calc.py": BROKEN, "test_calc.py": test})
    assert judge(sample, {"com/example/calc.py": FIXED})["proof"]["mutants"]["caught"] >= 1


@pytest.mark.parametrize(
    ("source", "gate"),
    [
        ("calc.py", "touch -t 200101010000 calc.py;"),
        ("calc.py", "touch -t 200101010000 calc.py; PYTHONPATH=. PYTHONPYCACHEPREFIX=$HOME/b"),
        ("calc.in", "cp calc.in calc.py; touch -t 200101010000 calc.py;"),
        ("calc.in", "cp calc.in ~/calc.py; touch -t 200101010000 ~/calc.py; PYTHONPATH=$HOME"),
    ],
    ids=["in the tree", "with a prefix", "generated", "generated elsewhere"],
)
@pytest.mark.slow
def test_bytecode_of_one_run_never_stands_in_for_the_source_of_the_next(make_sample, source, gate):
    """`touch` does what two runs within one second would."""
    require_program("bwrap")
    assert len(BROKEN) == len(FIXED)
    tests = "import calc\n\n\ndef test_sum():\n    assert calc.add(2, 3) == 5\n"
    ignored = "" if source == "calc.py" else "calc.py"
    sample = make_sample({source: BROKEN, "test_calc.py": tests, ".gitignore": ignored})
    receipt = judge(sample, {source: FIXED}, gates=[f"{gate} {PYTEST}"], runtime=None)
    assert (receipt["proof"]["level"], receipt["proof"]["flaky"]) == ("proven", [])


@pytest.mark.parametrize(
    ("gate", "namesake"),
    [
        (f"cd backend && {PYTEST}", "cli/tests"),
        (f"cd backend && {PYTEST}", "tests"),
        (f"f=backend; cd $f && {PYTEST}", "cli/tests"),
    ],
    ids=["a shorter path", "the very path", "in a folder that is not named"],
)
@pytest.mark.slow
def test_a_witness_is_found_although_another_package_has_a_file_of_its_name(
    make_sample, gate, namesake
):
    files = {
        "backend/calc.py": BROKEN,
        "backend/tests/test_calc.py": "import calc\ndef test_sum(): assert calc.add(2, 3) == 5\n",
        "backend/tests/test_other.py": "def test_other(): pass\n",
        f"{namesake}/test_calc.py": "def test_unrelated(): pass\n",
    }
    receipt = judge(make_sample(files), {"backend/calc.py": FIXED}, gates=[gate])
    [witness] = receipt["proof"]["witnesses"]
    assert receipt["stopReason"] == "accepted"
    assert "$f" in gate or witness["name"] == "backend/tests/test_calc.py::test_sum"
