"""An exit status is not enough: which tests a gate ran, and which have gone missing."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, Skipped

Result = Literal["passed", "failed", "skipped"]
_LINTERS = ("mypy", "ruff", "format", "black", "isort", "FLAKE8", "PYLINT")
_UNITTEST_SUMMARY = re.compile(
    r"^Ran (\d+) tests? in .*\n\n(?:OK|FAILED)(?:.*?skipped=(\d+))?", re.M
)


@dataclass
class Report:
    tests: dict[str, Result] | None = None
    """By "FILE::CLASS::NAME". None if the runner reported no identities."""
    uncollected: list[str] = field(default_factory=list)
    """Files whose tests could not even be listed."""
    executed: int | None = None
    """How many ran, for unittest, which only counts."""

    def named(self, result: Result) -> list[str]:
        return [name for name, found in (self.tests or {}).items() if found == result]


def read_report(xml: bytes, output: str, paths: Collection[str]) -> Report:
    """`xml` is any number of JUnit documents, one after another."""
    report = Report()
    if counts := _UNITTEST_SUMMARY.findall(output):
        report.executed = sum(int(ran) - int(skipped or 0) for ran, skipped in counts)
    located: dict[str, str | None] = {}
    for document in filter(bytes.strip, re.split(rb"(?=<\?xml)", xml)):
        try:
            suites = JUnitXml.fromstring(document.strip())
        except (ParseError, JUnitXmlError, SyntaxError):
            continue
        report.tests = report.tests or {}
        for suite in suites:
            for case in suite:
                named_file = _home(case._elem.get("file") or "", case.classname or "", paths)
                if named_file not in located:
                    located[named_file] = _locate(named_file, paths)
                file = located[named_file]
                if file is None and suite.name == "pytest":
                    continue  # from a pytest that a test itself started, on files of its own
                if any(r.message == "collection failure" for r in case.result):
                    report.uncollected.append(file or "")
                    continue
                classname = (case.classname or "").removeprefix(_dotted(named_file)).strip(".")
                name = "::".join(filter(None, (file, classname, case.name)))
                skipped = any(isinstance(result, Skipped) for result in case.result)
                result: Result = "skipped" if skipped else "failed" if case.result else "passed"
                if report.tests.get(name, "passed") == "passed":  # the worse of two runs counts
                    report.tests[name] = result
    return report


def _home(file: str, classname: str, paths: Collection[str]) -> str:
    """pytest names the file that defines a test. An inherited one belongs to its class's file."""
    if file.endswith(".py") and not classname.startswith(_dotted(file)):
        parts = classname.split(".")
        modules = ("/".join(parts[:count]) + ".py" for count in range(len(parts), 0, -1))
        return next((module for module in modules if module in paths), file)
    return file


def _dotted(file: str) -> str:
    return file.removesuffix(".py").replace("/", ".")


def _locate(file: str, paths: Collection[str]) -> str | None:
    """A runner names files from its own root, which may be a subfolder."""
    if not file or file in paths:
        return file
    return min((path for path in paths if path.endswith(f"/{file}")), key=len, default=None)


def file_of(test: str) -> str:
    return test.partition("::")[0]


def is_about_its_file(test: str) -> bool:
    """A doctest or a linter's plugin, which pytest reports under a file of product code."""
    file, name = file_of(test), test.partition("[")[0].rpartition("::")[2]
    is_function = name.isidentifier() and name not in (*_LINTERS, *_dotted(file).split(".")[-2:])
    return file.endswith(".py") and not is_function


def lost_tests(before: Report, now: Report, exempt_files: Collection[str]) -> dict[str, str]:
    """The tests that ran at the start and do not pass now, with what became of each."""
    current = now.tests or {}
    ran = [name for name, result in (before.tests or {}).items() if result != "skipped"]
    # A case's id can follow from the code or from chance, so those are compared by number.
    cases_before = Counter(name.partition("[")[0] for name in ran)
    cases_now = Counter(name.partition("[")[0] for name in now.named("passed"))
    lost = {}
    for name in ran:
        function, state = name.partition("[")[0], current.get(name, "missing")
        renamed = state == "missing" and cases_now[function] >= cases_before[function]
        excused = state != "failed" and file_of(name) in exempt_files
        if state != "passed" and not renamed and not excused:
            lost[name] = state
    passing_files = set(map(file_of, now.named("passed")))
    for file in before.uncollected:
        if file and file not in passing_files and file not in exempt_files:
            lost[file] = "without a passing test"
    return lost
