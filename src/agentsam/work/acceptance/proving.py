"""The proof of one result: its witnesses, and what stands in the way of accepting it."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from agentsam.contracts.acceptance import Criterion
from agentsam.contracts.feedback import Evidence, Finding
from agentsam.contracts.proof import Proof, Witness
from agentsam.ecosystems.ids import shown
from agentsam.exam import proof
from agentsam.exam.blame import GateVerdict, examine
from agentsam.exam.candidates import ChangeReader
from agentsam.exam.change import Divided
from agentsam.exam.comparison import MOST_NAMED_TESTS, finding
from agentsam.exam.protection import Audit
from agentsam.exam.sitting import Sitting
from agentsam.exam.witnesses import search
from agentsam.work import outputs
from agentsam.work.acceptance.state import GRAVE, Judgement
from agentsam.work.scope import Scope

OLD_FAILURE = "test.old_failure"
_VOUCHING = ("schema", "check", "review", "human")


@dataclass
class Examined:
    criterion: Criterion
    sitting: Sitting
    verdict: GateVerdict


@dataclass
class Proving:
    """Holds the gates' workspaces open between their verdicts and the search for witnesses."""

    scope: Scope
    work: Judgement
    audit: Audit
    workspaces: AsyncExitStack
    examined: list[Examined] = field(default_factory=list)

    async def examine(self, criterion: Criterion, name: str | None = None) -> Examined:
        scope, work, reference = self.scope, self.work, criterion.evaluator.reference
        name = name or ("audit:gate" if criterion.id == "audit" else criterion.id)  # a step's too
        sitting = Sitting(
            scope.run.step,
            f"{work.name}/{name}",
            scope.run.project,
            scope.job.gate(reference),
            scope.job.baselines[reference],
            outputs.as_text(work.output.value),
        )
        await self.workspaces.enter_async_context(sitting)
        wanted = (scope.job.task.acceptance, work.node.acceptance)
        known = [test for each in wanted if each for test in each.known_failures]
        examined = Examined(
            criterion, sitting, await examine(sitting, work.output.tree, self.audit, known)
        )
        await sitting.rest()
        if criterion.required:
            self.examined.append(examined)
            work.verdicts.append(examined.verdict)
        return examined

    async def find_witnesses(self) -> None:
        """At the node that accepts the task, and wherever old failures need weighing."""
        work, audit = self.work, self.audit
        has_old_failures = any(each.verdict.undecided for each in self.examined)
        if (
            audit.changes
            and (work.needs_proof or has_old_failures)
            and work.passes("command", "schema")
        ):
            for each in list(self.examined):
                await self._search(each)
            if work.needs_proof and not work.witnesses:
                await self._try_inner_gates()
        self._weigh_old_failures()
        if work.needs_proof and work.verdicts and work.passes("command"):
            await self.scope.add_evidence(self._evidence())

    async def _search(self, examined: Examined) -> None:
        work = self.work
        has_witness = any(witness.kind == "test" for witness in work.witnesses)
        if has_witness and examined.sitting.before.is_green:
            return
        if any(concern.category in proof.SHORTCUTS for concern in work.concerns):
            return
        reader = ChangeReader(lambda: divided(self.scope, work.output.tree))
        found = await search(examined.sitting, examined.criterion.id, examined.verdict, reader)
        await examined.sitting.rest()
        work.searches.append(found)
        work.witnesses += found.witnesses
        work.caveats += found.caveats
        cited = {"criterion": examined.criterion.id}
        work.concerns += [
            shortcut.model_copy(update=cited)
            for shortcut in found.shortcuts
            if not (shortcut.location and shortcut.location.path in self.audit.allowed)
        ]

    async def _try_inner_gates(self) -> None:
        """They passed on other trees, or for other nodes. A witness has to hold for this one."""
        tried = {each.criterion.evaluator.reference for each in self.examined}
        for node in self.work.node.walk():
            for criterion in (c for c in node.criteria if c.required and c.evaluator.command_ref):
                reference = criterion.evaluator.reference
                if reference in tried or self.work.witnesses:
                    continue
                tried.add(reference)
                examined = await self.examine(criterion, f"final-{reference}")
                if examined.verdict.failures or examined.verdict.undecided:
                    self.examined.pop()
                    self.work.is_green = False
                else:
                    await self._search(examined)

    def _weigh_old_failures(self) -> None:
        """With a witness they are for a person to weigh. Without one, they are the task undone."""
        work = self.work
        for each in self.examined:
            cited = {"criterion": each.criterion.id, "evidence": [each.sitting.name]}
            is_weighed = work.witnesses or self.scope.job.is_check
            is_excusable = is_weighed and each.criterion.id in work.excusable
            found = old_failures(each.verdict, OLD_FAILURE if is_excusable else "test.failure")
            found = [failure.model_copy(update=cited) for failure in found]
            if is_excusable:
                work.concerns += found
            else:
                work.findings += found
                if found:  # once they are mended, the gate goes on
                    moot = "gate.unfinished", each.criterion.id
                    work.concerns = [c for c in work.concerns if (c.category, c.criterion) != moot]
                work.excusable.discard(each.criterion.id)

    def _evidence(self) -> Evidence:
        work = self.work
        names = [witness.name for witness in work.witnesses]
        return Evidence(
            id=f"{work.name}/:witnesses",
            kind="metric",
            status="pass" if names else "unknown",
            summary=f"Fails without the change: {', '.join(names) or 'nothing'}",
            tree=work.output.tree,
            data={"witnesses": names, "keepGreen": self.scope.job.keep_green},
        )


def divided(scope: Scope, tree: str) -> Divided:
    return Divided(scope.snapshots, scope.job.gate_site.start, scope.job.rules, tree)


def old_failures(verdict: GateVerdict, category: str) -> list[Finding]:
    return [
        finding(category, f"{shown(test)} failed at the start, and still fails.", test)
        for test in verdict.undecided[:MOST_NAMED_TESTS]
    ]


def vouching(work: Judgement) -> list[Witness]:
    """The criteria other than gates that the task's author required, and that have passed."""
    return [
        Witness(
            kind="approval" if result.type == "human" else "criterion",
            name=result.summary
            if result.type == "human"
            else f"the {result.type} {result.id} passed",
            criterion=result.id,
        )
        for result in work.results.values()
        if result.required and result.type in _VOUCHING and result.status == "pass"
    ]


def ask_for_proof(scope: Scope, work: Judgement) -> None:
    """Unless a criterion that has yet to be evaluated would be a witness."""
    if not (work.needs_proof and work.passes("command", "schema")):
        return
    work.findings += proof.warnings(work.searches)
    may_vouch = any(r.required and r.type in _VOUCHING for r in work.results.values())
    has_shortcut = any(concern.category in proof.SHORTCUTS for concern in work.concerns)
    if not (_witnesses(scope, work) or may_vouch or has_shortcut or _is_kept_green(scope, work)):
        work.concerns.append(proof.missing(work.searches, bool(work.verdicts)))


def proof_of(scope: Scope, work: Judgement) -> Proof:
    failed = [r for r in work.results.values() if work.is_failure(r)]
    grave = [f for f in work.findings if f.severity in GRAVE]
    causes = [*(f.message for f in grave), *(f"{result.summary}." for result in failed)]
    return proof.assemble(
        work.verdicts,
        work.searches,
        _witnesses(scope, work),
        keep_green=_is_kept_green(scope, work),
        failure=causes[0] if failed or work.agent_failed else None,
        concerns=work.concerns,
        overruled=work.overruled,
    )


def _witnesses(scope: Scope, work: Judgement) -> list[Witness]:
    inner = (output for output in scope.outputs.values() if output.tree == work.output.tree)
    found = [*work.witnesses, *vouching(work), *(w for output in inner for w in output.vouched)]
    return list({(witness.criterion, witness.name): witness for witness in found}.values())


def _is_kept_green(scope: Scope, work: Judgement) -> bool:
    return scope.job.keep_green and bool(work.verdicts) and work.is_green
