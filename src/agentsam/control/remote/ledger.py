"""The calls of the feedback ledger, on a server."""

import base64
import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from agentsam.control.remote.connection import Connection
from agentsam.control.tokens import TOKEN_VARIABLE


class RemoteLedger:
    def __init__(self, url: str) -> None:
        self._server = Connection(url, os.environ.get(TOKEN_VARIABLE))

    def record(self, run_id: str, *, attachments: Mapping[str, bytes], by: Any, **said: Any) -> Any:
        """The server knows who it is by the token, and not from `by`."""
        whole = quote(self._server.get("/v1/run-ids", prefix=run_id)["id"], safe="")
        files = [
            {"name": n, "base64": base64.b64encode(c).decode()} for n, c in attachments.items()
        ]
        return self._server.post(f"/v1/runs/{whole}/feedback", **said, attachments=files)

    def entries(
        self, run_id: str | None, kinds: Sequence[str], before: int | None, limit: int
    ) -> Any:
        query = {"run_id": run_id, "kind": list(kinds), "before": before, "limit": limit}
        return self._server.get("/v1/feedback", **query)

    def attachment(self, sha256: str) -> bytes:
        return self._server.download(f"/v1/feedback/attachments/{quote(sha256, safe='')}")

    def analyse(self, since: str | None, by: str | None) -> Any:
        return self._server.get("/v1/feedback/analysis", since=since, by=by)
