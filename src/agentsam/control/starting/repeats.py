"""A run id that is in use stands for the same request, or the request is refused."""

from collections.abc import Callable
from hashlib import sha256
from json import dumps
from typing import Any

from agentsam.contracts.documents import Document
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.task import Task
from agentsam.contracts.values import check_run_id
from agentsam.engine.app import App, host_of
from agentsam.store import runs

_DIGEST = "requestSha256"


def once(
    app: App,
    run_id: str | None,
    request: Document,
    begin: Callable[[dict[str, Any]], str],
    relative: str | None = None,
) -> str:
    """`begin` starts the run, with the metadata that it is given. `relative` is a parent's id."""
    if run_id is None:
        return begin({})
    # Without its defaults, a request has the same digest after a release has added a field.
    said = request.model_dump(mode="json", exclude_defaults=True)
    digest = sha256(dumps([relative, said], sort_keys=True).encode()).hexdigest()
    if not host_of(app).database.read(runs.find, check_run_id(run_id)):
        try:
            run_id = begin({_DIGEST: digest})
        except AgentsamError as error:
            if error.code != "already_exists":  # the repeat overtook the first request
                raise
    metadata = app.get(run_id).metadata
    if _DIGEST in metadata:
        is_same = metadata[_DIGEST] == digest
    else:
        is_same = "objective" in metadata and metadata["objective"] == _objective(request)
    if not is_same:
        raise AgentsamError("already_exists", f"Run {run_id} was started by a different request.")
    return run_id


def _objective(request: Document) -> str:
    """As a run's metadata has it. It is all that can be compared of a run that 0.1.0 started."""
    task: Task | None = getattr(request, "task", None)
    objective = getattr(request, "objective", None) or (task.objective if task else "")
    return objective[:500]
