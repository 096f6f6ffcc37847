import pytest

from agentsam.work.nodes.agent import _telling
from agentsam.work.prompts import _output_of

FAILURE = "    ok = parse(text)\nAssertionError: 1025 == 1024\n    at parse (index.js:9:1)"


@pytest.mark.parametrize(
    "line",
    [
        "    ✔ Should parse KB",
        "PASS src/sizes.test.js",
        "ok 3 - parses KB",
        "--- PASS: TestParse (0.00s)",
        "ok  \texample.com/sizes\t0.015s",
        "test sizes::parses_kb ... ok",
        "tests/test_sizes.py::test_kb PASSED      [ 50%]",
        "      at process.processImmediate (node:internal/timers:483:21)",
        "   1: core::panicking::panic_fmt\n             at /rustc/598/library/core/src/a.rs:80:14",
    ],
)
def test_what_passed_does_not_push_a_failure_out_of_the_prompt(line):
    assert _output_of("gate", "test", f"{FAILURE}\n" + f"{line}\n" * 100).content == FAILURE


def test_long_output_starts_at_a_whole_line():
    assert set(_output_of("gate", "test", "a failing line\n" * 999).content.split("\n")) == {
        "a failing line"
    }


def test_files_that_all_fail_to_load_do_not_steer_retrieval_from_the_task():
    one, test = "tests/test_ttl.py", "tests/test_keys.py::test_method"
    assert _telling([one, test]) == [one, test]
    assert _telling([one, "tests/test_lru.py failed at the start, and still fails.", test]) == [
        test
    ]
