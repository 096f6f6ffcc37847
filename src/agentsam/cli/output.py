"""Printing, and what every command shares. Text from anyone else stays text."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any

import typer

from agentsam.contracts.codes import BAD_INPUT as BAD_INPUT
from agentsam.contracts.codes import FAILED as FAILED
from agentsam.contracts.codes import OK as OK
from agentsam.contracts.codes import WAITING as WAITING

URL_VARIABLE = "AGENTSAM_CONTROL_PLANE_URL"
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

# Control characters other than tab and newline, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def commands(help: str | None = None) -> typer.Typer:
    """With one function it is a command, and with several a group."""
    return typer.Typer(help=help, add_completion=False, no_args_is_help=True, rich_markup_mode=None)


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def printable(text: str) -> str:
    """Escape sequences are shown, not obeyed."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def say_that_it_is_local(command: str) -> None:
    if os.environ.get(URL_VARIABLE):
        warn(f"agentsam: {command} uses the store here, and not {URL_VARIABLE}.")


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [header, *([printable(one_line(str(cell))) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(map(str.ljust, line, widths)).rstrip())


def local_time(epoch_ms: int) -> str:
    return datetime.fromtimestamp(epoch_ms / 1000).strftime("%Y-%m-%d %H:%M:%S")


def span(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s"
