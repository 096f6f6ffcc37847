"""One log record for each journal event, on the logger `agentsam.journal`."""

import json
import logging
import os

from agentsam.contracts.errors import invalid
from agentsam.contracts.values import iso_time
from agentsam.store.database import Tx
from agentsam.system.redaction import redact

_journal = logging.getLogger("agentsam.journal")
_HANDLER = "agentsam"


def log_events(tx: Tx) -> None:
    """An event's data stays out, since it may hold prompts and results."""
    if not _journal.isEnabledFor(logging.INFO):
        return
    for run_id, seq, type, label, step, status, data, _ in tx.appended:
        error = data.get("error")
        facts = {
            "event": type,
            "run_id": run_id,
            "seq": seq,
            "step": step,
            "status": status,
            "duration_ms": data.get("durationMs"),
            "error": error.get("code") if isinstance(error, dict) else None,
        }
        extra = {name: fact for name, fact in facts.items() if fact is not None}
        _journal.info("%s %s %s", run_id, type, label, extra={"agentsam": extra})


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {
                "time": iso_time(int(record.created * 1000)),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": redact(super().format(record).rstrip()),
                "pid": record.process,
                **getattr(record, "agentsam", {}),
            }
        )


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = redact(super().format(record).rstrip())
        one_line = "".join(c if c.isprintable() else " " for c in message)
        return f"{iso_time(int(record.created * 1000))} {record.levelname.lower()} {one_line}"


def log_to_standard_error() -> None:
    """If AGENTSAM_LOG asks for it. Otherwise the program's own logging settings apply."""
    style = os.environ.get("AGENTSAM_LOG", "").strip().lower()
    if style not in ("", "json", "text"):
        raise invalid(f"AGENTSAM_LOG is json or text, not {style!r}.")
    logger = logging.getLogger("agentsam")
    if style and all(handler.name != _HANDLER for handler in logger.handlers):
        handler = logging.StreamHandler()
        handler.name = _HANDLER
        handler.setFormatter(_Json() if style == "json" else _Text())
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
