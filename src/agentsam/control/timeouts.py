"""A caller that keeps its own clock says that a run has taken too long."""

from typing import Any

from agentsam.contracts.errors import AgentsamError, RetryClass
from agentsam.engine.app import App, host_of
from agentsam.store import api_runs
from agentsam.system.redaction import redact


def time_out(app: App, run_id: str, code: str, message: str) -> dict[str, Any]:
    """Ends the run and its descendants. The timeout in the reply is the one that ended it."""
    error = AgentsamError(code, redact(message), retry_class=RetryClass.TERMINAL)
    is_new = host_of(app).database.write(api_runs.time_out, run_id, error)
    run, timeout = app.get(run_id), None
    if run.status == "timed_out" and run.error:
        timeout = {"errorCode": run.error.code, "errorMessage": run.error.message}
    return {"timeoutRecorded": is_new, "timeout": timeout, "analytics": None}
