"""Keys stay out of what commands inherit, and out of what they print."""

import os
import re
from collections.abc import Iterable, Sequence

from agentsam.system.git import REPOSITORY_VARIABLES
from agentsam.system.redaction import REDACTED, secret_values, secret_words
from agentsam.system.secret_variables import secrets_in

_WITHHELD = re.compile(
    r"AGENTSAM_CONTROL_PLANE_.*|GIT_CONFIG_(COUNT|VALUE_\d+)|SSH_AUTH_SOCK|(OLD)?PWD"
)


def inheritable() -> dict[str, str]:
    """This process's variables, less its keys."""
    return {
        name: value
        for name, value in os.environ.items()
        if name not in (*REPOSITORY_VARIABLES, "VIRTUAL_ENV")
        and not (_WITHHELD.fullmatch(name) or secrets_in(name, value))
    }


class Redactor:
    """Removes the values of secrets from a stream, wherever its chunks happen to end."""

    def __init__(self, names: Sequence[str], also: Iterable[str] = ()) -> None:
        values = sorted([*secret_values(names), *also], key=len, reverse=True)
        self._values = [os.fsencode(value) for value in values]
        self._words = [re.escape(os.fsencode(word)) for word in secret_words(names)]
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """What is safe to pass on now. The possible start of a secret is held back."""
        data = self._without_values(self._held + chunk)
        cut = min((_start_of_unfinished(data, value) for value in self._values), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        return self._held

    def whole(self, data: bytes) -> bytes:
        """For a file, such as a report. A word stays where it is part of a path or a test's id."""
        for word in self._words:
            data = re.sub(rb"(?<![\w./\[-])%b(?![\w/\]-]|\.\w)" % word, REDACTED.encode(), data)
        return self._without_values(data)

    def _without_values(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value, REDACTED.encode())
        return data


def _start_of_unfinished(data: bytes, value: bytes) -> int:
    at = max(0, len(data) - len(value))
    while (at := data.find(value[:1], at)) >= 0:
        if value.startswith(data[at:]):
            return at
        at += 1
    return len(data)
