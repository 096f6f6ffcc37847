"""What a Rust test program prints under `cargo test`.

A test's line is "test NAME ... RESULT". Output that is not captured, as from a logger, a child
process or `--nocapture`, can land before that line or in the middle of it. The closing list of
failures and the counts then say how the test ended.
"""

import re
from collections.abc import Iterator

from agentsam.ecosystems.model import Result

SUMMARY = re.compile(r"(?m)^test result: \w+\. (\d+) passed")
_TEST = re.compile(
    r"(?m)test ((?<=^test ).+?|\S+)(?: - should panic| - compile(?: fail)?)? \.\.\. "
    r"(ok$|FAILED$|ignored\b)?"
)
_RESULTS: dict[str, Result] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def results(printed: str) -> Iterator[tuple[str, Result]]:
    """Doctests may have several summaries. A program that died has none."""
    start = 0
    for summary in SUMMARY.finditer(printed):
        yield from _finished(printed[start : summary.start()], passed=int(summary[1]))
        start = summary.end()
    yield from ((name, _RESULTS[word]) for name, word in _TEST.findall(printed[start:]) if word)


def _finished(printed: str, passed: int) -> Iterator[tuple[str, Result]]:
    # After this heading comes what the failing tests printed, and then the list of their names.
    lines, _, details = printed.partition("\nfailures:\n")
    failed = {line[4:] for line in details.rpartition("\nfailures:\n")[2].splitlines()}
    tests = _TEST.findall(lines)
    may_have_passed = [name for name, word in tests if name not in failed and word in ("ok", "")]
    for name, word in tests:
        if name in failed:
            yield name, "failed"
        elif word:
            yield name, _RESULTS[word]
        elif len(may_have_passed) == passed:
            yield name, "passed"
