"""The feedback ledger: recording, reading and analysing it."""

import mimetypes
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.contracts.feedback import Feedback, Finding, Subject
from agentsam.contracts.records import Schedule
from agentsam.contracts.values import Duration, check_name, milliseconds
from agentsam.control.api import Wire
from agentsam.engine.app import App, host_of
from agentsam.store import ledger
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.system.redaction import redact

VERDICTS = {
    **{verdict: verdict for verdict in ("pass", "revise", "fail")},
    "looks-good": "pass",
    "needs-changes": "revise",
    "something-is-wrong": "fail",
}
OUTCOMES = {"merged": "pass", "shipped": "pass", "reworked": "revise", "reverted": "fail"} | {
    "incident": "fail",
    "abandoned": "unknown",
}
PREFERENCES = ("keep-this", "more-like-this", "not-this-style")
KINDS = ("verdict", "outcome", "preference", "decision", "ending", "promotion", "rollback")
MAX_NOTE_CHARACTERS = 20_000
MAX_ATTACHMENTS = 10
MAX_ATTACHMENT_BYTES = 10 * 1024 * 1024
_SEVERITIES: dict[str, Any] = {"revise": "warning", "fail": "error"}


def record(
    app: App,
    run_id: str,
    *,
    verdict: str | None = None,
    outcome: str | None = None,
    preference: str | None = None,
    note: str | None = None,
    attachments: Mapping[str, bytes] = {},
    by: str | None = None,
) -> Wire:
    """Add one of a verdict, an outcome after delivery or a preference. It changes no run."""
    from agentsam.work.record.ledger import enter

    host, given = host_of(app), {"verdict": verdict, "outcome": outcome, "preference": preference}
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) != 1:
        raise invalid("Give exactly one of a verdict, an outcome and a preference.")
    kind = kinds[0]
    meanings = {"verdict": VERDICTS, "outcome": OUTCOMES}.get(kind)
    word = _one_of(kind, given[kind] or "", list(meanings or PREFERENCES))
    meaning: Any = meanings[word] if meanings else "unknown"
    note = redact(note or "").strip() or None
    _check_sizes(note, attachments)
    run = app.get(app.get(host.database.read(queries.resolve_id, run_id)).root_id)
    if kind == "outcome" and not run.terminal:
        raise AgentsamError("conflict", f"Run {run.id} has not ended, so it has no outcome yet.")
    name = f"feedback_{uuid.uuid4().hex}"
    severity = _SEVERITIES.get(meaning, "info")
    feedback = Feedback(
        id=name,
        subject=Subject(type="run", id=run.id),
        source="human" if kind == "verdict" else "outcome",
        verdict=meaning,
        findings=[Finding(id=f"{name}/1", severity=severity, category="human.note", message=note)]
        if note
        else [],
        evidence=list(attachments),
        author=by,
    )
    facts: Wire = {"note": note, "project": host.project.root.name}
    facts |= {} if kind == "verdict" else {kind: word}

    def write(tx: Tx) -> Wire:
        files = [
            {
                "name": file,
                "mediaType": mimetypes.guess_type(file)[0] or "application/octet-stream",
                "size": len(content),
                "sha256": ledger.keep_file(tx, content),
            }
            for file, content in attachments.items()
        ]
        seen = word if kind == "preference" else meaning
        return enter(tx, kind, run.id, feedback, facts | {"attachments": files}, outcome=seen)

    return host.database.write(write)


def _one_of(what: str, given: str, known: Sequence[str]) -> str:
    word = "-".join(given.lower().replace("_", " ").split())
    if word not in known:
        hint = suggestion(word, known) or f" There are: {', '.join(known)}."
        raise invalid(f"There is no {what} {given!r:.80}.{hint}")
    return word


def _check_sizes(note: str | None, attachments: Mapping[str, bytes]) -> None:
    if len(note or "") > MAX_NOTE_CHARACTERS:
        raise invalid(f"A note has at most {MAX_NOTE_CHARACTERS:,} characters.")
    if len(attachments) > MAX_ATTACHMENTS:
        raise invalid(f"Feedback has at most {MAX_ATTACHMENTS} attachments.")
    for name, content in attachments.items():
        check_name(name, "An attachment's name")
        if len(content) > MAX_ATTACHMENT_BYTES:
            raise invalid(f"{name} is over the limit of {MAX_ATTACHMENT_BYTES:,} bytes.")


def entries(
    app: App,
    run_id: str | None = None,
    kinds: Sequence[str] = (),
    before: int | None = None,
    limit: int = 50,
) -> list[Wire]:
    """Newest first; `before` is a serial. Preferences are those of this project alone."""
    host, wanted = host_of(app), [_one_of("kind", kind, KINDS) for kind in kinds]
    if limit < 1 or not 0 <= (before or 0) < 2**62:
        raise invalid("A limit is at least 1, and a serial is not negative.")
    if run_id and not (run_id.isprintable() and host.database.read(ledger.entries, run_id)):
        run_id = host.database.read(queries.resolve_id, run_id)  # a pruned run needs its whole id
    found: list[Wire] = []
    limit = min(limit, 10_000)
    while len(found) < limit and (
        page := host.database.read(ledger.entries, run_id, wanted, 0, before, limit)
    ):
        here = host.project.root.name
        found += [e for e in page if e["kind"] != "preference" or e["project"] == here]
        before = page[-1]["serial"]
    return found[:limit]


def attachment(app: App, sha256: str) -> bytes:
    """By its hash, or by eight or more of the first digits."""
    is_hash = re.fullmatch("[0-9a-f]{8,64}", sha256)
    content = host_of(app).database.read(ledger.file, sha256) if is_hash else None
    if content is None:
        raise AgentsamError("artifact_not_found", f"The ledger has no attachment {sha256!r:.80}.")
    return content


def analyse(app: App, since: Duration | None = None, by: str | None = None) -> Wire:
    from agentsam.catalog.analysis import GROUPS, analysis

    groups = [_one_of("grouping", by, list(GROUPS))] if by else GROUPS
    report = host_of(app).database.read(analysis, since)
    return report | {"by": {group: report["by"][group] for group in groups}}


def schedule_analysis(app: App, cron: str, since: str | None = None) -> Schedule:
    """Each tick is a run, whose result is the analysis."""
    from agentsam.catalog.built_in import ANALYSIS

    milliseconds(since or 0)
    return app.schedule("feedback-analysis", cron, ANALYSIS.name, since)


def pending_promotions(app: App) -> list[Wire]:
    """Those that wait for a person. Approve or reject them as any other run."""
    from agentsam.catalog.built_in import PROMOTION

    waiting = app.runs(statuses=["awaiting_approval"], workflow=PROMOTION.name, limit=1000)
    return [
        {"runId": run.id, "waitId": wait.id, "createdAt": run.created_at}
        | {"summary": wait.request["summary"], **wait.request["action"]}
        for run in waiting
        for wait in run.waits
    ]
