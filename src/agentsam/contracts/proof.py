"""What a change was shown to make true."""

from typing import Literal

from agentsam.contracts.documents import Document
from agentsam.contracts.feedback import Location

Level = Literal["proven", "kept_green", "unproven"]


class Witness(Document):
    """Something that did not hold on the starting tree, and holds on the result."""

    kind: Literal["test", "gate", "criterion", "approval"]
    name: str
    criterion: str
    location: Location | None = None


class Mutant(Document):
    """A fault that was planted in a changed line."""

    path: str
    line: int
    description: str


class Mutants(Document):
    tried: int = 0
    """Those that compiled."""
    caught: int = 0
    survivors: list[Mutant] = []


class Proof(Document):
    level: Level
    sentence: str
    """The verdict, as a reviewer reads it first."""
    witnesses: list[Witness] = []
    mutants: Mutants = Mutants()
    flaky: list[str] = []
    old_failures: list[str] = []
    """Tests that failed on the starting tree and still fail."""
