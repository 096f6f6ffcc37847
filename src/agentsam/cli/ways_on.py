"""What a run waits for, and the command that goes on from each way of stopping."""

import shlex
from collections.abc import Iterator

from agentsam.cli.output import local_time, one_line
from agentsam.cli.receipts import short
from agentsam.contracts.approval import TreeApproval
from agentsam.contracts.states import TERMINAL
from agentsam.control.api import Wire

_BUDGET_FLAGS = {
    "max_model_calls": "--max-model-calls N",
    "max_tool_calls": "--max-tool-calls N",
    "max_cost": "--max-cost DOLLARS",
}


def next_steps(run: Wire, receipt: Wire | None = None) -> Iterator[str]:
    """What the run waits for, and the commands that move it on."""
    name, waits = short(run["id"]), run["waits"]
    is_following = run["workflow"] == "agentsam.pull_request"
    if is_following:  # its own polls and events are nothing for a person to act on
        waits = [w for w in waits if w["runId"] != run["id"] or w["kind"] not in ("poll", "event")]
    for wait in waits[:10]:
        request, kind = wait["request"], wait["kind"]
        is_one_of_several = sum(other["kind"] == kind for other in waits) > 1
        which = f" --wait-id {wait['id']}" if is_one_of_several else ""
        ends = wait.get("wakeAt") or wait.get("expiresAt")
        until = f" until {local_time(ends)}" if ends else ""
        if kind == "approval":
            yield f"Waiting for approval{until}: {one_line(request['summary'], 500)}"
            if asked := TreeApproval.of(request):
                which += f" --tree {asked.tree[:12]}"
                yield f"  agentsam run diff {short(wait['ownerRunId'])}"
            elif action := request.get("action"):
                yield f"  It would allow: {one_line(str(action), 500)}"
            yield f"  agentsam run approve {name}{which}"
            yield f"  agentsam run reject {name}{which} --note 'What to change'"
        elif kind == "input":
            yield f"Waiting for an answer{until}: {request['summary'][:2000]}"
            yield f"  agentsam run answer {name}{which} ANSWER"
        elif kind == "event":
            yield f"Waiting for the event {request['event']}{until}."
            yield f"  agentsam run signal {name} {shlex.quote(request['event'])} [PAYLOAD]"
        else:
            yield f"Waiting ({wait['reason']}) on {wait['name']}{until}."
    if forge_waits(run):
        yield "It follows the pull request while a worker runs: agentsam worker"
        yield f"Or look at it now: agentsam run resume {name}"
    elif run["unattended"]:
        yield "The run is due, but no worker is alive. Start one with: agentsam worker"
        yield f"Or work it here: agentsam run resume {name}"
    elif any(wait["kind"] not in ("approval", "input", "event") for wait in waits):
        yield "It goes on by itself while a worker runs: agentsam worker"
    work = receipt and receipt["work"]
    if work and work["result"]["changes"] and not work["draft"]:
        yield f"See the change: agentsam run diff {name}"
        if run["metadata"].get("check"):  # the change is the user's own, and nobody is asked
            return
        if work["stopReason"] == "accepted" and not is_following:
            yield f"Bring it into your working tree: agentsam run apply {name}"
    if run["status"] in TERMINAL:
        yield from _after_the_end(name, run, receipt)


def forge_waits(run: Wire) -> list[Wire]:
    """The waits by which a webhook wakes a pull request's run."""
    waits = run["waits"] if run["workflow"] == "agentsam.pull_request" else []
    return [w for w in waits if w["runId"] == run["id"] and w["kind"] == "event"]


def _after_the_end(name: str, run: Wire, receipt: Wire | None) -> Iterator[str]:
    work, error = receipt and receipt["work"], receipt and receipt["error"]
    retry, code = f"agentsam run retry {name}", run.get("errorCode")
    if receipt and receipt["retriedAs"]:
        yield f"It has gone on as another run: agentsam run get {receipt['retriedAs']}"
    elif receipt and (pull := receipt.get("pullRequest")) and pull["state"] != "open":
        if pull["state"] == "closed":
            yield f"If it is opened again, follow it with: {retry}"
        yield "Remove its branches and snapshots: agentsam run clean"
    elif code is None:
        if work and work["result"]["branch"] and not work["draft"] and run["status"] == "completed":
            yield f"Open a pull request: agentsam run pr {name}"
    elif code == "budget_exhausted" and error and "budget" in error["details"]:
        yield _past_a_limit(retry, run, error["details"])
    elif code in ("revision_limit", "rejected") or (code == "blocked" and _was_revisable(work)):
        yield f"Go on from these files, with more revisions: {retry} --note 'What to do'"
    elif code == "needs_human":
        yield f"Decide it now: {retry}"
    elif code in ("cancelled", "run_deadline"):
        yield f"Go on from where it stopped: {retry}"
    else:
        yield f"Once the cause is mended, go on from where it stopped: {retry}"


def _past_a_limit(retry: str, run: Wire, details: Wire) -> str:
    """A retry changes only the limits of the whole run, and only those that it has a flag for."""
    limit = details["budget"]
    if parent := run.get("parentRunId"):
        return f"It goes on from the run that it is part of: agentsam run get {parent}"
    if limit == "max_cost" and run["costUsd"] is None:
        return "No limit in dollars can be kept without a price. Set the model's, and start again."
    if details["runId"] != run["id"]:
        return f"A retry cannot raise one part's own {limit}. Raise it there, and start again."
    if limit not in _BUDGET_FLAGS:
        return f"A retry cannot raise {limit}. Raise it where the run is defined, and start again."
    return f"Go on with a higher limit: {retry} {_BUDGET_FLAGS[limit]}"


def _was_revisable(work: Wire | None) -> bool:
    """Whether an agent had been at work. If not, what stopped it lies outside the task."""
    if not work or work["stopReason"] != "blocked":
        return False
    return bool(work["agent"] and work["nodes"].get("work", {}).get("runId"))
