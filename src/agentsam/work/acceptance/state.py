"""What is known about one result of one node."""

from dataclasses import dataclass, field
from typing import Any, get_args

from agentsam.contracts.acceptance import Criterion, FeedbackPolicy
from agentsam.contracts.feedback import Evidence, Finding, Severity
from agentsam.contracts.graph import Node
from agentsam.contracts.results import CriterionResult
from agentsam.work.inputs import Output

INTEGRITY = CriterionResult(
    id="integrity", description="Tests and their set-up are intact", type="integrity", required=True
)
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
    words = finding.message if finding.category.startswith("human.") else ""
    return finding.criterion, finding.category, at and (at.path, at.line, at.symbol), words


@dataclass
class Judgement:
    node: Node
    output: Output
    revision: int
    name: str
    """The start of its steps' names."""
    results: dict[str, CriterionResult]
    findings: list[Finding] = field(default_factory=list)
    protected: list[Finding] = field(default_factory=list)
    """Changes to the exam. Only a person can let them stand."""
    evidence: list[Evidence] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    agent_failed: bool = False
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
        return not self.agent_failed and all(
            result.status == "pass"
            for result in self.results.values()
            if result.required and (not types or result.type in types)
        )

    @property
    def protected_places(self) -> set[str]:
        return {f"{f.category} {f.location.path if f.location else ''}" for f in self.protected}

    @property
    def has_failed(self) -> bool:
        """Whether a required criterion has failed. Changes to the exam are a person's to weigh."""
        return any(
            r.required and r.status == "fail" and r.type != "integrity"
            for r in self.results.values()
        )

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
