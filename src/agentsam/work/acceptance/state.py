"""What is known about one result of one node."""

from dataclasses import dataclass, field
from typing import Any, get_args

from agentsam.contracts.acceptance import Criterion, FeedbackPolicy
from agentsam.contracts.feedback import Evidence, Finding, Severity
from agentsam.contracts.graph import Node
from agentsam.contracts.proof import Witness
from agentsam.contracts.results import CriterionResult
from agentsam.exam.blame import GateVerdict
from agentsam.exam.proof import UNPROVEN
from agentsam.exam.witnesses import Search
from agentsam.work.inputs import Output

INTEGRITY = CriterionResult(
    id="integrity", description="Tests and their set-up are intact", type="integrity", required=True
)
NO_CHANGE = "work.no_change"
KEEPS_TESTS_OF = "keepsTestsOf"
"""In a node's metadata: a tree of earlier work, whose added tests must stay."""
LEAST_PASSING_SCORE = 0.5
GRAVE = ("error", "critical")
_SEVERITIES = get_args(Severity)
_MACHINES = ("command", "check")


def unevaluated(criterion: Criterion) -> CriterionResult:
    return CriterionResult(
        id=criterion.id,
        description=criterion.description or criterion.evaluator.reference or criterion.id,
        type=criterion.evaluator.type,
        required=criterion.required,
        weight=criterion.weight,
    )


def signature(finding: Finding) -> tuple[Any, ...]:
    """Its structure, so that the same fault in other words is the same."""
    at = finding.location
    words = finding.message if finding.source == "human" else ""
    return finding.criterion, finding.category, at and (at.path, at.line, at.symbol), words


def place_of_concern(concern: Finding) -> str:
    """Approvals store these."""
    at = None if concern.category == UNPROVEN else concern.location
    return f"{concern.category} {at.path if at else ''}"


@dataclass
class Judgement:
    node: Node
    output: Output
    revision: int
    name: str
    """The start of its steps' names."""
    results: dict[str, CriterionResult]
    findings: list[Finding] = field(default_factory=list)
    concerns: list[Finding] = field(default_factory=list)
    """They go back to the agent once. After that only a person can let them stand."""
    told: set[str] = field(default_factory=set)
    """The places of the concerns that have gone back already."""
    overruled: list[Finding] = field(default_factory=list)
    """The concerns that a person has let stand."""
    needs_proof: bool = False
    is_weighed: bool = False
    """Whether the gates have all spoken, so that there is a proof to show."""
    verdicts: list[GateVerdict] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    witnesses: list[Witness] = field(default_factory=list)
    excusable: set[str] = field(default_factory=set)
    """Gates that fail only for tests which failed at the start."""
    is_green: bool = True
    """False if an inner node's gate fails on this tree."""
    new_tests: list[str] = field(default_factory=list)
    """Those that the work has added, in this attempt or before it."""
    evidence: list[Evidence] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    agent_failed: bool = False
    refusal: str | None = None
    """Why it is not sent back again: the agent has changed nothing."""
    rejection: str | None = None
    """A person's no that asks for no revision."""
    published: dict[str, Any] | None = None

    def settle(
        self, name: str, status: str, summary: str, evidence: list[Evidence] | None = None
    ) -> None:
        self.evidence += evidence or []
        cited = [item.id for item in evidence or ()]
        facts = {"status": status, "summary": summary, "evidence": cited}
        self.results[name] = self.results[name].model_copy(update=facts)

    def add(self, criterion: Criterion, findings: list[Finding]) -> None:
        """What an optional criterion finds is at most a warning."""
        for finding in findings:
            facts = {"criterion": criterion.id}
            if not criterion.required and finding.severity != "info":
                facts["severity"] = "warning"
            self.findings.append(finding.model_copy(update=facts))

    def passes(self, *types: str) -> bool:
        """Whether the required criteria of these types, or of all, have passed."""
        if self.agent_failed or (self.concerns and not types):
            return False
        return all(
            result.status == "pass" or result.id in self.excusable
            for result in self.results.values()
            if result.required and (not types or result.type in types)
        )

    @property
    def concern_places(self) -> set[str]:
        return set(map(place_of_concern, self.concerns))

    @property
    def has_failed(self) -> bool:
        """Whether a required criterion has failed. Concerns are a person's to weigh."""
        return any(map(self.is_failure, self.results.values()))

    def is_failure(self, result: CriterionResult) -> bool:
        is_weighed = result.type == "integrity" or result.id in self.excusable
        return result.required and result.status == "fail" and not is_weighed

    def grave(self, policy: FeedbackPolicy) -> list[Finding]:
        """The findings that are severe enough for a revision."""
        levels = [_SEVERITIES.index(level) for level in policy.revise_on if level in _SEVERITIES]
        least = min(levels, default=len(_SEVERITIES))
        return [f for f in self.findings if _SEVERITIES.index(f.severity) >= least]

    @property
    def proof(self) -> list[str]:
        """What a machine saw pass. A fitting shape or a model's opinion proves nothing."""
        passed = [r for r in self.results.values() if r.status == "pass" and r.type in _MACHINES]
        return [name for result in passed for name in result.evidence]
