"""Reading runs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from agentsam.contracts.control import Verify
from agentsam.control import changes, reviewing
from agentsam.control.starting.api_runs import with_client_keys
from agentsam.server.context import Parts, Reader, RunId, clamped
from agentsam.server.replies import download, reply

router = APIRouter(tags=["runs"])
Tree = Annotated[str, Query(pattern="^([0-9a-f]{40}|[0-9a-f]{64})$")]


@router.get("/v1/runs")
def list_runs(
    request: Request,
    server: Parts,
    status: Annotated[list[str] | None, Query(description="Any of these.")] = None,
    workflow: str | None = None,
    q: Annotated[str | None, Query(max_length=200, description="Text to look for.")] = None,
    needs_person: Annotated[bool, Query(description="Only those that wait for one.")] = False,
    before: Annotated[str | None, Query(description="The last id of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Response:
    """Root runs, newest first. A full page has a `Link` to the next."""
    found = server.control.runs(status or (), workflow, before, limit, q, needs_person)
    headers = {}
    if len(found) == limit:
        query = request.url.include_query_params(before=found[-1]["id"]).query
        headers["Link"] = f'<?{query}>; rel="next"'
    return reply(list(map(with_client_keys, found)), headers=headers)


@router.get("/v1/run-ids")
def resolve_run_id(server: Parts, prefix: str) -> Response:
    """The one id that starts with the prefix. Every other route takes whole ids."""
    return reply({"id": server.control.resolve(prefix)})


@router.get("/v1/runs/{run_id}")
def get_run(server: Parts, run_id: RunId) -> Response:
    """`agentsam.run.v1`, with the open `waits` of its tree."""
    return reply(with_client_keys(server.control.get(run_id)))


@router.get("/v1/runs/{run_id}/events")
def list_events(server: Parts, run_id: str, after: str = "-1", limit: str = "200") -> Response:
    """The journal, in ascending `seq`. That of an unknown run is empty."""
    page = clamped(after, -1, -1, 2**53), clamped(limit, 200, 1, 1000)
    return reply(server.control.events(run_id, *page) if server.control.exists(run_id) else [])


@router.get("/v1/runs/{run_id}/tree")
def get_tree(server: Parts, run_id: RunId) -> Response:
    """The run with its `depth` and nested `children`."""
    return reply(with_client_keys(server.control.tree(run_id)))


@router.get("/v1/runs/{run_id}/children")
def list_children(server: Parts, run_id: RunId) -> Response:
    """Its direct children, oldest first, without the engine's own jobs."""
    found = [r for r in server.app.tree(run_id) if r.parent_id == run_id and r.kind == "run"]
    return reply([with_client_keys(child.to_wire()) for child in found])


@router.get("/v1/runs/{run_id}/state")
def get_state(server: Parts, run_id: RunId) -> Response:
    """`agentsam.run-state.v1`, or null for a run that is not a task."""
    return reply(server.control.state(run_id))


@router.get("/v1/runs/{run_id}/receipt")
def get_receipt(server: Parts, run_id: RunId) -> Response:
    """`agentsam.run-receipt.v1`, with `metrics`, `retrievals` and a task's `work`."""
    return reply(server.control.receipt(run_id))


@router.get("/v1/runs/{run_id}/diff")
def get_diff(server: Parts, run_id: RunId, revision: int | None = None) -> Response:
    """A task's change: the one that awaits approval, the latest, or that of one revision."""
    return reply(server.control.diff(run_id, revision))


@router.get("/v1/diff")
def compare_trees(server: Parts, base: Tree, tree: Tree) -> Response:
    """The change between two trees that runs name, such as those of two revisions."""
    return reply(changes.compare(server.project, base, tree))


@router.get("/v1/diff/files")
def list_differing_files(
    server: Parts,
    base: Tree,
    tree: Tree,
    test: Annotated[list[str] | None, Query(description="Listed although unchanged.")] = None,
) -> Response:
    """The files of that change, with renames, counts of lines and the `blob` of each side."""
    return reply(reviewing.files(server.project, base, tree, test or ()))


@router.get("/v1/diff/texts")
def read_differing_files(
    server: Parts, base: Tree, tree: Tree, blob: Annotated[list[str], Query(max_length=50)]
) -> Response:
    """The text of each of those blobs, or null for one that is binary or over 5 MiB."""
    return reply(reviewing.texts(server.project, base, tree, blob))


@router.get("/v1/runs/{run_id}/files")
def get_changed_files(server: Parts, run_id: RunId, unaccepted: bool = False) -> Response:
    """Each file that an accepted task changed, `before` and `after`, as `{mode, base64}`."""
    return reply(server.control.files(run_id, unaccepted))


@router.post("/v1/runs/{run_id}/verify")
def verify_receipt(caller: Reader, server: Parts, run_id: RunId, body: Verify) -> Response:
    """Check a task's receipt against its journal, artifacts and branch."""
    if body.rerun:
        caller.require("operate")
    return reply(server.control.verify(run_id, body.rerun))


@router.get("/v1/runs/{run_id}/artifacts")
def list_artifacts(server: Parts, run_id: RunId) -> Response:
    """Those of the run and its descendants."""
    return reply(server.control.artifacts(run_id))


@router.get("/v1/runs/{run_id}/artifacts/{name:path}", response_class=Response)
def download_artifact(server: Parts, run_id: RunId, name: str) -> Response:
    """The bytes, as an attachment that cannot run script."""
    listed = [item for item in server.control.artifacts(run_id) if item["name"] == name]
    content = server.app.artifact(listed[0]["runId"] if listed else run_id, name)
    return download(content, name, listed[0]["mediaType"] if listed else "")
