"""Reading manifests. One that does not parse is empty, so breaking it counts as emptying it."""

import configparser
import json
import tomllib
from collections.abc import Iterator
from typing import Any


def keys_of(name: str, text: str) -> dict[str, Any]:
    """Every value of a TOML, JSON or INI file, under its dotted key."""
    data: Any
    try:
        if name.endswith(".toml"):
            data = tomllib.loads(text)
        elif name.endswith(".json"):
            data = json.loads(text)
        else:
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(text)
            data = {section: dict(parser[section]) for section in parser.sections()}
    except (ValueError, RecursionError, configparser.Error):
        return {}
    return dict(_flattened(data)) if isinstance(data, dict) else {}


def _flattened(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def as_one_setting(lines: list[str], what: str) -> dict[str, Any]:
    """For a manifest that is a program: what is left of it, whatever its spacing."""
    words = " ".join(lines).split()
    return {what: words} if words else {}
