"""What one run knows while it walks its part of the graph, and how it journals that."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from agentsam.agents.context import Conversation
from agentsam.contracts.feedback import Evidence, Feedback
from agentsam.contracts.graph import Node
from agentsam.engine.run import Run
from agentsam.trees.snapshots import Snapshots
from agentsam.work.inputs import Output, TaskContext
from agentsam.work.record import events


@dataclass
class Scope:
    """Changed only from recorded results, so that a replay rebuilds it."""

    run: Run
    job: TaskContext
    outputs: dict[str, Output] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    item: Output | None = None
    suffix: str = ""
    """Tells apart the copies of a node that run for the items of a list, as in "fix[2]"."""
    conversations: dict[str, Conversation | None] = field(default_factory=dict)
    """By node: the one that its revision resumes."""
    grants: set[str] = field(default_factory=set)
    """The retries whose grant of more revisions has been used."""
    _recorded: Counter[str] = field(default_factory=Counter)

    @property
    def start_tree(self) -> str:
        return self.job.gate_site.start.tree

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.run.project, self.job.gate_site.keep)

    @property
    def dispensations(self) -> list[Evidence]:
        """The approvals in which a person let concerns stand."""
        approvals = (item for item in self.evidence if item.kind == "user_confirmation")
        return [item for item in approvals if item.status == "pass" and item.data["protected"]]

    @property
    def permits(self) -> list[Evidence]:
        """What nodes changed under an `allowEdit` of their own. It holds while they stay so."""
        return [
            item for item in self.evidence if item.kind == "diff" and "allowed" in (item.data or ())
        ]

    def key(self, node: Node) -> str:
        return node.id + self.suffix

    async def record(self, subject: str, type: str, label: str, data: dict[str, Any]) -> None:
        """A run walks its nodes one at a time, so counting gives the same names on replay."""
        self._recorded[subject] += 1
        await self.run.record(f"{subject}#{self._recorded[subject]}", type, label, data)

    async def mark(self, key: str, status: str, **facts: Any) -> None:
        facts = {"node": key, "status": status, **facts}
        await self.record(key, events.NODE, f"{key.lstrip(':')} {status}", facts)

    async def add_evidence(self, evidence: Evidence) -> Evidence:
        self.evidence.append(evidence)
        await self.record(evidence.id, events.EVIDENCE, evidence.summary, evidence.to_wire())
        return evidence

    async def add_feedback(self, feedback: Feedback) -> Feedback:
        findings = [
            finding.model_copy(update={"id": f"{feedback.id}/{number}"})
            for number, finding in enumerate(feedback.findings, 1)
        ]
        feedback = feedback.model_copy(update={"findings": findings})
        label = f"{feedback.source}: {feedback.verdict}"
        await self.record(feedback.id, events.FEEDBACK, label, feedback.to_wire())
        return feedback
