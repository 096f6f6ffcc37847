"""The feedback ledger of the control API, on this machine's store."""

from collections.abc import Mapping, Sequence

from agentsam.control import feedback
from agentsam.control.api import Wire
from agentsam.engine.app import App
from agentsam.system.user import user_name


class LocalLedger:
    def __init__(self, app: App) -> None:
        self._app = app

    def record(
        self,
        run_id: str,
        *,
        verdict: str | None = None,
        outcome: str | None = None,
        preference: str | None = None,
        note: str | None = None,
        attachments: Mapping[str, bytes] = {},
        by: str | None = None,
    ) -> Wire:
        return feedback.record(
            self._app,
            run_id,
            verdict=verdict,
            outcome=outcome,
            preference=preference,
            note=note,
            attachments=attachments,
            by=by or user_name(),
        )

    def entries(
        self,
        run_id: str | None = None,
        kinds: Sequence[str] = (),
        before: int | None = None,
        limit: int = 50,
    ) -> list[Wire]:
        return feedback.entries(self._app, run_id, kinds, before, limit)

    def attachment(self, sha256: str) -> bytes:
        return feedback.attachment(self._app, sha256)

    def analyse(self, since: str | None = None, by: str | None = None) -> Wire:
        return feedback.analyse(self._app, since, by)
