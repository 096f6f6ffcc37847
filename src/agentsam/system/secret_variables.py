"""Which variables hold secrets, judged by their names and by their values."""

import os
import re
from functools import lru_cache
from itertools import pairwise

_SECRET_NAME = re.compile(
    r"(^|_)((API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)($|_)"
    r"|(PASSWORD|TOKEN|SECRET|_PWD|_PASS|_PAT)$",
    re.IGNORECASE,
)
_ALSO_SECRET = re.compile(r"AGENTSAM_DATABASE_URL|OTEL_EXPORTER_OTLP_\w*HEADERS|\w+_CUSTOM_HEADERS")
# Each looks behind only after its first letters: a leading \b would stop `re` from skipping ahead.
SECRET_SHAPE = re.compile(
    r"sk-(?<!\w...)[A-Za-z0-9_-]{20,}|gh(?<!\w..)[pousr]_[A-Za-z0-9]{30,}"
    r"|git(?<!\w...)hub_pat_\w{30,}|AKIA(?<!\w....)[0-9A-Z]{16}\b"
    r"|xox(?<!\w...)[abprs]-[A-Za-z0-9-]{20,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_CREDENTIAL = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@"  # a URL's password
    r"|://(\w{16,})@"  # a key in place of the user, as in Sentry's DSN
    r"|^\w+:([^/\s@]+)@(?:tcp|unix)\("  # Go's DSN for MySQL
    r"|(?:^|[;&?\s\"{,.]|-D)[\w-]{0,30}(?:password|pwd|secret|token|signature|(?:api|access|account)[_-]?key)"
    r"(?:=\"?|\": ?\")(?!\$)([^;&\s\"]{4,})"  # a connection string, a query or JSON
    r"|[?&](?:key|sig|code)=([^&\s]{8,})"
    r"|\b(?:Bearer|Basic) (?=\S*[\d=])([\w.+/=-]{12,})",
    re.IGNORECASE,
)
_HOOK = re.compile(r"https?://(?:hooks\.[^/\s]+|[^/\s]+(?=\S*/webhook))\S*/([\w-]{12,})")
_URL = re.compile(r"https?://[^/\s]+(\S*)")
_TOKEN = re.compile(r"[\w+/=.:-]+")
_HEX = re.compile(r"[0-9a-f]{32,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(
    r"SHA|COMMIT|HASH|DIGEST|CHECKSUM|FINGERPRINT|VERSION|BRANCH|SEED|TRACE"
    r"|(^|_)(REV(ISION)?|REF|HEAD|BASE|TAG|U?U?ID|NAME|HOSTNAME)($|_)",
    re.IGNORECASE,
)
_WORDS = re.compile(
    r"([A-Z]?[a-z]{1,12}|[A-Z]{1,12})([-_. ]([A-Z]?[a-z]{1,12}|[A-Z]{1,12}))?\d{0,3}"
)


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable) or _ALSO_SECRET.fullmatch(variable))


@lru_cache(maxsize=4096)
def secrets_in(name: str, value: str) -> tuple[str, ...]:
    """What of a variable is secret: its whole value, the credentials inside it, or nothing."""
    inside = [match[match.lastindex or 0] for match in _CREDENTIAL.finditer(value)]
    inside += _HOOK.findall(value) + SECRET_SHAPE.findall(value)
    if not _IDENTIFIER_NAME.search(name):
        if url := _URL.fullmatch(value):
            pieces = re.split(r"[/?&=:]", url[1])
            is_hook = re.search("HOOK|DSN|PING", name, re.IGNORECASE)
            inside += [p for p in pieces if _is_random(p) or (is_hook and _HEX.fullmatch(p))]
        elif _HEX.fullmatch(value) or (_is_random(value) and not _is_path(value)):
            return (value,)
    if is_secret_name(name):
        return (value, *inside)
    return tuple(inside)


def is_ordinary(value: str) -> bool:
    """Whether text could well hold it by chance: a word or two, a number, or a file's path."""
    is_number = value.isdigit() and len(value) < 12
    return bool(_WORDS.fullmatch(value)) or is_number or _is_path(value)


def _is_path(value: str) -> bool:
    return value.startswith("/") and os.path.exists(f"/{value.split('/')[1]}") and "//" not in value


def _is_random(text: str) -> bool:
    """Names and words keep to one kind of character for a while. Keys do not."""
    if len(text) < 20 or not _TOKEN.fullmatch(text):
        return False
    longest = max(re.split(r"[-_./:]", text), key=len)
    kinds = [(c.isdigit(), c.isupper()) for c in longest]
    changes = sum(a != b for a, b in pairwise(kinds))
    return len(longest) >= 16 and len(set(kinds)) == 3 and changes >= 0.4 * len(longest)
