"""The run state machine: twelve states, and every move between them."""

from collections.abc import Iterable
from enum import StrEnum

from agentsam.contracts.errors import AgentsamError


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING_EXTERNAL = "waiting_external"
    WAITING_CHILD = "waiting_child"
    AWAITING_INPUT = "awaiting_input"
    AWAITING_APPROVAL = "awaiting_approval"
    SLEEPING = "sleeping"
    RETRY_SCHEDULED = "retry_scheduled"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"


class Reason(StrEnum):
    """Why a run is suspended. With several waits open, the first listed here is shown."""

    APPROVAL = "approval"
    INPUT = "input"
    CHILD_RUN = "child_run"
    EXTERNAL = "external"
    RATE_LIMIT = "rate_limit"
    RETRY = "retry"
    SCHEDULED = "scheduled"


STATUS_OF_REASON = {
    Reason.APPROVAL: Status.AWAITING_APPROVAL,
    Reason.INPUT: Status.AWAITING_INPUT,
    Reason.CHILD_RUN: Status.WAITING_CHILD,
    Reason.EXTERNAL: Status.WAITING_EXTERNAL,
    Reason.RATE_LIMIT: Status.SLEEPING,
    Reason.RETRY: Status.RETRY_SCHEDULED,
    Reason.SCHEDULED: Status.SLEEPING,
}
WAITING = frozenset(STATUS_OF_REASON.values())
TERMINAL = frozenset({Status.COMPLETED, Status.FAILED, Status.CANCELLED, Status.TIMED_OUT})

_STOPPED_FROM_OUTSIDE = {Status.CANCELLED, Status.TIMED_OUT}
MOVES: dict[str, frozenset[Status]] = {
    # A delayed start sleeps before it has ever run.
    Status.QUEUED: frozenset({Status.RUNNING, Status.SLEEPING, *_STOPPED_FROM_OUTSIDE}),
    Status.RUNNING: frozenset({Status.QUEUED, *WAITING, *TERMINAL}),
    **dict.fromkeys(WAITING, frozenset({Status.QUEUED, *_STOPPED_FROM_OUTSIDE})),
    **dict.fromkeys(TERMINAL, frozenset()),
}


def check_move(run_id: str, old: str, new: Status) -> None:
    if new not in MOVES[old]:
        raise AgentsamError("conflict", f"Run {run_id} is {old} and cannot become {new}.")


def leading_reason(reasons: Iterable[str]) -> Reason:
    present = set(reasons)
    return next(reason for reason in Reason if reason in present)
