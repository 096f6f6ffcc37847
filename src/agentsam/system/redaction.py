"""Keeps secrets out of whatever is recorded.

A secret that is an ordinary word, such as `postgres`, is also in code, where hiding it would
corrupt what an agent reads. So it is hidden only where it is plainly the secret: after its
variable's name, as a URL's password, or in what comes from a program that was given it.
"""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from agentsam.system.secret_variables import SECRET_SHAPE, is_ordinary, secrets_in
from agentsam.system.secret_variables import is_secret_name as is_secret_name

REDACTED = "[redacted]"
_SHORTEST_SECRET = 8  # shorter values, such as "true", would blank out ordinary text
_SECRET_FILE = re.compile(
    r"\.env(\..+)?|.+\.(env|pem|key|p12|pfx|jks|keystore|tfstate)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials|dev\.vars)"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?",
    re.IGNORECASE,
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def is_secret_file(path: str) -> bool:
    name = path.rstrip("/").rpartition("/")[2]
    return bool(_SECRET_FILE.fullmatch(name)) and not name.lower().endswith(_TEMPLATES)


def has_secret_shape(text: str) -> bool:
    return bool(SECRET_SHAPE.search(text))


def secret_values(names: Iterable[str] = ()) -> list[str]:
    """Those that are hidden wherever they stand, even inside a word. The longest is first."""
    values = {value for _, value in _secrets(names) if not is_ordinary(value)}
    return sorted(values, key=len, reverse=True)


def secret_words(names: Iterable[str]) -> list[str]:
    """The ordinary words that the named variables hold."""
    named = set(names)
    return [value for name, value in _secrets(named) if name in named and is_ordinary(value)]


def redact(text: str, names: Iterable[str] = ()) -> str:
    """Remove well-known key shapes, and the values of secret or named variables."""
    named = frozenset(names)
    return _pattern(_secrets(named), named).sub(REDACTED, text)


def redact_error(text: str) -> str:
    """For what this process says, which may have been given any secret."""
    return redact(text, [name for name, _ in _secrets(())])


def redact_code(text: str, names: Iterable[str] = ()) -> str:
    """As `redact`, but a word in code is only a word."""
    return _pattern(_secrets(names), frozenset()).sub(REDACTED, text)


def hidden_in_code(text: str, names: Iterable[str] = ()) -> list[str]:
    """What each mark in `redact_code(text)` stands for, in order."""
    return [match[0] for match in _pattern(_secrets(names), frozenset()).finditer(text)]


def redact_values(text: str, names: Iterable[str] = ()) -> str:
    """For code that a model wrote. It has seen no real key, so one of a key's shape is a sample."""
    for value in secret_values(names):
        text = text.replace(value, REDACTED)
    return text


def _secrets(names: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """Each secret, after the name of the variable that holds it."""
    named = set(names)
    found = [(name, os.environ[name]) for name in sorted(named) if name in os.environ]
    for name, value in os.environ.items():
        found += [(name, secret) for secret in secrets_in(name, value)]
    return tuple((name, secret) for name, secret in found if len(secret) >= _SHORTEST_SECRET)


@lru_cache(maxsize=32)
def _pattern(secrets: tuple[tuple[str, str], ...], given: frozenset[str]) -> re.Pattern[str]:
    choices = []
    for name, secret in sorted(secrets, key=lambda pair: -len(pair[1])):
        value = re.escape(secret)
        if not is_ordinary(secret):
            choices.append(value)
        elif name in given:
            choices.append(rf"{value}(?<!\w{value})(?!\w)")
        else:
            labels = [re.escape(name + sign) for sign in ("=", '="', "='", ": ", '": "', "': '")]
            after_label = "|".join(f"(?<={label}{value})" for label in labels)
            choices.append(rf"{value}(?:(?:{after_label})(?!\w)|(?<=:{value})(?=@))")
    return re.compile("|".join([*choices, SECRET_SHAPE.pattern, re.escape(REDACTED)]))
