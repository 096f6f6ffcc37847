"""What a result holds that no branch may: a secret, too much, or edits that git cannot store."""

from agentsam.contracts.feedback import Finding, Location
from agentsam.contracts.results import CriterionResult
from agentsam.system.redaction import has_secret_shape
from agentsam.trees.objects import Objects
from agentsam.trees.paths import folders_of
from agentsam.trees.screening import newly_found, stand_ins
from agentsam.work.acceptance.state import INTEGRITY, Judgement
from agentsam.work.scope import Scope

_CONTENTS = CriterionResult(
    id=":contents", description="The result can be put on a branch", type="check", required=True
)
_MOST_FINDINGS = 20


async def check_contents(scope: Scope, work: Judgement) -> None:
    """No person can excuse these, except what only looks like a key."""
    found = await scope.run.step(
        f"{work.name}/:contents", _findings, scope, work.output.tree, label="Look for secrets"
    )
    if barred := [finding for finding in found if finding.criterion == _CONTENTS.id]:
        work.results[_CONTENTS.id] = _CONTENTS
        work.settle(_CONTENTS.id, "fail", barred[0].message)
        work.findings += barred
    if INTEGRITY.id in work.results:
        work.concerns += [finding for finding in found if finding.criterion == INTEGRITY.id]


def _findings(scope: Scope, tree: str) -> list[Finding]:
    project, start = scope.run.project, scope.job.gate_site.start
    objects = Objects(project, scope.job.gate_site.keep)
    found = [
        _finding(path, "withheld", f"{path} held {what}. Remove that file, or write it without.")
        for path, what in stand_ins(objects, start.tree, tree)
    ]
    absent = {path for path in start.submodules if not (project.root / path / ".git").exists()}
    changes = scope.snapshots.changes(start.tree, tree) if absent else []
    for change in changes:
        if inside := absent.intersection(folders_of(change.path)):
            told = f"{change.path} is in the submodule {min(inside)}, which is not checked out."
            found.append(_finding(change.path, "submodule", f"{told} No branch can hold it."))
    for path in dict(newly_found(objects, start.tree, tree, _lines_with_keys)):
        finding = _finding(path, "key", f"{path} now holds what looks like a key.")
        found.append(finding.model_copy(update={"criterion": INTEGRITY.id}))
    return found[:_MOST_FINDINGS]


def _lines_with_keys(content: bytes) -> list[str]:
    if b"\0" in content[:8000] or not has_secret_shape(text := content.decode("latin-1")):
        return []
    return [line.strip() for line in text.splitlines() if has_secret_shape(line)]


def _finding(path: str, kind: str, message: str) -> Finding:
    return Finding(
        severity="error",
        category=f"contents.{kind}",
        message=message,
        location=Location(path=path),
        criterion=_CONTENTS.id,
    )
