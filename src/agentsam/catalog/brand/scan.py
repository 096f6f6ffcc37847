"""One scan of a project's files under a policy: its findings, and the corrections that are safe."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from pathspec import GitIgnoreSpec

from agentsam.catalog.brand.policy import Policy
from agentsam.catalog.checks.kit.files import CheckedFiles, line_at
from agentsam.catalog.checks.kit.report import CheckReport
from agentsam.catalog.checks.packaging.manifests import (
    NAMES,
    BrokenManifest,
    Manifest,
    manifests_in,
)
from agentsam.ecosystems.table import is_test


@dataclass(frozen=True)
class Edit:
    path: str
    line: int
    column: int
    old: str
    new: str


@dataclass
class Scan:
    policy: Policy
    files: CheckedFiles
    report: CheckReport = field(default_factory=CheckReport)
    edits: list[Edit] = field(default_factory=list)
    references: Counter[str] = field(default_factory=Counter)
    """How often each mark is mentioned."""
    notice_is_due: bool = False
    mended: list[int] = field(default_factory=list)
    """The places in the report of the findings that a safe correction answers."""

    @cached_property
    def paths(self) -> list[str]:
        excluded = GitIgnoreSpec.from_lines(self.policy.exclude)
        return [path for path in self.files.paths if not excluded.match_file(path)]

    @cached_property
    def recorded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(p for r in self.policy.provenance.records for p in r.paths)

    @cached_property
    def third_party(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.policy.provenance.third_party)

    @cached_property
    def own_paths(self) -> list[str]:
        """Other people's material speaks for them, and is never edited."""
        theirs = self.recorded + self.third_party
        return [path for path in self.paths if not theirs.match_file(path)]

    @cached_property
    def manifests(self) -> list[Manifest]:
        named = (path.rpartition("/") for path in self.own_paths if not is_test(path))
        found = []
        for folder in sorted({top + slash for top, slash, name in named if name in NAMES}):
            try:
                found += manifests_in(self.files, folder)
            except BrokenManifest as error:
                self.report.add("naming", "error", "manifest.invalid", f"{error}.", error.path)
        return found

    def correct(self, path: str, text: str, start: int, end: int, new: str) -> None:
        """Offer an edit for the finding that was added last."""
        if "\n" not in text[start:end]:
            column = start - text.rfind("\n", 0, start) - 1
            self.edits.append(Edit(path, line_at(text, start), column, text[start:end], new))
            self.mended.append(len(self.report.findings) - 1)
