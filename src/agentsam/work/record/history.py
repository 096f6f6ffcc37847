"""A task's receipt and run state, folded from the journals of its runs and nothing else."""

import json
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from agentsam.contracts.records import Event, RunInfo
from agentsam.contracts.results import JournalDigest, Receipt, RunState, StopReason
from agentsam.contracts.states import Status
from agentsam.contracts.values import iso_time
from agentsam.store import journal
from agentsam.store.database import Tx
from agentsam.store.reading import queries
from agentsam.work.record import events
from agentsam.work.record.decisions import decisions
from agentsam.work.record.task_run import TaskRun

_STOPS: dict[str, StopReason] = {
    "revision_limit": "revision_limit",
    "blocked": "blocked",
    "needs_human": "needs_human",
    "budget_exhausted": "budget_exhausted",
    "run_deadline": "budget_exhausted",
}
_ENDED = ("completed", "failed", "cancelled")
_LINE_OF_RESULT = {"pass": "completed", "fail": "failed", "unevaluated": "pending"}
_ROOT = "work"


def stop_reason(run: RunInfo) -> StopReason | None:
    if run.status == Status.TIMED_OUT:  # whatever a caller that timed it out called that
        return "budget_exhausted"
    if run.error:
        return (
            "cancelled" if run.status == Status.CANCELLED else _STOPS.get(run.error.code, "failed")
        )
    return "accepted" if run.terminal else None


class TaskHistory:
    def __init__(self, tx: Tx, run_id: str) -> None:
        self._now = tx.now
        self._members = [run for run in queries.own_tree(tx, run_id) if run.kind == "run"]
        self._root = self._members[0]
        self._journals = [journal.events(tx, member.id) for member in self._members]
        self._draft = TaskRun.read(tx, run_id).draft
        self._lines: dict[str, dict[str, Any]] = self._draft["nodes"]
        self._result: dict[str, Any] = self._draft["result"]
        self._judged: dict[str, dict[str, Any]] = {}
        self._found: dict[str, dict[str, Any]] = defaultdict(dict)
        self._artifacts: list[str] = []
        self._recorded_caveats: list[str] = []
        for member, entries in zip(self._members, self._journals, strict=True):
            touched = {key for entry in entries for key in self._apply(entry)}
            self._close_lines(member, touched | {str(member.metadata.get("node"))})

    def _apply(self, entry: Event) -> Iterator[str]:
        """Yields the lines that it moved."""
        data, is_own = entry.data, entry.run_id == self._root.id
        if entry.type == events.PLANNED:
            self._lines = data["nodes"] | self._lines
        elif entry.type == events.NODE:
            facts = {key: data[key] for key in ("status", "revision", "error") if key in data}
            line = self._lines.setdefault(data["node"], {"label": data["node"]})
            line |= facts | {"runId": entry.run_id}
            if "maxRevisions" in data:
                self._draft["maxRevisions"] = max(self._draft["maxRevisions"], data["maxRevisions"])
            if is_own and data.get("tree", self._result["tree"]) != self._result["tree"]:
                self._result |= {"tree": data["tree"], "changes": []}
            yield data["node"]
        elif entry.type == events.JUDGED:
            self._judged[data["node"]] = data
            if is_own:
                self._result |= {"tree": data["tree"], "changes": data["changes"]}
            for criterion in data["criteria"]:
                if line := self._lines.get(key := f"{data['node']}/{criterion['id']}", {}):
                    line["status"] = _LINE_OF_RESULT[criterion["status"]]
                    line["error"] = criterion["summary"] if criterion["status"] == "fail" else None
                    yield key
        elif entry.type == events.EVIDENCE:
            origin = {"runId": entry.run_id, "producedAt": iso_time(entry.created_at)}
            self._found["evidence"][data["id"]] = data | origin
        elif entry.type == events.FEEDBACK:
            self._found["feedback"][data["id"]] = data | {"createdAt": iso_time(entry.created_at)}
        elif entry.type == events.CONFLICT:
            self._found["conflicts"][data["id"]] = data
        elif entry.type == events.RESULT and is_own:
            self._result = data
        elif entry.type == events.CAVEAT:
            self._recorded_caveats.append(data["text"])
        elif entry.type == "artifact.created":
            self._artifacts.append(entry.label)

    def _close_lines(self, member: RunInfo, keys: set[str]) -> None:
        """What was under way when its run ended badly ended with it."""
        if member.error is None:
            return
        ending = "cancelled" if member.status == Status.CANCELLED else "failed"
        for key in keys & self._lines.keys():
            line = self._lines[key]
            has_begun = line.get("status", "pending") != "pending"
            if line.get("status") not in _ENDED and (
                has_begun or key == member.metadata.get("node")
            ):
                line |= {"status": ending, "error": member.error.message}

    def _ordered_lines(self) -> dict[str, dict[str, Any]]:
        below = defaultdict(list)
        for key, line in self._lines.items():
            below[line.get("parent")].append(key)

        def walk(parent: str | None) -> Iterator[str]:
            for key in below[parent]:
                yield key
                yield from walk(key)

        return {key: self._lines[key] for key in walk(None)}

    def _spent(self) -> dict[str, Any]:
        root = self._root
        return {
            "modelCalls": root.usage.model_calls,
            "toolCalls": root.usage.tool_calls,
            "elapsedMs": (root.completed_at or self._now) - root.created_at,
            "cost": root.usage.to_wire()["costUsd"],
        }

    def _shared(self) -> dict[str, Any]:
        return {
            "runId": self._root.id,
            "taskId": self._draft["taskId"],
            "objective": self._draft["objective"],
            "nodes": self._ordered_lines(),
            "revision": max(line.get("revision", 0) for line in self._lines.values()),
            "budget": self._spent(),
            "stopReason": stop_reason(self._root),
        }

    def state(self) -> RunState:
        statuses = [line.get("status") for line in self._lines.values()]
        done = statuses.count("completed")
        total = done if self._root.status == Status.COMPLETED else len(statuses)
        return RunState.model_validate(
            self._shared()
            | {
                "status": self._status("review" in statuses),
                "progress": {"current": done, "total": total},
                "artifacts": self._artifacts,
                "evidence": list(self._found["evidence"]),
                "feedback": list(self._found["feedback"]),
            }
        )

    def _status(self, is_in_review: bool) -> str:
        root = self._root
        if root.terminal or root.started_at is None:
            return "failed" if root.status == Status.TIMED_OUT else root.status.value
        if any(wait.kind == "approval" for member in self._members for wait in member.waits):
            return "approval"
        if not any(member.status in (Status.QUEUED, Status.RUNNING) for member in self._members):
            return "waiting"
        return "review" if is_in_review else "running"

    def receipt(self) -> Receipt:
        root = self._root
        own = self._judged.get(_ROOT, {}).get("criteria") or self._draft["criteria"]
        inner = [
            criterion | {"node": key}
            for key, judged in self._judged.items()
            for criterion in judged["criteria"]
            if key != _ROOT and (criterion["type"] != "integrity" or criterion["status"] == "fail")
        ]
        unpublished = {} if root.status == Status.COMPLETED else {"branch": None, "commit": None}
        return Receipt.model_validate(
            self._draft
            | self._shared()
            | {name: list(found.values()) for name, found in self._found.items()}
            | {
                "draft": not root.terminal,
                "stopMessage": root.error and root.error.message,
                "proof": self._latest("proof"),
                "summary": self._latest("summary") or self._draft.get("summary"),
                "decisions": [
                    *self._draft.get("decisions", ()),
                    *(decision for entries in self._journals for decision in decisions(entries)),
                ],
                "criteria": [*own, *inner],
                "gates": _gates(own, inner, root.status == Status.COMPLETED),
                "score": _score(own),
                "openFindings": [f for judged in self._judged.values() for f in judged["findings"]],
                "result": self._result | unpublished,
                "caveats": list(dict.fromkeys([*self._draft["caveats"], *self._caveats()])),
                "journal": self.digest() if root.terminal else None,
            }
        )

    def _latest(self, key: str) -> Any:
        return next((j[key] for j in reversed(self._judged.values()) if key in j), None)

    def _caveats(self) -> Iterator[str]:
        yield from self._recorded_caveats
        for judged in self._judged.values():
            yield from judged["caveats"]
        for conflict in self._found["conflicts"].values():
            if "winner" not in conflict:
                yield f"The conflict over {conflict['subject']} is not resolved."
        if self._root.status != Status.COMPLETED:
            return
        if self._result.get("branch") and not self._result["changes"]:
            yield "The work changed no file."
        gated = [
            judged["tree"]
            for judged in self._judged.values()
            for criterion in judged["criteria"]
            if criterion["type"] in ("command", "check") and criterion["status"] == "pass"
        ]
        is_ungated = self._result["tree"] not in gated and not self._latest("proof")
        if events.START in self._lines and is_ungated:
            yield "Nothing was proven about the final tree: no gate passed on it."

    def digest(self) -> JournalDigest:
        """Each link covers the one before it, so a changed, lost or moved event changes the end."""
        link, count = b"", 0
        for entry in (entry for entries in self._journals for entry in entries):
            fields = [entry.run_id, entry.seq, entry.type, entry.label, entry.step, entry.status]
            text = json.dumps([*fields, entry.created_at, entry.data], sort_keys=True)
            link, count = sha256(link + text.encode()).digest(), count + 1
        return JournalDigest(events=count, sha256=link.hex())


def _gates(own: list[dict[str, Any]], inner: list[dict[str, Any]], accepted: bool) -> str:
    """A branch that was allowed to fail does not count against accepted work."""
    required = [c for c in (*own, *inner) if c["required"]]
    if not accepted and any(c["status"] == "fail" for c in required):
        return "fail"
    passed = [c for c in required if c["status"] == "pass" and c["type"] != "integrity"]
    is_whole = all(c["status"] == "pass" for c in own if c["required"])
    return "pass" if passed and is_whole else "unevaluated"


def _score(criteria: list[dict[str, Any]]) -> float | None:
    weighted = [(c["weight"], c["status"] == "pass") for c in criteria if c.get("weight")]
    if not weighted:
        return None
    return float(round(sum(w * passed for w, passed in weighted) / sum(w for w, _ in weighted), 4))
