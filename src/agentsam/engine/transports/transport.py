"""What a broker must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

BATCH = 100


class Message(NamedTuple):
    body: str
    delay_ms: int = 0


class Delivery(NamedTuple):
    body: str
    attempts: int
    """This one included."""
    receipt: Any


class Transport(ABC):
    """For one thread. It connects when it is used; after any exception it is closed."""

    @abstractmethod
    def publish(self, messages: Sequence[Message]) -> None:
        """At most `BATCH`. A delay may be cut short to the broker's longest."""

    @abstractmethod
    def pull(self) -> list[Delivery]:
        """At most `BATCH`, within about a second. Those that are not settled come again."""

    @abstractmethod
    def settle(self, done: Sequence[Delivery], again: Sequence[tuple[Delivery, int]]) -> None:
        """Each of `again` comes back after its number of seconds."""

    def take_dead_letters(self) -> list[str]:
        """Remove messages that the broker gave up on, and return their bodies."""
        return []

    @abstractmethod
    def close(self) -> None:
        """It can be used again afterwards."""
