"""The rules that users set: retries, budgets, queues, breakers and timeouts."""

import random
from dataclasses import dataclass, field
from typing import Literal

from agentsam.contracts.errors import RetryClass, invalid, suggestion
from agentsam.contracts.values import Duration, milliseconds, optional_milliseconds


def _at_least(minimum: int, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number >= minimum:
            raise invalid(f"{name} must be at least {minimum}, not {number}.")


def _durations(*durations: Duration | None) -> None:
    for duration in durations:
        optional_milliseconds(duration)


@dataclass(frozen=True)
class Retry:
    """How often, and how far apart, a step that failed transiently is tried."""

    max_attempts: int = 3
    initial_delay: Duration = 1
    max_delay: Duration = 60
    backoff: Literal["exponential", "fixed"] = "exponential"
    jitter: bool = True

    def __post_init__(self) -> None:
        _at_least(1, max_attempts=self.max_attempts)
        _durations(self.initial_delay, self.max_delay)

    def delay_ms(self, failures: int) -> int:
        delay = milliseconds(self.initial_delay)
        if self.backoff == "exponential":
            delay = min(milliseconds(self.max_delay), delay << min(failures - 1, 40))
        return random.randint(delay // 2, delay) if self.jitter else delay


@dataclass(frozen=True)
class Budget:
    """Limits on a run together with all its descendants. None is no limit."""

    max_model_calls: int | None = None
    max_tool_calls: int | None = None
    max_embedding_calls: int | None = None
    max_cost: float | None = None
    max_child_runs: int | None = None
    max_parallel_children: int | None = None
    deadline: Duration | None = None

    def __post_init__(self) -> None:
        _at_least(0, **{name: limit for name, limit in vars(self).items() if name != "deadline"})
        _at_least(1, max_parallel_children=self.max_parallel_children)
        _durations(self.deadline)


@dataclass(frozen=True)
class QueuePolicy:
    priority: int = 0
    """Higher is claimed first."""
    concurrency: int | None = None
    """Runs of this queue that may be running at once, across all workers."""
    batch_size: int | None = None
    """Runs are handed out this many at a time, once that many are due or `batch_wait` is over."""
    batch_wait: Duration = 0
    retry: Retry = Retry()
    retry_class: RetryClass = RetryClass.TERMINAL
    """The class of an exception that does not classify itself."""
    rate_limit: int | None = None
    """Claims allowed in any `rate_period`, across all workers."""
    rate_period: Duration = 1
    dead_letter: str = "dlq"
    dedupe: Literal["key", "input"] = "key"
    """With "input", a start that equals an unfinished run's workflow and arguments joins it."""
    cost_class: str = "standard"

    def __post_init__(self) -> None:
        _at_least(
            1, concurrency=self.concurrency, batch_size=self.batch_size, rate_limit=self.rate_limit
        )
        _durations(self.batch_wait, self.rate_period)


DEFAULT_QUEUE = "agent_runs"
BUILT_IN_QUEUES = {
    "interactive": QueuePolicy(priority=100),
    "webhooks": QueuePolicy(priority=80, cost_class="free"),
    "deployments": QueuePolicy(priority=60),
    "agent_runs": QueuePolicy(priority=50),
    "indexing": QueuePolicy(priority=40, cost_class="free"),
    "knowledge": QueuePolicy(priority=40, cost_class="free"),
    "cad": QueuePolicy(priority=30),
    "cms": QueuePolicy(priority=30),
    "embeddings": QueuePolicy(priority=20, cost_class="paid", retry=Retry(max_attempts=8)),
    "batch_ai": QueuePolicy(priority=10, cost_class="paid"),
    "maintenance": QueuePolicy(priority=0, cost_class="free"),
    "dlq": QueuePolicy(priority=0, cost_class="free"),
}


@dataclass(frozen=True)
class BreakerPolicy:
    failures: int = 5
    """Transient failures in a row that open a breaker."""
    cooldown: Duration = 30

    def __post_init__(self) -> None:
        _at_least(1, failures=self.failures)
        _durations(self.cooldown)


@dataclass(frozen=True)
class Timeouts:
    """Defaults for the seven timeouts. None is no limit."""

    model_call_timeout: Duration = "10m"
    tool_call_timeout: Duration = "10m"
    step_timeout: Duration | None = None
    lease_timeout: Duration = 15
    external_wait_timeout: Duration | None = None
    run_deadline: Duration | None = None
    idle_retention_ttl: Duration | None = None

    def __post_init__(self) -> None:
        _durations(*vars(self).values())


@dataclass(frozen=True)
class Policies:
    queues: dict[str, QueuePolicy] = field(default_factory=lambda: dict(BUILT_IN_QUEUES))
    breakers: BreakerPolicy = BreakerPolicy()
    timeouts: Timeouts = Timeouts()
    outbox: bool = False
    """Whether a broker is told of each run that becomes due."""

    def __post_init__(self) -> None:
        for policy in self.queues.values():
            self.check_queue(policy.dead_letter)

    def queue(self, name: str) -> QueuePolicy:
        """Tolerant, because a stored run outlives the removal of its queue from the settings."""
        return self.queues.get(name) or QueuePolicy()

    def check_queue(self, name: str) -> str:
        if name not in self.queues:
            hint = suggestion(name, self.queues) or f" Add [queues.{name}] to agentsam.toml."
            raise invalid(f"There is no queue named {name!r}.{hint}")
        return name
