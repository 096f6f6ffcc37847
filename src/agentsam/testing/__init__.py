"""Stand-ins for the two things that tests cannot use for real: the model and the clock."""

from typing import TYPE_CHECKING, Any

from agentsam.testing.clock import FakeClock

if TYPE_CHECKING:
    from agentsam.testing.scripted import ScriptedModel

__all__ = ["FakeClock", "ScriptedModel"]


def __getattr__(name: str) -> Any:
    if name != "ScriptedModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from agentsam.testing.scripted import ScriptedModel

    return ScriptedModel
