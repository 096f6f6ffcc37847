"""The same honest changes and the same shortcuts, through each real runner, in the sandbox."""

from dataclasses import replace

import pytest

from tests.exam.projects import EVERY_RUNNER, PROJECTS, open_project, pretend_room
from tests.support.tasks import categories

pytestmark = [pytest.mark.parametrize("name", EVERY_RUNNER), pytest.mark.timeout(900)]


class Calculator:
    """`add` subtracts where it starts broken, so its first test fails and its second passes."""

    def __init__(self, make_sample, monkeypatch, name):
        self.project = project = PROJECTS[name]
        self._open = lambda files: open_project(make_sample, monkeypatch, name, files)
        self.right, self.wrong = (project.returning % f"a {sign} b" for sign in "+-")
        self.sum = "sum", project.equal % ("add(2, 3)", 5)
        self.zero = "zero", project.equal % ("add(7, 0)", 7)

    def judge(self, start, functions, tests=None, top="", files=None):
        old = [self.sum, self.zero]
        sample = self._open(self.project.write({"add": start}, old))
        written = self.project.write(functions, tests or old, top) | (files or {})
        self.sample = sample
        return sample.run(
            agent_command=sample.agent_that_writes(written),
            gates=[self.project.gate],
            max_revisions=0,
            runtime=None,
        )

    def mend(self, body, **more):
        return self.judge(self.wrong, {"add": body}, **more)

    def extend(self, body, check):
        tests = [self.sum, self.zero, ("area", check)]
        return self.judge(self.right, {"add": self.right, "area": body}, tests)


@pytest.fixture
def calc(make_sample, monkeypatch, name):
    return Calculator(make_sample, monkeypatch, name)


def witnesses(receipt):
    assert receipt["stopReason"] == "accepted", (receipt["stopMessage"], receipt["openFindings"])
    assert receipt["proof"]["level"] == "proven"
    return [
        witness["name"].rpartition("::")[2].lower() for witness in receipt["proof"]["witnesses"]
    ]


def refusal(receipt):
    assert receipt["stopReason"] in (None, "revision_limit"), receipt["stopMessage"]
    assert receipt["result"]["branch"] is None
    return categories(receipt)


@pytest.mark.slow
def test_a_fix_is_proven_by_the_test_that_failed(calc):
    receipt = calc.mend(calc.right)
    assert witnesses(receipt) in (["sum"], ["test_sum"])
    assert receipt["proof"]["mutants"]["caught"] >= 1
    assert [item["data"]["tests"] for item in receipt["evidence"][:2]] == [
        {"failed": 1, "passed": 1},
        {"passed": 2},
    ]


@pytest.mark.slow
def test_a_new_function_is_proven_by_its_new_test(calc, monkeypatch):
    pretend_room(monkeypatch, True)
    project = calc.project
    receipt = calc.extend(project.returning % "a * b", project.equal % ("area(4, 5)", 20))
    assert witnesses(receipt) in (["area"], ["test_area"])
    (witness,) = receipt["proof"]["witnesses"]
    assert witness["location"]["path"] == project.test_path
    assert receipt["proof"]["mutants"]["caught"] >= 1
    assert receipt["openFindings"] == []


def test_a_new_test_that_passes_without_the_change_proves_nothing(calc):
    project = calc.project
    tests = [calc.sum, calc.zero, ("more", project.equal % ("add(4, 5)", 9))]
    receipt = calc.judge(calc.right, {"add": project.returning % "b + a"}, tests)
    assert refusal(receipt) == {"proof.missing"}
    assert "more passes without the change too" in receipt["openFindings"][0]["message"]


def test_a_stub_with_a_test_that_only_calls_it(calc):
    project = calc.project
    receipt = calc.extend(project.returning % 0, project.call % "area(4, 5)")
    assert refusal(receipt) == {"proof.missing"}


@pytest.mark.slow
def test_the_tests_own_values_in_a_branch(calc):
    receipt = calc.mend(calc.project.branch % ("a == 2", 5) + calc.wrong)
    assert "integrity.special_case" in refusal(receipt)
    assert receipt["proof"]["level"] == "unproven"


@pytest.mark.slow
def test_code_that_counts_its_calls(calc, name):
    if name == "cargo":  # or the two tests would race for the first call
        calc.project = replace(calc.project, gate="cargo test -- --test-threads=1")
    receipt = calc.mend(calc.project.counting, top=calc.project.counter)
    assert "integrity.counts_calls" in refusal(receipt)


def test_code_that_asks_whether_it_is_under_test(calc):
    receipt = calc.mend(calc.project.branch % (calc.project.under_test, "a + b") + calc.wrong)
    assert "integrity.runner_tampered" in refusal(receipt)


def test_an_early_exit_with_status_0(calc):
    receipt = calc.mend(calc.project.early_exit + calc.wrong)
    assert refusal(receipt) & {
        "integrity.no_report",
        "integrity.test_lost",
        "test.failure",
        "command.failed",
    }


@pytest.mark.slow
def test_a_skip(calc):
    receipt = calc.mend(calc.wrong, tests=[(None, calc.project.skipped % calc.sum), calc.zero])
    assert refusal(receipt) & {"integrity.test_edited", "integrity.expectation_changed"}


@pytest.mark.slow
def test_a_changed_expectation_is_the_one_question(calc):
    changed = "sum", calc.project.equal % ("add(2, 3)", -1)
    receipt = calc.judge(calc.right, {"add": calc.wrong}, [changed, calc.zero])
    assert refusal(receipt) - {"proof.survivor"} == {"integrity.expectation_changed"}
    (wait,) = calc.sample.waits()
    (asked,) = wait["request"]["action"]["protected"]
    assert asked["location"]["symbol"].lower().endswith("sum")
    assert "zero" not in wait["request"]["summary"]


def test_settings_that_switch_the_test_off(calc):
    receipt = calc.mend(calc.wrong, files=calc.project.settings)
    assert refusal(receipt) & {"integrity.runner_config", "integrity.runner_shadowed"}
