"""Finding the text that an edit means, and noticing what the edit broke."""

import ast
import difflib
import json
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path

_PARSERS: dict[str, Callable[[str], object]] = {
    ".py": ast.parse,
    ".json": json.loads,
    ".toml": tomllib.loads,
}
_MAX_PARSED_CHARACTERS = 1 << 20


def realigned(old: str, new: str, text: str) -> tuple[str, str]:
    """The edit as it must be, if `old` fits one place but for its margin and trailing spaces."""
    wanted, lines = old.strip("\n").split("\n"), text.split("\n")
    first, shape = wanted[0].strip(), _without_margin(wanted)
    starts = (at for at, line in enumerate(lines) if first and line.strip() == first)
    windows = (lines[at : at + len(wanted)] for at in starts)
    places = [window for window in windows if _without_margin(window) == shape]
    if len(places) != 1:
        return old, new
    theirs, ours = _margin(wanted), _margin(places[0])
    written = new.strip("\n").split("\n")
    if not all(line.startswith(theirs) for line in written if line.strip()):
        return old, new
    moved = [line.strip() and ours + line.removeprefix(theirs) for line in written]
    return "\n".join(places[0]), "\n".join(moved)


def nearest(old: str, text: str) -> str:
    """A hint for an edit that fits nowhere."""
    lines, wanted = text.split("\n"), old.strip().split("\n")
    bare = [line.strip() for line in lines[:20_000]]
    close = difflib.get_close_matches(wanted[0].strip()[:200], bare, n=1)
    if not close:
        return " Read the file again."
    start = bare.index(close[0])
    return " The closest text is:\n" + "\n".join(lines[start : start + len(wanted)])


def breakage(file: Path, after: str, at_start: Callable[[], str]) -> str:
    """A warning and no refusal: the next edit may mend it, or its Python be newer than ours."""
    problem = _problem(file, after)
    is_new = problem and not ((first := at_start()) and _problem(file, first))
    return f" It does not parse now: {problem}" if is_new else ""


def _problem(file: Path, text: str) -> str | None:
    if file.suffix not in _PARSERS or len(text) > _MAX_PARSED_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            _PARSERS[file.suffix](text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error).replace("<unknown>, ", "")
    return None


def _margin(lines: list[str]) -> str:
    margins = [line.removesuffix(line.lstrip()) for line in lines if line.strip()]
    return min(margins, key=len, default="")


def _without_margin(lines: list[str]) -> list[str]:
    margin = _margin(lines)
    return [line.removeprefix(margin).rstrip() for line in lines]
