"""A task may go on from files that people have approved or committed. Those are not its to undo."""

from dataclasses import dataclass, field

from agentsam.contracts.feedback import Finding
from agentsam.exam.comparison import finding
from agentsam.work.acceptance.state import Judgement
from agentsam.work.scope import Scope

GOES_ON_FROM = "goesOnFrom"
"""In a node's metadata: the `tree` of earlier work, and `pushes`, which holds the trees before and
after each series of a person's commits in it."""
_MOST_FINDINGS = 5


@dataclass(frozen=True)
class EarlierWork:
    untouched: list[str] = field(default_factory=list)
    """The paths that it changed, and that are still as it left them."""
    undone: list[str] = field(default_factory=list)
    """The paths in which a person's commit has been taken back."""

    def holds(self, concern: Finding) -> bool:
        """Then the concern is for a person at once, since an agent would mend it by undoing."""
        is_edit = concern.category.startswith("integrity.")
        return is_edit and concern.location is not None and concern.location.path in self.untouched

    def concerns(self) -> list[Finding]:
        message = "A person's commit to {} has been undone. Put their change back."
        paths = self.undone[:_MOST_FINDINGS]
        return [finding("integrity.commit_undone", message.format(path), path) for path in paths]


async def earlier_work(scope: Scope, work: Judgement) -> EarlierWork:
    if not (known := work.node.metadata.get(GOES_ON_FROM)):
        return EarlierWork()
    return await scope.run.step(
        f"{work.name}/earlier",
        _compare,
        scope,
        known["tree"],
        known["pushes"],
        work.output.tree,
        label="Compare with the earlier work",
    )


def _compare(scope: Scope, first: str, pushes: list[list[str]], tree: str) -> EarlierWork:
    def changed(old: str, new: str) -> set[str]:
        return {change.path for change in scope.snapshots.changes(old, new)}

    def lacking(tree: str, before: str, after: str) -> set[str]:
        """Where making the commits again would change something. Lines reworked since conflict."""
        return changed(tree, scope.snapshots.merge(before, tree, after).tree)

    edited, undone = changed(first, tree), set()
    if edited:
        for before, after in pushes:
            undone |= lacking(tree, before, after) - lacking(first, before, after)
    return EarlierWork(sorted(changed(scope.start_tree, first) - edited), sorted(undone))
