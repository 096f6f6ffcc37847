"""More revisions, which a person grants by retrying a task that has stopped.

The retry replays the task up to the place where it stopped, and finds the grant there.
"""

from dataclasses import dataclass

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.feedback import Finding
from agentsam.contracts.following import HumanDecision
from agentsam.engine.host import current_host
from agentsam.store import journal
from agentsam.work.record import events
from agentsam.work.scope import Scope


@dataclass(frozen=True)
class Grant:
    run_id: str
    """The retry that brought it."""
    revisions: int | None
    by: str | None
    note: str | None

    @property
    def findings(self) -> list[Finding]:
        if not self.note:
            return []
        return [Finding(severity="error", category="human.note", source="human", message=self.note)]


async def granted(scope: Scope, name: str, tree: str, stop: AgentsamError) -> Grant:
    """Raises `stop` unless there is a grant that this run has not used yet."""
    run = scope.run
    if run.id == run.origin_id:
        raise stop
    # The step fails where there is none, so that the next retry looks again.
    name, label = f"{name}/grant", "Look for more revisions"
    grant = await run.step(name, _find, run.root_id, stop, scope.grants, label=label)
    scope.grants.add(grant.run_id)
    decision = HumanDecision(kind="more_revisions", by=grant.by, note=grant.note, tree=tree)
    await scope.record(name, events.DECISION, "More revisions", decision.to_wire())
    return grant


def _find(root_id: str, stop: AgentsamError, used: set[str]) -> Grant:
    for event in current_host().database.read(journal.events, root_id):
        if event.type == events.GRANT and root_id not in used:
            return Grant(root_id, **event.data)
    raise stop
