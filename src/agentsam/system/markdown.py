"""Text from users and agents, for a forge's page."""

import re
from html import escape

_SPECIAL = re.compile(r"[\\`*_\[\]#|~$]")
_LINKING = re.compile(r"(?i)[#@]|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)")


def plain(text: str) -> str:
    """It shows as it is, notifies nobody, and closes no issue."""
    escaped = escape(_SPECIAL.sub(r"\\\g<0>", text), quote=False)
    return _LINKING.sub(r"\g<0>&#8203;", escaped)


def quoted(text: str) -> str:
    return "\n".join(f"> {plain(line)}".rstrip() for line in text.strip().splitlines())
