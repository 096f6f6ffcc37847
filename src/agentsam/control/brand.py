"""Brand compliance on the files as they are on disk."""

import time
import uuid
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from agentsam.catalog.brand import notice as notices
from agentsam.catalog.brand import policy as policies
from agentsam.catalog.brand.scan import Edit, Scan
from agentsam.catalog.checks.brand import examine
from agentsam.catalog.checks.kit.files import CheckedFiles, as_text
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.feedback import Feedback, Subject
from agentsam.contracts.values import iso_time
from agentsam.control.api import Wire
from agentsam.system.project import Project
from agentsam.work.outputs import findings_in


def check(project: Project, policy: str) -> Wire:
    """An `agentsam.feedback.v1`."""
    scan = _scan(project, policy)
    found, name = scan.report.to_wire(), f"feedback_brand_{uuid.uuid4().hex[:12]}"
    feedback = Feedback(
        id=name,
        subject=Subject(type="artifact", id=scan.policy.project),
        source="machine",
        verdict=found["verdict"],
        findings=[
            finding.model_copy(update={"id": f"{name}/{number}"})
            for number, finding in enumerate(findings_in(found), 1)
        ],
        recommended_actions=["agentsam brand fix"] if scan.mended else [],
        created_at=iso_time(int(time.time() * 1000)),
    )
    return feedback.to_wire() | scan.report.facts


def fix(project: Project, policy: str, apply: bool = False) -> Wire:
    """The plan. It changes wording alone: never a name, a licence's meaning or others' files."""
    scan = _scan(project, policy)
    edits: list[Edit] = []
    for edit in sorted(scan.edits, key=lambda e: (e.path, e.line, e.column, -len(e.old))):
        last = edits[-1] if edits else None
        if not (
            last
            and (last.path, last.line) == (edit.path, edit.line)
            and edit.column < last.column + len(last.old)
        ):
            edits.append(edit)
    if apply:
        changed = {
            path: _edited(project.root / path, list(own))
            for path, own in groupby(edits, lambda e: e.path)
        }
        for path, content in changed.items():
            _write(project, path, content)
        if scan.notice_is_due:
            notice(project, policy)
    return {
        "applied": apply,
        "edits": list(map(asdict, edits)),
        "notice": scan.policy.notice if scan.notice_is_due else None,
        "manual": [f for n, f in enumerate(scan.report.findings) if n not in scan.mended],
        "scope": policies.DISCLAIMER,
    }


def _edited(file: Path, edits: list[Edit]) -> bytes:
    """Every other byte stays as it is, line endings and a BOM included."""
    lines = file.read_bytes().decode(errors="surrogateescape").split("\n")
    for edit in reversed(edits):
        line = lines[edit.line - 1]
        start = edit.column + (edit.line == 1 and line.startswith("\ufeff"))
        if not line.startswith(edit.old, start):
            raise AgentsamError(
                "conflict", f"{edit.path} is changing, or is not UTF-8; nothing was fixed."
            )
        lines[edit.line - 1] = line[:start] + edit.new + line[start + len(edit.old) :]
    return "\n".join(lines).encode(errors="surrogateescape")


def notice(project: Project, policy: str, force: bool = False, write: bool = True) -> Wire:
    """A file that a person wrote or edited is replaced only by `force`."""
    rules = policies.load(_files(project), policy)
    file, text = project.root / rules.notice, notices.render(rules)
    state = notices.state_of(rules, as_text(file.read_bytes()) if file.is_file() else None)
    if write and state == "edited" and not force:
        raise AgentsamError(
            "conflict",
            f"{rules.notice} was edited. Delete its first line to take it over, or give --force to"
            " lose the edits.",
        )
    is_written = write and state != "current" and (force or state != "manual")
    if is_written:
        _write(project, rules.notice, text.encode())
    return {"path": rules.notice, "state": state, "written": is_written, "text": text}


def init(project: Project, name: str | None = None) -> list[str]:
    files = {
        f"brand/{path}": text for path, text in policies.starter(name or project.root.name).items()
    }
    if taken := [path for path in files if (project.root / path).exists()]:
        raise AgentsamError("already_exists", f"{taken[0]} exists already.")
    for path, text in files.items():
        _write(project, path, text.encode())
    return list(files)


def _write(project: Project, path: str, content: bytes) -> None:
    file = project.root / path
    if not file.resolve().is_relative_to(project.root):
        raise invalid(f"{path} leads out of the repository.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise invalid(f"Cannot write {path}: {error.strerror}.") from None


def _files(project: Project) -> CheckedFiles:
    if not (project.root / ".git").exists():
        raise invalid(f"{project.root} is not in a git repository; run `git init` there first.")
    return CheckedFiles.on_disk(project.root)


def _scan(project: Project, policy: str) -> Scan:
    files = _files(project)
    return examine(Scan(policies.load(files, policy), files))
