"""Keeps secrets out of whatever is recorded."""

import os
import re
from collections.abc import Iterable

REDACTED = "[redacted]"
_SHORTEST_SECRET = 8  # shorter values, such as "true", would blank out ordinary text
_SECRET_NAME = re.compile(r"(^|_)((API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)($|_)", re.I)
_OUR_SECRETS = re.compile(r"AGENTSAM_DATABASE_URL|OTEL_EXPORTER_OTLP_\w*HEADERS")
# Each looks behind only after its first letters: a leading \b would stop `re` from skipping ahead.
_SECRET_SHAPE = re.compile(
    r"sk-(?<!\w...)[A-Za-z0-9_-]{20,}|gh(?<!\w..)[pousr]_[A-Za-z0-9]{30,}"
    r"|git(?<!\w...)hub_pat_\w{30,}|AKIA(?<!\w....)[0-9A-Z]{16}\b"
    r"|xox(?<!\w...)[abprs]-[A-Za-z0-9-]{20,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_SECRET_FILE = re.compile(
    r"\.env(\..+)?|.+\.(env|pem|key|p12|pfx|jks|keystore|tfstate)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.(envrc|netrc|npmrc|pypirc|pgpass|git-credentials|dev\.vars)"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?",
    re.IGNORECASE,
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable) or _OUR_SECRETS.fullmatch(variable))


def is_secret_file(path: str) -> bool:
    name = path.rstrip("/").rpartition("/")[2]
    return bool(_SECRET_FILE.fullmatch(name)) and not name.lower().endswith(_TEMPLATES)


def has_secret_shape(text: str) -> bool:
    return bool(_SECRET_SHAPE.search(text))


def secret_values(names: Iterable[str] = ()) -> list[str]:
    """The values of secret-looking or named variables, longest first."""
    named = set(names)
    values = [value for name, value in os.environ.items() if name in named or is_secret_name(name)]
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(text: str, names: Iterable[str] = ()) -> str:
    """Remove well-known key shapes, and the values of secret-looking or named variables."""
    for value in secret_values(names):
        text = text.replace(value, REDACTED)
    return _SECRET_SHAPE.sub(REDACTED, text)
