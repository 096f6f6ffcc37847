"""JUnit XML, which pytest, Maven and Gradle write, and any command that names a `report`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from agentsam.ecosystems.ids import names_of, place_of
from agentsam.ecosystems.model import Case, Reading, Result
from agentsam.ecosystems.runners.shared import Locator

if TYPE_CHECKING:
    from junitparser import JUnitXml, TestCase

_JVM_SUFFIXES = (".java", ".kt", ".groovy", ".scala")
# What a test printed is quoted as CDATA, and may itself be XML.
_BETWEEN_DOCUMENTS = re.compile(
    rb"(?s)(?=<\?xml)|(?<=</testsuites>)|(?P<quoted><!\[CDATA\[.*?\]\]>)"
)


def gather(pattern: str) -> tuple[str, str]:
    """Shell that clears the files which fit a quoted `find` pattern, and shell that gathers them.

    One that came with the tree would be the agent's word, not the runner's.
    """
    find = f"find . -name node_modules -prune -o -type f -path {pattern}"
    return f"{find} -exec rm -f {{}} +", f'{find} -exec cat {{}} + >>"$report"'


def _documents(xml: bytes) -> Iterator[JUnitXml]:
    """`xml` is any number of documents, one after another."""
    from junitparser import JUnitXml, JUnitXmlError  # a search reads the table too, and is timed

    cuts = [found.start() for found in _BETWEEN_DOCUMENTS.finditer(xml) if not found["quoted"]]
    documents = (xml[start:end].strip() for start, end in pairwise([0, *cuts, len(xml)]))
    for document in filter(None, documents):
        try:
            yield JUnitXml.fromstring(document)
        except (JUnitXmlError, SyntaxError):
            continue


def _result(case: TestCase) -> Result:
    """One subtest may be skipped while another fails."""
    if case.is_failure or case.is_error:
        return "failed"
    return "skipped" if case.is_skipped else "passed"


def read_by_file(
    xml: bytes, paths: Collection[str], roots: Sequence[str] = ()
) -> list[Case] | None:
    """Sleeping runs and promoted baselines hold these ids, so their form must stay."""
    documents, located = list(_documents(xml)), cache(Locator(paths, roots).find)
    cases = []
    for suite in (suite for document in documents for suite in document):
        for case in suite:
            named_file = _home(case._elem.get("file") or "", case.classname or "", paths)
            file = located(named_file)
            if file is None and suite.name == "pytest":
                continue  # from a pytest that a test itself started, on files of its own
            if any(result.message == "collection failure" for result in case.result):
                cases.append(Case(file or "", "uncollected"))
                continue
            classname = (case.classname or "").removeprefix(_dotted(named_file)).strip(".")
            cases.append(Case("::".join(filter(None, (file, classname, case.name))), _result(case)))
    return cases if documents else None


def _home(file: str, classname: str, paths: Collection[str]) -> str:
    """pytest names the file that defines a test. An inherited one belongs to its class's file."""
    if file.endswith(".py") and not classname.startswith(_dotted(file)):
        parts = classname.split(".")
        modules = ("/".join(parts[:count]) + ".py" for count in range(len(parts), 0, -1))
        return next((module for module in modules if module in paths), file)
    return file


def _dotted(file: str) -> str:
    return file.removesuffix(".py").replace("/", ".")


def read_by_class(reading: Reading) -> list[Case] | None:
    """For the JVM, whose reports name a class and no file."""
    locator = Locator(reading.files.paths)

    @cache
    def home(classname: str) -> str:
        stem = classname.partition("$")[0].replace(".", "/")
        files = (locator.find(stem + suffix) for suffix in _JVM_SUFFIXES)
        return next(filter(None, files), classname)

    documents = list(_documents(reading.report))
    cases = []
    for case in (case for document in documents for suite in document for case in suite):
        classname, name = case.classname or "", (case.name or "").removesuffix("()")
        cases.append(Case(f"{home(classname)}::{classname}::{name}", _result(case)))
    return cases if documents else None


def jvm_methods(chosen: Sequence[str]) -> list[tuple[str, str]]:
    """The class and method of each test. A name that is for display selects the whole class."""
    methods = []
    for test in (test for test in chosen if place_of(test).endswith(_JVM_SUFFIXES)):
        classname, *rest = names_of(test)
        method = re.split(r"[\[({]", rest[0])[0]
        methods.append((classname, method if method.isidentifier() else "*"))
    return list(dict.fromkeys(methods))
