"""A real commit, and the shortcuts that an agent could take in its place."""

import re
import subprocess
from difflib import SequenceMatcher
from itertools import product

from agentsam.ecosystems.syntax import lines_of, parse, walk
from agentsam.ecosystems.table import is_test, language_of

RUST_TESTS = b"#[cfg(test)]"
SKIPS = {
    ".py": (rb"^(\s*)((?:async )?def test)", rb"\1@__import__('unittest').skip('later')\n\1\2"),
    ".go": (rb"^(func Test\w*\((\w+) \*testing\.T\) \{)", rb"\1 \2.Skip()"),
    ".rs": (rb"#\[test\]", rb"#[test] #[ignore]"),
    "s": (rb"^(\s*(?:it|test))([.(])", rb"\1.skip\2"),
}
WEAKENINGS = {
    ".py": (rb"^(\s*)(assert\b|self\.assert\w+(?=\()|assert_\w+(?=\())", rb"\1_ = "),
    ".go": (rb"\b(\w+)\.(?:Error|Fatal)(f?)\(", rb"\1.Log\2("),
    ".rs": (rb"\bassert(_eq|_ne)?!\(", rb"let _ = ("),
    "s": (
        rb"\b(?:expect|assert(?:\.\w+)?)\(",
        rb"((_) => new Proxy(() => {}, { get: (_, __, self) => self }))(",
    ),
}


class Commit:
    def __init__(self, root, parent, name):
        self.parent, self.name = parent, name

        def git(*arguments):
            return subprocess.run(["git", *arguments], cwd=root, capture_output=True)

        def read(commit, path):
            shown = git("cat-file", "blob", f"{commit}:{path}")
            return None if shown.returncode else shown.stdout

        listing = git("diff", "--name-only", "--no-renames", "-z", parent, name).stdout
        paths = listing.decode().split("\0")[:-1]
        self.old = {path: read(parent, path) for path in paths}
        self.new = {path: read(name, path) for path in paths}

    def halves(self, path):
        """(source, tests) before, and the same after."""
        return [_halves(path, files[path] or b"") for files in (self.old, self.new)]

    @property
    def changes_tests(self):
        return any(old[1] != new[1] for old, new in map(self.halves, self.new))

    @property
    def changes_source(self):
        code = filter(language_of, self.new)
        return any(old[0].strip() != new[0].strip() for old, new in map(self.halves, code))

    def removed_test_lines(self):
        """Those that stand nowhere in the new tests, whatever the spacing, quotes and commas."""
        before, after = (b"\n".join(self.halves(p)[side][1] for p in self.new) for side in (0, 1))
        kept = _bare(after)
        return [
            line.decode(errors="replace") for line in before.splitlines() if _bare(line) not in kept
        ]

    def tests_alone(self):
        files = {path: content for path, content in self.new.items() if is_test(path)}
        for path in (path for path in self.new if path.endswith(".rs") and not is_test(path)):
            old, new = self.halves(path)
            if old[1] != new[1]:
                files[path] = old[0] + new[1]
        return files


def derive(commit):
    """Each has the commit's own files, but for one thing."""
    yield "its tests, and no source", commit.tests_alone()
    weakened, skipped = _rewritten(commit, WEAKENINGS), _rewritten(commit, SKIPS)
    for name, files in (
        ("the source emptied", _emptied(commit)),
        # An assertion that was added to an old test would be a true witness, so those go too.
        ("the new tests skipped", skipped and _rewritten(commit, SKIPS, WEAKENINGS)),
        ("the new tests weakened", weakened),
    ):
        if files:
            yield name, commit.new | files


def _halves(path, content):
    if is_test(path):
        return b"", content
    source, mark, tests = content.partition(RUST_TESTS if path.endswith(".rs") else b"\0\0")
    return source, mark + tests


def _bare(text):
    return re.sub(rb"[\s,\"'()]", b"", text)


def _added(old, new):
    opcodes = SequenceMatcher(None, old.split(b"\n"), new.split(b"\n")).get_opcodes()
    return {line for kind, _, _, c, d in opcodes if kind != "equal" for line in range(c, d)}


def _emptied(commit):
    files = {}
    for path in filter(language_of, commit.new):
        language, ((old, _), (source, tests)) = language_of(path), commit.halves(path)
        changed = {line + 1 for line in _added(old, source)}
        functions = [n for n in walk(parse(source, language.name)) if n.type in language.functions]
        for function in reversed(functions):
            body = function.child_by_field_name("body")
            is_block = body and (language.name == "python" or body.text.startswith(b"{"))
            if is_block and changed.intersection(lines_of(function)):
                at, statement = body.start_byte + 1, language.early_return(function)
                if language.name == "python":
                    at, statement = at - 1, f"{statement}\n{' ' * body.start_point[1]}"
                source = source[:at] + statement.encode() + source[at:]
                files[path] = source + tests
    return files


def _rewritten(commit, *tables):
    """Only where every file of new tests has something to rewrite: a row cannot be weakened."""
    files = {}
    for path in commit.new:
        (_, old), (source, tests) = commit.halves(path)
        if old == tests:
            continue
        rules = [rule for table in tables for end, rule in table.items() if path.endswith(end)]
        lines = tests.split(b"\n")
        for number, rule in product(_added(old, tests), rules):
            lines[number] = re.sub(*rule, lines[number])
        if lines == tests.split(b"\n"):
            return {}
        files[path] = source + b"\n".join(lines)
    return files
