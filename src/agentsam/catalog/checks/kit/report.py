"""What a check found, and the workflow around a check that is one step."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentsam.catalog.checks.kit.files import CheckedFiles
from agentsam.contracts.feedback import Evidence, Severity
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.system.own_loop import on_own_loop
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.trees.snapshots import Snapshots
from agentsam.work.inputs import NodeCall
from agentsam.work.record import events

Wire = dict[str, Any]
MAX_FINDINGS_OF_A_KIND = 50
_STEP_SECONDS = 4 * 3600  # each command has a limit of its own
_ORDER = ("critical", "error", "warning", "info")


@dataclass
class CheckReport:
    strict: bool = False
    """Warnings count as errors."""
    findings: list[Wire] = field(default_factory=list)
    examined: dict[str, str] = field(default_factory=dict)
    """The aspects that were established, one way or the other, with what was looked at."""
    facts: Wire = field(default_factory=dict)

    def add(
        self,
        aspect: str | None,
        severity: Severity,
        category: str,
        message: str,
        path: str | None = None,
        line: int | None = None,
    ) -> None:
        severity = "error" if self.strict and severity == "warning" else severity
        finding = {"criterion": aspect, "severity": severity, "category": category}
        self.findings.append(finding | {"message": redact(message), "path": path, "line": line})

    def fails(self, aspect: str | None = None) -> bool:
        return any(
            f["severity"] in _ORDER[:2] and aspect in (None, f["criterion"]) for f in self.findings
        )

    def to_wire(self) -> Wire:
        """The gravest first. It is an output of type feedback."""
        counts: Counter[str] = Counter()
        listed = []
        for finding in sorted(self.findings, key=lambda f: _ORDER.index(f["severity"])):
            counts[finding["category"]] += 1
            if counts[finding["category"]] <= MAX_FINDINGS_OF_A_KIND:
                listed.append(finding)
        listed += [
            {
                "severity": "info",
                "category": kind,
                "message": f"{more} more of {kind} are not listed.",
            }
            for kind, count in counts.items()
            if (more := count - MAX_FINDINGS_OF_A_KIND) > 0
        ]
        failed = (f["criterion"] for f in self.findings if f["severity"] in _ORDER[:2])
        scores = dict.fromkeys(self.examined, 1.0) | dict.fromkeys(filter(None, failed), 0.0)
        verdict = "revise" if self.fails() else "pass_with_notes" if listed else "pass"
        return self.facts | {"verdict": verdict, "findings": listed, "scores": scores}


@dataclass
class CheckContext:
    """One run of a check on one tree."""

    project: Project
    call: NodeCall
    evidence: list[Evidence] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.inputs = self.call.inputs
        self.report = CheckReport(strict=bool(self.inputs.get("strict")))
        self.snapshots = Snapshots(self.project, self.call.site.keep)

    @cached_property
    def files(self) -> CheckedFiles:
        return CheckedFiles.of_tree(self.project, self.call.site.keep, self.call.tree)

    @cached_property
    def starting_files(self) -> CheckedFiles:
        """Policies and baselines are read here, where the work cannot have changed them."""
        return CheckedFiles.of_tree(self.project, self.call.site.keep, self.call.site.start.tree)

    def saw(
        self,
        name: str,
        kind: Any,
        passed: bool,
        summary: str,
        data: Wire | None = None,
        artifact: tuple[bytes | str, str] | None = None,
    ) -> None:
        """`artifact` is its content and media type."""
        whole = f"{self.call.node}/{name}"
        if artifact:
            current_step().attach(whole, *artifact)
        self.evidence.append(
            Evidence(
                id=whole,
                kind=kind,
                status="pass" if passed else "fail",
                summary=redact(summary),
                ref=whole if artifact else None,
                tree=self.call.tree,
                data=data,
            )
        )

    def finish(self) -> Wire:
        shown = {(item.data or {}).get("aspect") for item in self.evidence}
        for aspect, summary in self.report.examined.items():
            if aspect not in shown:
                self.saw(aspect, "file", not self.report.fails(aspect), summary, {"aspect": aspect})
        evidence = [item.to_wire() for item in self.evidence]
        for item in evidence:
            current_step().record(events.EVIDENCE, item["summary"], item)
        value = self.report.facts if "claims" in self.report.facts else self.report.to_wire()
        return value | {"evidence": evidence}


def workflow(examine: Callable[[CheckContext], Any]) -> Callable[[Run, NodeCall], Awaitable[Wire]]:
    async def check(run: Run, call: NodeCall) -> Wire:
        def plain() -> Wire:
            examine(state := CheckContext(run.project, call))
            return state.finish()

        async def awaited() -> Wire:
            await on_own_loop(examine(state := CheckContext(run.project, call)))
            return state.finish()

        body: Any = awaited if inspect.iscoroutinefunction(examine) else plain
        found: Wire = await run.step("check", body, label=call.objective, timeout=_STEP_SECONDS)
        return found

    return check
