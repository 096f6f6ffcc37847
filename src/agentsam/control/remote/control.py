"""The control API on a server: the same calls and the same results as `LocalControl`."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Budget
from agentsam.contracts.states import TERMINAL
from agentsam.control.api import Wire
from agentsam.control.remote.connection import ServerConnection
from agentsam.control.remote.ledger import RemoteLedger
from agentsam.system.project import Project

if TYPE_CHECKING:
    from agentsam.contracts.requests import TaskRequest
    from agentsam.system.authored_files import AuthoredFile

_PAGE = 1000
_NO_WORKER_SECONDS = 1.5  # one that is starting, or being restarted, is given this long


class RemoteControl:
    """A decision is recorded under the token's name, so no call takes `by`."""

    def __init__(self, url: str, token: str | None) -> None:
        self._server = ServerConnection(url, token)
        self.url = self._server.url
        self.ledger = RemoteLedger(self._server, self.resolve)
        self._whole_ids: set[str] = set()

    @property
    def project(self) -> Project:
        """The clone that the caller is in, and not the server's."""
        return Project.find()

    def close(self) -> None:
        self._server.close()

    def start(self, request: TaskRequest, file: AuthoredFile | None = None) -> str:
        return str(self._send_task("/v1/tasks", request, file)["run_id"])

    def preview(self, request: TaskRequest, file: AuthoredFile | None = None) -> Wire:
        return self._send_task("/v1/tasks/preview", request, file)

    def resolve(self, prefix: str) -> str:
        if prefix in self._whole_ids:
            return prefix
        run_id: str = self._server.get("/v1/run-ids", prefix=prefix)["id"]
        self._whole_ids.add(run_id)
        return run_id

    def get(self, run_id: str) -> Wire:
        return dict(self._server.get(self._path(run_id)))

    def runs(
        self,
        statuses: Sequence[str] = (),
        workflow: str | None = None,
        before: str | None = None,
        limit: int = 50,
        text: str | None = None,
        needs_person: bool = False,
    ) -> list[Wire]:
        found: list[Wire] = []
        filters: Wire = {"status": list(statuses), "workflow": workflow, "q": text}
        filters["needs_person"] = needs_person or None
        while wanted := min(limit - len(found), _PAGE):
            after = found[-1]["id"] if found else before
            found += (page := self._server.get("/v1/runs", **filters, before=after, limit=wanted))
            if len(page) < wanted:
                break
        return found

    def tree(self, run_id: str) -> Wire:
        return dict(self._server.get(self._path(run_id, "tree")))

    def events(self, run_id: str, after: int = -1, limit: int | None = None) -> list[Wire]:
        found: list[Wire] = []
        while wanted := _PAGE if limit is None else min(limit - len(found), _PAGE):
            last = found[-1]["seq"] if found else after
            page = self._server.get(self._path(run_id, "events"), after=last, limit=wanted)
            found += page
            if len(page) < wanted:
                break
        return found

    def follow(self, run_id: str, after: int = -1) -> Iterator[list[Wire]]:
        run_id = self.resolve(run_id)
        for run in self._watch(run_id):
            batch = self.events(run_id, after)
            after = batch[-1]["seq"] if batch else after
            yield batch
            if run["status"] in TERMINAL:
                return

    def attend(self, run_id: str, *, wait: bool, on_change: Callable[[], None]) -> None:
        """Stay for as long as a local command would have worked on the run."""
        attended_at = time.monotonic()
        for run in self._watch(self.resolve(run_id)):
            began = time.monotonic()
            on_change()
            attended_at = attended_at if run["unattended"] else began
            is_left = began - attended_at > _NO_WORKER_SECONDS
            if run["status"] in TERMINAL or (not wait and (is_left or not run["active"])):
                return
            time.sleep(max(0.1, 2 * (time.monotonic() - began)))

    def artifacts(self, run_id: str) -> list[Wire]:
        return list(self._server.get(self._path(run_id, "artifacts")))

    def artifact(self, run_id: str, name: str) -> bytes:
        escaped = quote(name, safe="", errors="replace").replace(".", "%2E")
        return self._server.download(self._path(run_id, f"artifacts/{escaped}"))

    def state(self, run_id: str) -> Wire | None:
        state: Wire | None = self._server.get(self._path(run_id, "state"))
        return state

    def receipt(self, run_id: str) -> Wire:
        return dict(self._server.get(self._path(run_id, "receipt")))

    def knowledge_receipt(self, run_id: str) -> Wire:
        return dict(self._server.get(self._path(run_id, "knowledge")))

    def approve(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        note: str | None = None,
        tree: str | None = None,
    ) -> bool:
        approved = self._post(run_id, "approve", waitId=wait, note=note, tree=tree)
        return bool(approved["decisionRecorded"])

    def reject(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        note: str | None = None,
        final: bool = False,
        tree: str | None = None,
    ) -> bool:
        rejected = self._post(run_id, "reject", waitId=wait, note=note, final=final, tree=tree)
        return bool(rejected["decisionRecorded"])

    def answer(self, run_id: str, value: Any, wait: str | None = None) -> None:
        self._post(run_id, "answer", value=value, waitId=wait)

    def signal(
        self, run_id: str, key: str, payload: Any = None, dedupe_key: str | None = None
    ) -> bool:
        sent = self._post(run_id, "signal", key=key, payload=payload, dedupeKey=dedupe_key)
        return bool(sent["signalAccepted"])

    def cancel(self, run_id: str) -> Wire:
        return self._post(run_id, "cancel")

    def retry(
        self,
        run_id: str,
        budget: Budget | None = None,
        *,
        note: str | None = None,
        revisions: int | None = None,
    ) -> str:
        limits = {name: most for name, most in vars(budget or Budget()).items() if most is not None}
        retried = self._post(run_id, "retry", **limits, note=note, maxRevisions=revisions)
        return str(retried["run_id"])

    def rebase(self, run_id: str, onto: str | None = None) -> str:
        return str(self._post(run_id, "rebase", onto=onto)["run_id"])

    def pull_request(self, run_id: str, base: str | None = None) -> str:
        return str(self._post(run_id, "pull-request", base=base)["run_id"])

    def clean(
        self, run_ids: Sequence[str] = (), older_than: str = "14d", dry_run: bool = True
    ) -> list[Wire]:
        ids = list(map(self.resolve, run_ids))
        found = self._server.post("/v1/clean", runIds=ids, olderThan=older_than, dryRun=dry_run)
        return list(found["runs"])

    def diff(self, run_id: str, revision: int | None = None) -> Wire:
        return dict(self._server.get(self._path(run_id, "diff"), revision=revision))

    def apply(self, run_id: str, unaccepted: bool = False, unchecked: bool = False) -> Wire:
        """Into the working tree here, not the server's."""
        from agentsam.contracts.results import Receipt
        from agentsam.control.applying import remote_check
        from agentsam.control.changes import apply_files

        change, check = self._server.get(self._path(run_id, "files"), unaccepted=unaccepted), None
        if change.get("gates") and not unchecked:
            accepted = Receipt.model_validate(self.receipt(change["runId"])["work"])
            check = remote_check(self.project, accepted, change["gates"])
        changes = apply_files(self.project, change["files"], check)
        is_checked = bool(check and check.has_run)
        return {"runId": change["runId"], "changes": changes, "checked": is_checked}

    def verify(self, run_id: str, rerun: bool = False) -> Wire:
        return self._post(run_id, "verify", rerun=rerun)

    def _path(self, run_id: str, rest: str = "") -> str:
        return f"/v1/runs/{quote(self.resolve(run_id), safe='')}" + (rest and f"/{rest}")

    def _post(self, run_id: str, action: str, /, **body: Any) -> Wire:
        return dict(self._server.post(self._path(run_id, action), **body))

    def _watch(self, run_id: str) -> Iterator[Wire]:
        changes = self._server.changes(self._path(run_id, "activity?tree=true"))
        return (self.get(run_id) for _ in changes)

    def _send_task(self, path: str, request: TaskRequest, file: AuthoredFile | None) -> Wire:
        # What a task leaves unsaid is for the server's settings to fill in.
        body = request.model_dump(mode="json", exclude_unset=True)
        if file:
            with contextlib.suppress(ValueError):
                body["taskFile"] = os.fspath(file.path.resolve().relative_to(self.project.root))
        try:
            return dict(self._server.post(path, **body))
        except AgentsamError as error:
            raise (_in_file(error, file) if file else error) from None


def _in_file(error: AgentsamError, file: AuthoredFile) -> AgentsamError:
    """The server names the field that is wrong, and only this side knows its line."""
    place, colon, problem = error.message.partition(": ")
    parts = re.findall(r"\[(\d+)\]|([^.\[\]]+)", place)
    location = tuple(int(index) if index else key for index, key in parts)
    if not colon or (location and location[0] not in file.data):
        return error
    return AgentsamError(error.code, f"{file.place(location)}: {problem}")
