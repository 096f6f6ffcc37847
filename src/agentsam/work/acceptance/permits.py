"""A node's own `allowEdit` excuses what that node changes, and nothing that another does."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from pathspec import GitIgnoreSpec

from agentsam.contracts.feedback import Evidence
from agentsam.contracts.graph import Node
from agentsam.work.scope import Scope


def _patterns(scope: Scope, node: Node) -> list[str]:
    own = node.acceptance.allow_edit if node.acceptance else []
    return [pattern for pattern in own if pattern not in scope.job.rules.allow_edit]


@contextlib.contextmanager
def allowing_edits(scope: Scope, node: Node) -> Iterator[None]:
    """For the node and those inside it."""
    outer = scope.job
    if patterns := _patterns(scope, node):
        rules = replace(outer.rules, allow_edit=[*outer.rules.allow_edit, *patterns])
        scope.job = outer.model_copy(update={"rules": rules})
    try:
        yield
    finally:
        scope.job = outer


async def note_allowed_edits(scope: Scope, node: Node, before: str, after: str) -> None:
    """Later nodes are judged against the starting tree too, and must not answer for these."""
    if before == after or not (patterns := _patterns(scope, node)):
        return

    def changed() -> list[str]:
        paths = (change.path for change in scope.snapshots.changes(before, after))
        return list(filter(GitIgnoreSpec.from_lines(patterns).match_file, paths))

    name = f"{scope.key(node)}/allowed"
    if paths := await scope.run.step(name, changed, label="Note the edits that were allowed"):
        summary = f"Changed as allowed: {', '.join(paths[:5])}"
        evidence = Evidence(
            id=name, kind="diff", summary=summary, tree=after, data={"allowed": paths}
        )
        await scope.add_evidence(evidence)
