"""What a receipt says about waiting, queueing, timeouts and progress, all read from journals."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from agentsam.contracts.policies import Policies
from agentsam.contracts.records import Event, RunInfo
from agentsam.contracts.states import TERMINAL, WAITING

Journals = list[tuple[RunInfo, list[Event]]]
"""Each run of a tree with its events, the top one first."""
_BASES = ("plan-points", "phase-points", "steps", "provider")
_STEP_ENDS = ("step.completed", "step.failed", "step.retry_scheduled")


class _Stay(NamedTuple):
    """A stretch of time that a run spent in one state."""

    status: str
    start: int
    end: int
    queue: str

    @property
    def ms(self) -> int:
        return self.end - self.start


def metrics(journals: Journals, policies: Policies, now: int) -> dict[str, Any]:
    """Times are summed over the tree's runs. Pollers and cleanups are counted apart from them."""
    proper = [(run, events) for run, events in journals if run.kind == "run"]
    own = Counter(event.type for _, events in proper for event in events)
    everything = [event for _, events in journals for event in events]
    counts = Counter(event.type for event in everything)
    stays = [stay for run, events in proper for stay in _stays(run, events, now)]
    queued = [stay for stay in stays if stay.status == "queued"]
    running = [stay for stay in stays if stay.status == "running"]
    by_cost_class: Counter[str] = Counter()
    for stay in running:
        by_cost_class[policies.queue(stay.queue).cost_class] += stay.ms
    attempts = [event.data for event in everything if event.type in _STEP_ENDS]
    verdicts = [event.data for event in everything if event.type == "verification.completed"]
    passed = sum(_passed(verdict) for verdict in verdicts)
    return {
        "waiting": {
            "modelActiveMs": sum(a["durationMs"] for a in attempts if _used(a, "modelCalls")),
            "suspendedMs": sum(stay.ms for stay in stays if stay.status in WAITING),
            "wakeups": own["run.woken"],
            "pollerJobs": counts["poll.started"],
            "pollerChecks": counts["poll.checked"],
        },
        "queue": {
            "waitMs": sum(stay.ms for stay in queued),
            "processingMs": sum(stay.ms for stay in running),
            "processingMsByCostClass": dict(by_cost_class),
            "attempts": own["run.started"],
            "delayedRetries": counts["step.retry_scheduled"],
            "deadLetters": counts["run.dead_lettered"],
            "peakConcurrency": _peak(running),
            "peakBacklog": _peak(queued),
        },
        "effectiveness": {
            "childRuns": sum(run.kind == "run" for run, _ in journals[1:]),
            "stepsCompleted": own["step.completed"],
            "stepsFailed": own["step.failed"],
            "toolReceipts": sum(_used(attempt, "toolCalls") for attempt in attempts),
            "artifacts": counts["artifact.created"],
            "verifications": {"passed": passed, "failed": len(verdicts) - passed},
            "recoveries": counts["timeout.lease_timeout"] + counts["run.retried"],
            "replans": counts["plan.revised"],
        },
    }


def _used(attempt: dict[str, Any], counter: str) -> int:
    return attempt["usage"].get(counter, 0) if attempt.keys() >= {"usage", "durationMs"} else 0


def _passed(verdict: dict[str, Any]) -> bool:
    return verdict.get("passed") is True or verdict.get("status") in ("pass", "passed")


def _stays(run: RunInfo, events: list[Event], now: int) -> Iterator[_Stay]:
    moves = [(event.status, event.created_at) for event in events if event.status]
    for (status, start), (_, end) in pairwise([*moves, ("", now)]):
        if status not in TERMINAL:
            yield _Stay(status, start, max(start, end), run.queue)


def _peak(stays: list[_Stay]) -> int:
    """The most at one time. Stays that touch do not overlap."""
    edges = sorted(edge for stay in stays for edge in ((stay.start, 1), (stay.end, -1)))
    return max([min(1, len(stays)), *accumulate(change for _, change in edges)])


def timeouts(journals: Journals) -> list[dict[str, Any]]:
    return [
        {
            "type": event.type.removeprefix("timeout."),
            "runId": event.run_id,
            "step": event.step,
            "message": event.label,
            "at": event.created_at,
        }
        for _, events in journals
        for event in events
        if event.type.startswith("timeout.")
    ]


def progress(events: list[Event]) -> dict[str, Any]:
    """The latest points of the broadest basis reported. With none, the total is unknown."""
    reported = [event.data.get("progress") for event in events]
    for basis in _BASES:
        for points in reversed(reported):
            if isinstance(points, dict) and points.get("basis") == basis:
                return points
    done = sum(event.type == "step.completed" for event in events)
    return {"current": done, "total": None, "basis": "unknown"}
