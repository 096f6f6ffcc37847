"""JSON values, names and durations, checked in one place before anything is stored."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.limits import MAX_DURATION_SECONDS, MAX_NAME_CHARACTERS, MAX_VALUE_BYTES

Duration = float | timedelta | str
"""Seconds, a timedelta, or text such as "90s", "15m", "6h" or "30d"."""

_UNIT_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw]?)\s*", re.IGNORECASE)
_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:@+-]{0,199}")


@lru_cache(maxsize=8)
def _encoder(default: Callable[[Any], Any] | None) -> json.JSONEncoder:
    return json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=default)


def to_json(
    value: Any, what: str = "The value", default: Callable[[Any], Any] | None = None
) -> str:
    """Encode as ASCII JSON, or refuse by name."""
    try:
        text = _encoder(default).encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise AgentsamError("value_not_json", f"{what} cannot be stored: {error}.") from None
    if len(text) > MAX_VALUE_BYTES:
        raise AgentsamError(
            "payload_too_large",
            f"{what} is {len(text):,} bytes as JSON, and the limit is {MAX_VALUE_BYTES:,}.",
        )
    return text


def milliseconds(duration: Duration) -> int:
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, int | float):
        seconds = duration
    elif isinstance(duration, str) and (match := _DURATION.fullmatch(duration)):
        seconds = float(match[1]) * _UNIT_SECONDS[match[2].lower()]
    else:
        raise invalid(f"{duration!r} is not a duration; give seconds, or text such as '15m'.")
    if not 0 <= seconds <= MAX_DURATION_SECONDS:
        raise invalid(f"A duration must be between zero and 100 years, not {duration!r}.")
    return round(seconds * 1000)


def optional_milliseconds(duration: Duration | None) -> int | None:
    return None if duration is None else milliseconds(duration)


def iso_time(epoch_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=epoch_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def check_name(name: str, what: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise invalid(
            f"{what} must be 1 to {MAX_NAME_CHARACTERS} printable characters, not {name!r:.80}."
        )
    return name


def check_run_id(run_id: str) -> str:
    """Ids become folder names and URL segments, so they are plainer than other names."""
    if not (isinstance(run_id, str) and _RUN_ID.fullmatch(run_id)):
        raise invalid(
            f"A run id is up to 200 letters, digits and _.:@+- and starts with a letter or digit;"
            f" {run_id!r:.80} is not."
        )
    return run_id
