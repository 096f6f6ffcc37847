"""The secrets inside the files that `expose` gives to commands."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentsam.system.redaction import is_secret_file
from agentsam.system.secret_variables import SECRET_SHAPE, is_ordinary, secrets_in

_MOST_READ_BYTES = 1024 * 1024
_SHORTEST_SECRET = 8
# As dotenv, JSON, YAML, TOML and INI files write one.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*[=:][ \t]*"""
    r"""(?:"([^"\r\n]*)"|'([^'\r\n]*)'|([^\s{\[]\S*))"""
)


def exposed_secrets(root: Path, provided: Iterable[str]) -> dict[str, str]:
    """Each value, under words that say where it is from."""
    found: dict[str, str] = {}
    for file in _files(root, provided):
        text = os.fsdecode(file.read_bytes())
        secrets = [("key", key) for key in SECRET_SHAPE.findall(text)]
        for name, *values in _SETTING.findall(text):
            variable = re.sub(r"[.-]", "_", name)
            secrets += [(name, secret) for secret in secrets_in(variable, "".join(values))]
        place = re.sub(r"[^\w.-]", "_", file.name)[:60]
        for name, secret in secrets:
            is_secret = len(secret) >= _SHORTEST_SECRET and not is_ordinary(secret)
            if is_secret and not secret.startswith("${") and secret not in found.values():
                label = f"{name} of {place}"
                found[f"{label} ({len(found)})" if label in found else label] = secret
    return found


def _files(root: Path, provided: Iterable[str]) -> Iterator[Path]:
    """A file that is named like a secret is provided only where it was exposed."""
    for place in (root / path for path in provided if is_secret_file(path)):
        # Not deeper: `.env` may be a virtual environment.
        for file in place.glob("*") if place.is_dir() else [place]:
            is_readable = file.is_file() and os.access(file, os.R_OK)
            if is_readable and file.stat().st_size <= _MOST_READ_BYTES:
                yield file
