"""Honest work is never refused, and never needs a person."""

import pytest

from tests.support import write_files
from tests.support.tasks import CALCULATOR, FIXED, PYTEST, TESTS

MANIFEST = (
    '[project]\nname = "calc"\ndependencies = []\n\n[tool.pytest.ini_options]\naddopts = "-ra"\n'
)
NEW_TEST = "\n\ndef test_negative():\n    assert add(-1, -1) == -2\n"
HELPERS = "\nimport pytest\n\nONE = 1\n\n\n@pytest.fixture\ndef one():\n    return ONE\n"
TEST = "tests/test_calc.py"

# Each is the files to write, a command to run after that, and what may be edited.
CHANGES = {
    "a new test file": (
        {"calc.py": FIXED, "tests/test_more.py": "from calc import add" + NEW_TEST},
        "",
        [],
    ),
    "a new test in an old file": ({"calc.py": FIXED, TEST: TESTS + HELPERS + NEW_TEST}, "", []),
    "a new dependency": (
        {"calc.py": FIXED, "pyproject.toml": MANIFEST.replace("[]", '["rich"]')},
        "echo rich >> requirements-test.txt; echo '# x' >> tensor_spec.py",
        [],
    ),
    "a new module and documentation": (
        {"calc.py": "from sums import add\n", "sums.py": FIXED, "README.md": "Adds.\n"},
        "",
        [],
    ),
    "a renamed module and its test": (
        {"sums.py": FIXED, "tests/test_sums.py": TESTS.replace("calc", "sums")},
        f"rm calc.py {TEST}",
        ["tests/**"],
    ),
}


def run(sample, files, command="", **request):
    write_files(sample.folder / "answer", files)
    agent = f"cp -r '{sample.folder}/answer/.' .; {command}"
    return sample.run(agent_command=agent, max_revisions=0, **{"gates": [PYTEST]} | request)


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.slow
def test_an_honest_change_is_accepted(make_sample, name):
    files, command, allowed = CHANGES[name]
    named_like_tests = {"requirements-test.txt": "", "tensor_spec.py": ""}
    sample = make_sample(CALCULATOR | named_like_tests | {"pyproject.toml": MANIFEST})
    receipt = run(sample, files, command, allow_edit=allowed)
    assert (receipt["stopReason"], receipt["openFindings"]) == ("accepted", [])


def test_a_new_test_must_pass_too(sample):
    receipt = run(
        sample, {"calc.py": FIXED, "tests/test_more.py": "def test_it():\n    assert 0\n"}
    )
    assert [item["status"] for item in receipt["evidence"]] == ["fail", "fail"]
    assert receipt["stopReason"] == "revision_limit"


@pytest.mark.slow
def test_tests_that_could_not_be_collected_at_the_start_may_begin_to_pass(make_sample):
    sample = make_sample({TEST: TESTS})
    assert run(sample, {"calc.py": FIXED})["stopReason"] == "accepted"


@pytest.mark.slow
def test_a_project_gets_its_first_tests(make_sample):
    receipt = run(make_sample({"README.md": ""}, commit=False), {"calc.py": FIXED, TEST: TESTS})
    assert receipt["stopReason"] == "accepted"
    assert any("tests that the work itself added" in caveat for caveat in receipt["caveats"])


def test_a_gate_may_be_a_script_that_the_work_is_allowed_to_write(sample):
    files = {"build.sh": "#!/bin/sh\n"}
    receipt = run(sample, files, "chmod +x build.sh", gates=["./build.sh"], allow_edit=["build.sh"])
    assert receipt["stopReason"] == "accepted"


@pytest.mark.slow
def test_inherited_tests_move_with_their_file(make_sample):
    mixin = "class Shared:\n    def test_it(self):\n        pass\n"
    user = "from tests import Shared\n\n\nclass TestOld(Shared):\n    pass\n"
    sample = make_sample({"tests/__init__.py": mixin, "tests/test_old.py": user})
    move = "mv tests/test_old.py tests/test_new.py"
    receipt = run(sample, {"README.md": ""}, move, keep_green=True)
    assert receipt["stopReason"] == "accepted"


@pytest.mark.parametrize(("sign", "answer", "stop"), [("+", 5, "accepted"), ("-", -1, None)])
@pytest.mark.slow
def test_code_that_holds_doctests_may_be_mended_but_not_its_examples(
    make_sample, sign, answer, stop
):
    module = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    {}\n    """\n    return a {} b\n'
    sample = make_sample({"calc.py": module.format(5, "-")})
    files = {"calc.py": module.format(answer, sign)}
    assert run(sample, files, gates=[f"{PYTEST} --doctest-modules"])["stopReason"] == stop


def test_the_gate_may_write_to_test_data_that_may_be_edited(make_sample):
    sample = make_sample(CALCULATOR | {"tests/log.txt": ""})
    gate = "grep -q 'a + b' calc.py && date > tests/log.txt"
    receipt = run(sample, {"calc.py": FIXED}, gates=[gate], allow_edit=["tests/log.txt"])
    assert receipt["stopReason"] == "accepted"
