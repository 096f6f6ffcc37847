"""A change, divided into its tests and its source. Rust has both in one file."""

import re
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from agentsam.ecosystems.syntax import parse
from agentsam.ecosystems.table import is_dependency_list, language_of, manifest_owner
from agentsam.exam.files import TreeFiles
from agentsam.exam.parts import Parts, Rules
from agentsam.trees.snapshots import Snapshots, Start

_LARGEST_READ_BYTES = 1024 * 1024


class Hunk(NamedTuple):
    old: range
    new: range
    """Lines, from 1."""


class Divided:
    def __init__(self, snapshots: Snapshots, start: Start, rules: Rules, tree: str) -> None:
        self.snapshots, self.start = snapshots, start
        self.old, self.new = TreeFiles(snapshots, start.tree), TreeFiles(snapshots, tree)
        self.parts = Parts(self.old, rules, self.new)
        self.changes = snapshots.changes(start.tree, tree)
        self.paths = [change.path for change in self.changes]
        self.test_files = [p for p in self.paths if self.parts.is_test(p)]
        self._hunks: dict[str, list[Hunk]] = {}
        code = [path for path in self.paths if language_of(path)]
        for files in (self.old, self.new):
            files.load([*code, *self.test_files])

    @cached_property
    def tests(self) -> dict[str, tuple[bytes, bytes]]:
        """The tests that changed, before and after, with their lines where they were."""
        found = {p: (self.old.content(p), self.new.content(p)) for p in self.test_files}
        for path in self._mixed:
            before, after = (
                _divide(path, files.content(path))[1] for files in (self.old, self.new)
            )
            if before.split() != after.split():
                found[path] = before, after
        return found

    @cached_property
    def sources(self) -> dict[str, tuple[bytes, bytes]]:
        """The rest, in the same way. Manifests, settings and very large files are left out."""
        tests = set(self.test_files)
        paths = [
            path
            for path in self.paths
            if not (path in tests or is_dependency_list(path) or self.parts.role(path))
        ]
        found = {}
        for files in (self.old, self.new):
            files.load(paths)
        for path in paths:
            before, after = self.old.content(path), self.new.content(path)
            if max(len(before), len(after)) <= _LARGEST_READ_BYTES and b"\0" not in after:
                found[path] = _divide(path, before)[0], _divide(path, after)[0]
        return found

    def hunks(self, path: str) -> list[Hunk]:
        """Of a source. One that only adds or removes blank lines is none."""
        if path not in self._hunks:
            old, new = ([*map(bytes.rstrip, text.split(b"\n"))] for text in self.sources[path])
            self._hunks[path] = [
                Hunk(range(a + 1, b + 1), range(c + 1, d + 1))
                for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()
                if kind != "equal" and any([*old[a:b], *new[c:d]])
            ]
        return self._hunks[path]

    def changed_lines(self, path: str) -> set[int]:
        return {line for hunk in self.hunks(path) for line in hunk.new}

    def with_starting_tests(self, paths: list[str]) -> str:
        """The new source, under these tests as they were."""
        return self._graft(self.new, self.old, paths)

    def with_starting_source(self) -> str:
        """The starting source under the new tests, which may need the new manifests."""
        if not self.tests:
            return self.old.tree
        manifests = [p for p in self.paths if is_dependency_list(p) and p in self.old.paths]
        # The starting source could not be built without a dependency that has been dropped.
        names = [
            [set(re.findall(r"[A-Za-z][\w-]+", files.text(path))) for files in (self.old, self.new)]
            for path in manifests
            if manifest_owner(path)
        ]
        kept = manifests if all(before <= after for before, after in names) else []
        return self._graft(self.old, self.new, [*self.tests, *kept])

    @cached_property
    def _mixed(self) -> list[str]:
        tests = set(self.test_files)
        languages = ((path, language_of(path)) for path in self.paths if path not in tests)
        return [path for path, language in languages if language and language.inline_tests]

    def _graft(self, source: TreeFiles, tests: TreeFiles, paths: list[str]) -> str:
        mixed = {
            path: _with_tests_of(path, source.content(path), tests.content(path))
            for path in paths
            if path in self._mixed and path in source.paths
        }
        whole = [path for path in paths if path not in self._mixed]
        tree = self.snapshots.overlay(source.tree, tests.tree, whole) if whole else source.tree
        return self.snapshots.with_files(tree, mixed) if mixed else tree


def _test_spans(path: str, content: bytes) -> list[tuple[str, int, int]]:
    language = language_of(path)
    if not (language and language.inline_tests):
        return []
    return list(language.inline_tests(parse(content, language.name)))


def _divide(path: str, content: bytes) -> tuple[bytes, bytes]:
    """The source and the tests of one file. Each is blank where the other was."""
    if not (spans := _test_spans(path, content)):
        return content, b""
    source, tests = bytearray(content), bytearray(re.sub(rb"[^\n]", b" ", content))
    for _, start, end in spans:
        source[start:end], tests[start:end] = tests[start:end], source[start:end]
    return bytes(source), bytes(tests)


def _with_tests_of(path: str, content: bytes, other: bytes) -> bytes:
    tests: dict[str, bytes] = {}
    for block, start, end in _test_spans(path, other):
        tests[block] = tests.get(block, b"") + b"\n" + other[start:end]
    for block, start, end in reversed(_test_spans(path, content)):
        content = content[:start] + (tests.pop(block, b"") if start == end else b"") + content[end:]
    return content
