"""Reading runs."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.contracts.records import Outcome, RunInfo, Wait
from agentsam.contracts.states import TERMINAL, Reason, Status
from agentsam.store import blobs, budgets, runs
from agentsam.store.database import Row, Tx, placeholders
from agentsam.store.endings import ATTACHED
from agentsam.store.queueing import workers

_SELECT = (
    "SELECT id, workflow, kind, name, status, queue, parent_id, root_id, relationship, metadata,"
    " usage, error, created_at, started_at, completed_at, updated_at, deadline_at, origin_id,"
    " retry_of, retried_as FROM runs"
)
_ID_PREFIX = "arun_"
_LAST = "last"
_SEARCH_PAGE = 500
# Not what agentsam starts for its own ends, such as an index build or the check before an apply.
_NEWEST = (
    "SELECT id FROM runs WHERE parent_id IS NULL AND kind = 'run' AND name IS NULL"
    " AND (substr(workflow, 1, 9) <> 'agentsam.'"
    " OR workflow IN ('agentsam.task', 'agentsam.attempts', 'agentsam.pull_request'))"
    " ORDER BY serial DESC LIMIT 1"
)
# A question is open in its tree, or it stopped for want of a decision and has not been retried.
_NEEDS_PERSON = (
    "id IN (SELECT root_id FROM runs JOIN steps ON run_id = runs.id"
    " WHERE state = 'waiting' AND steps.kind IN ('approval', 'input'))"
    " OR (status = 'failed' AND retried_as IS NULL AND name IS NULL AND ("
    + " OR ".join(
        f"""substr(error, 1, {len(code) + 10}) = '{{"code":"{code}"'"""
        for code in ("needs_human", "revision_limit", "blocked")
    )
    + "))"
)


def run_info(tx: Tx, run_id: str) -> RunInfo:
    row = tx.row(f"{_SELECT} WHERE id = ?", run_id)
    if row is None:
        raise runs.not_found(run_id)
    return _info(tx, row)


def _info(tx: Tx, row: Row) -> RunInfo:
    run_id, workflow, kind, name, status, queue, parent_id, root_id, relationship, *rest = row
    metadata, usage, error, *times = rest
    return RunInfo(
        run_id,
        workflow,
        kind,
        name,
        Status(status),
        queue,
        parent_id,
        root_id,
        relationship,
        json.loads(metadata or "{}"),
        budgets.parse_usage(usage),
        _error(error),
        [] if status in TERMINAL else _open_waits(tx, run_id),
        *times,
    )


def _error(stored: str | None) -> AgentsamError | None:
    return AgentsamError.from_wire(json.loads(stored)) if stored else None


def _open_waits(tx: Tx, run_id: str) -> list[Wait]:
    rows = tx.rows(
        "SELECT wait_id, name, kind, reason, request, wake_at, attempt, created_at FROM steps"
        " WHERE run_id = ? AND state = 'waiting' ORDER BY created_at, name",
        run_id,
    )
    return [
        Wait(wait_id, name, kind, Reason(reason), blobs.load(tx, request) or {}, *rest)
        for wait_id, name, kind, reason, request, *rest in rows
    ]


def latest_with_key(tx: Tx, dedupe_key: str) -> str | None:
    """The newest run that was started under this key, even if it has ended."""
    sql = "SELECT id FROM runs WHERE dedupe_key = ? ORDER BY serial DESC LIMIT 1"
    return tx.value(sql, dedupe_key)  # type: ignore[no-any-return]


def resolve_id(tx: Tx, prefix: str) -> str:
    """The id that starts with `prefix`, which may leave out "arun_". "last" is the newest run.

    A root goes before a child, since people are shown roots and a child's id is much like its own.
    """
    if not (prefix and prefix.isascii() and prefix.isprintable()):
        raise runs.not_found(prefix)
    if runs.find(tx, prefix):
        return prefix
    if prefix == _LAST and (newest := tx.value(_NEWEST)):
        return str(newest)
    for among in ("parent_id IS NULL AND kind = 'run'", "TRUE"):
        matches = {
            run_id
            for start in (prefix, _ID_PREFIX + prefix)
            for run_id in tx.column(
                f"SELECT id FROM runs WHERE id >= ? AND id < ? AND {among} LIMIT 6",
                start,
                start + "\x7f",
            )
        }
        if len(matches) > 1:
            listed = ", ".join(sorted(matches)[:5])
            raise AgentsamError("run_ambiguous", f"Several runs start with {prefix!r}: {listed}.")
        if matches:
            return str(matches.pop())
    if prefix == _LAST:
        problem = "There is no run yet that 'last' could name. A check goes by its id"
        raise AgentsamError("run_not_found", f"{problem}, which `agentsam run list` shows.")
    raise runs.not_found(prefix)


def list_runs(
    tx: Tx,
    statuses: Sequence[str],
    workflow: str | None,
    before: str | None,
    limit: int,
    text: str | None = None,
    needs_person: bool = False,
) -> list[RunInfo]:
    """Roots, newest first. `before` is the last id of the previous page."""
    if unknown := sorted(set(statuses) - set(Status)):
        hint = suggestion(unknown[0], map(str, Status))
        raise invalid(f"There is no status {unknown[0]!r}.{hint}")
    sql, parameters = f"{_SELECT} WHERE parent_id IS NULL", list(statuses)
    if statuses:
        sql += f" AND status IN ({placeholders(statuses)})"
    if workflow:
        sql += " AND workflow = ?"
        parameters.append(workflow)
    if text:
        as_stored = re.sub(r"[!%_]", r"!\g<0>", json.dumps(text)[1:-1].lower())
        sql += " AND lower(id || ' ' || workflow || coalesce(metadata, '')) LIKE ? ESCAPE '!'"
        parameters.append(f"%{as_stored}%")
    if needs_person:
        sql += f" AND ({_NEEDS_PERSON})"
    if before:
        runs.get(tx, before)
    found: list[Row] = []
    # The LIKE also matches the metadata's keys and punctuation, so its rows are sifted.
    size = max(limit, _SEARCH_PAGE) if text else limit
    while True:
        older = " AND serial < (SELECT serial FROM runs WHERE id = ?)" if before else ""
        page = (before, size) if before else (size,)
        rows = tx.rows(f"{sql}{older} ORDER BY serial DESC LIMIT ?", *parameters, *page)
        found += [row for row in rows if not text or _mentions(row, text)]
        if len(found) >= limit or len(rows) < size:
            return [_info(tx, row) for row in found[:limit]]
        before = rows[-1][0]


def _mentions(row: Row, text: str) -> bool:
    """In its id, its workflow, or a text of its metadata such as the objective."""
    said = [row[0], row[1], *json.loads(row[9] or "{}").values()]
    return any(isinstance(words, str) and text.lower() in words.lower() for words in said)


def tree(tx: Tx, run_id: str) -> list[RunInfo]:
    """The run and all its descendants, each after its parent."""
    top = run_info(tx, run_id)
    found = {top.id: top}
    for row in tx.rows(
        f"{_SELECT} WHERE root_id = ? AND parent_id IS NOT NULL ORDER BY serial", top.root_id
    ):
        if row[6] in found:
            found[row[0]] = _info(tx, row)
    return list(found.values())


def own_tree(tx: Tx, run_id: str) -> list[RunInfo]:
    """Without the children that were attached from outside, whose work is not this run's."""
    top, *below = tree(tx, run_id)
    found = {top.id: top}
    for run in below:
        if run.parent_id in found and run.relationship != ATTACHED:
            found[run.id] = run
    return list(found.values())


def arguments(tx: Tx, run_id: str) -> Any:
    packed = tx.value("SELECT input FROM runs WHERE id = ?", run_id)
    if packed is None:
        raise runs.not_found(run_id)
    return blobs.load(tx, packed)


def outcomes(tx: Tx, run_ids: Sequence[str]) -> list[Outcome]:
    found = []
    for run_id in run_ids:
        row = tx.row("SELECT status, output, error FROM runs WHERE id = ?", run_id)
        if row is None:
            raise runs.not_found(run_id)
        found.append(Outcome(run_id, Status(row[0]), blobs.load(tx, row[1]), _error(row[2])))
    return found


def is_active(tx: Tx, run_id: str, patience_ms: int) -> bool:
    """Whether its tree has work now, or a timer within `patience_ms` of a run's last move."""
    root_id = runs.get(tx, run_id).root_id
    members = "(id = ? OR (root_id = ? AND parent_id IS NOT NULL))"
    moved_at = tx.value(
        f"SELECT max(updated_at) FROM runs WHERE {members} AND kind = 'run'", root_id, root_id
    )
    return bool(
        tx.row(
            f"SELECT 1 FROM runs WHERE {members} AND completed_at IS NULL"
            " AND (queued_at IS NOT NULL OR lease_expires_at IS NOT NULL OR deadline_at <= ?"
            " OR EXISTS (SELECT 1 FROM steps WHERE run_id = runs.id AND (wake_at <= ?"
            " OR (wake_at <= ? AND reason IN ('scheduled', 'retry', 'rate_limit'))))) LIMIT 1",
            root_id,
            root_id,
            tx.now,
            tx.now,
            (moved_at or 0) + patience_ms,
        )
    )


def is_unattended(tx: Tx, run_id: str) -> bool:
    """Whether something in the run's tree is due, and no worker that is alive would take it."""
    due = tx.rows(
        "SELECT DISTINCT workflow, queue, needs FROM runs"
        " WHERE (id = ? OR (root_id = ? AND parent_id IS NOT NULL)) AND completed_at IS NULL"
        " AND (queued_at IS NOT NULL OR lease_expires_at <= ? OR deadline_at <= ?"
        " OR EXISTS (SELECT 1 FROM steps WHERE run_id = runs.id AND wake_at <= ?))",
        root_id := runs.get(tx, run_id).root_id,
        root_id,
        tx.now,
        tx.now,
        tx.now,
    )
    alive = [w for w in workers.alive(tx) if w["rootRunId"] in (None, root_id)]
    return any(
        not any(
            workflow in w["workflows"]
            and queue in (w["queues"] or [queue])
            and needs in (None, w["place"], *w["runtimes"])
            for w in alive
        )
        for workflow, queue, needs in due
    )
