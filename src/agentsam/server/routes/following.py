"""Going on from a result."""

from fastapi import APIRouter, Response

from agentsam.contracts.control import Clean, NewPullRequest, Rebase
from agentsam.server.context import Operator, Parts, RunId
from agentsam.server.replies import reply

router = APIRouter(tags=["following"])


@router.post("/v1/runs/{run_id}/rebase", status_code=202)
def rebase_run(_: Operator, server: Parts, run_id: RunId, body: Rebase) -> Response:
    """Carry an accepted change onto the tip of its base and prove it again, as a new run."""
    return reply({"run_id": server.control.rebase(run_id, body.onto)}, 202)


@router.post("/v1/runs/{run_id}/pull-request", status_code=202)
def open_pull_request(_: Operator, server: Parts, run_id: RunId, body: NewPullRequest) -> Response:
    """Start the run that pushes an accepted change, opens a pull request and follows it."""
    return reply({"run_id": server.control.pull_request(run_id, body.base)}, 202)


@router.post("/v1/clean")
def clean_runs(_: Operator, server: Parts, body: Clean) -> Response:
    """The branches and snapshots of merged and abandoned runs. `dryRun: false` removes them."""
    return reply({"runs": server.control.clean(body.run_ids, body.older_than, body.dry_run)})
