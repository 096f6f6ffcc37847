"""A clock that moves only when it is told to."""

from agentsam.contracts.values import Duration, milliseconds


class FakeClock:
    """Pass it as `App(clock=...)`, then alternate `advance` with `app.work(until_idle=True)`."""

    def __init__(self, now_ms: int = 1_800_000_000_000) -> None:
        self._now_ms = now_ms

    def now_ms(self) -> int:
        return self._now_ms

    def advance(self, duration: Duration) -> None:
        self._now_ms += milliseconds(duration)
