"""A check: the verdict on a change that somebody else made."""

from typing import Literal

from agentsam.contracts.documents import Document, Text
from agentsam.contracts.feedback import Finding
from agentsam.contracts.places import Folder, Pattern
from agentsam.contracts.proof import Proof

Outcome = Literal["proven", "kept_green", "failed", "needs_person", "no_change"]


class CheckRequest(Document):
    """The flags of `agentsam check`."""

    revision: Text | None = None
    """Without one it is the working tree."""
    base: Text | None = None
    gates: list[Text] = []
    folder: Folder = ""
    """Where the shell commands in `gates` run."""
    keep_green: bool = False
    known_failures: list[Text] = []
    allow_edit: list[Pattern] = []
    runtime: str | None = None
    fresh: bool = False
    """Run everything, although an earlier run saw the same."""


class AdvisedFinding(Finding):
    advice: str | None = None
    """What to do about it."""


class CheckResult(Document):
    outcome: Outcome
    sentence: str
    """The verdict, as a reviewer reads it first."""
    compared: str
    """What was judged against what."""
    findings: list[AdvisedFinding] = []
    gates: list[str] = []
    """How each ended on the change."""
    output: str = ""
    """The end of what the first failing gate printed."""
    changed: list[str] = []
    touches_only: list[str] = []
    """Of an unproven change that alters no code of the product: tests, comments and so on."""
    proof: Proof | None = None
    caveats: list[str] = []
    run_id: str | None = None
    """Absent where there was no change."""
    reused: bool = False
    """Whether that run is an earlier one, which judged the same."""

    @property
    def passed(self) -> bool:
        return self.outcome in ("proven", "kept_green")
