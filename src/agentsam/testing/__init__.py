"""Stand-ins for the two things that tests cannot use for real: the model and the clock."""

from agentsam.testing.clock import FakeClock

__all__ = ["FakeClock"]
