"""The calls of the feedback ledger, on a server."""

import base64
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote

from agentsam.control.api import Wire
from agentsam.control.remote.connection import ServerConnection


class RemoteLedger:
    def __init__(self, server: ServerConnection, resolve: Callable[[str], str]) -> None:
        self._server = server
        self._resolve = resolve

    def record(
        self,
        run_id: str,
        *,
        verdict: str | None = None,
        outcome: str | None = None,
        preference: str | None = None,
        note: str | None = None,
        attachments: Mapping[str, bytes] = {},
    ) -> Wire:
        files = [
            {"name": name, "base64": base64.b64encode(content).decode()}
            for name, content in attachments.items()
        ]
        path = f"/v1/runs/{quote(self._resolve(run_id), safe='')}/feedback"
        said = {"verdict": verdict, "outcome": outcome, "preference": preference, "note": note}
        return dict(self._server.post(path, **said, attachments=files))

    def entries(
        self,
        run_id: str | None = None,
        kinds: Sequence[str] = (),
        before: int | None = None,
        limit: int = 50,
    ) -> list[Wire]:
        query = {"run_id": run_id, "kind": list(kinds), "before": before, "limit": limit}
        return list(self._server.get("/v1/feedback", **query))

    def attachment(self, sha256: str) -> bytes:
        return self._server.download(f"/v1/feedback/attachments/{quote(sha256, safe='')}")

    def analyse(self, since: str | None = None, by: str | None = None) -> Wire:
        return dict(self._server.get("/v1/feedback/analysis", since=since, by=by))
