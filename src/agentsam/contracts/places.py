"""Folders, patterns of files and commands, as a person gives them."""

import re
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator

MAX_ARGUMENT_BYTES = 100_000  # Linux takes 128 KiB in one argument


def _folder(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not text.isprintable():
        raise ValueError(f"{text!r} is not a folder inside the repository, such as 'api'")
    return "/".join(path.parts)


def argument_problem(text: str) -> str | None:
    """Why a command or a path could not be handed to the operating system."""
    if "\0" in text:
        return "it holds a NUL character"
    if len(text.encode(errors="replace")) > MAX_ARGUMENT_BYTES:
        return f"it is over the limit of {MAX_ARGUMENT_BYTES:,} bytes; put it in a script"
    return None


def pattern_problem(pattern: str) -> str | None:
    """Why a gitignore pattern cannot be read, or could never match."""
    from pathspec import GitIgnoreSpec

    try:
        parsed = GitIgnoreSpec.from_lines([pattern]).patterns
        is_pattern = any(each.include is not None for each in parsed)
    except (ValueError, re.error):
        is_pattern = False
    if not is_pattern or not pattern.isprintable():
        return f"{pattern!r} is not a gitignore pattern, such as 'docs/**'"
    if {".", ".."} & set(pattern.removeprefix("!").split("/")):
        return f"{pattern!r} matches nothing; write it from the top, with no '.' or '..' in it"
    return None


def _pattern(text: str) -> str:
    if problem := pattern_problem(text):
        raise ValueError(problem)
    return text


Folder = Annotated[str, AfterValidator(_folder)]
"""The empty text is the top."""
Pattern = Annotated[str, AfterValidator(_pattern)]
"""Only for what is never stored: a stored run has to open whatever patterns it holds."""
