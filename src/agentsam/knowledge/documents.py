"""One file's content as the index keeps it. It depends on the bytes and the language alone."""

import codecs
import json
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from agentsam.knowledge.languages import GRAMMARS, Definition
from agentsam.knowledge.terms import stream, symbol_key, terms

PROFILE = "4"
"""Raise it when the same files would give other documents, or another layout."""
MAX_FILE_BYTES = 1024 * 1024
DEFINED, SYMBOL, IMPORTED = "d:", "s:", "i:"
"""Prefixes of the terms for words of defined names, whole names, and words of imports."""
Batch = list[tuple[str, bytes, str]]
"""Each file's key, content and language."""

_WINDOW_LINES = 40
_WINDOW_BYTES = 2000
_MINIFIED_LINE_BYTES = 2000
_MAX_COUNT = 400
# A count is part of its token, so one row of the vocabulary gives a term's frequency in a document.
_COUNTS = [f".{n if n < 16 else n & ~3 if n < 64 else n & ~15}" for n in range(_MAX_COUNT + 1)]
_LEAD_IN = (b"#", b"//", b"/*", b"*", b"@", b"template")
_HEADING = re.compile(rb"#{1,6} \S")
_UNDERLINE = re.compile(rb"([-=~^])\1{2,}\s*$")
_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")


class IndexedDocument(NamedTuple):
    skipped: str | None
    length: int = 0
    text: bytes = b""
    streams: str = ""
    """One line of terms for each chunk."""
    outline: str = ""
    """The fields of a `generation.Outline`, as JSON."""
    tokens: str = ""


def analyse(content: bytes, language: str) -> IndexedDocument:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", errors="replace").encode()
    if b"\0" in content:
        return IndexedDocument("binary")
    if _PRIVATE_KEY.match(content):
        return IndexedDocument("likely a secret")
    text = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = text.splitlines(keepends=True)
    if language != "prose" and len(text) > _MINIFIED_LINE_BYTES * (len(lines) + 1):
        return IndexedDocument("minified")

    cuts: dict[int, str] = {0: ""}
    symbols, imports = outline_of(text, language)
    for name, kind, start, end in symbols:
        if kind != "variable" or end - start > 5:
            cuts.setdefault(end, "")
            cuts[_with_lead_in(lines, start)] = name
    if language == "prose":
        cuts |= dict.fromkeys(_headings(lines), "")

    chunks: list[tuple[int, int, str]] = []
    streams, offset = [], 0
    for start, end, name in _windows(lines, cuts):
        piece = b"".join(lines[start:end])
        if chunks and piece.isspace():
            offset += len(piece)
            continue
        chunks.append((start, offset, name))
        streams.append(stream(piece))
        offset += len(piece)
    joined = "\n".join(streams)
    counts = Counter(joined.split())
    length = counts.total()
    named = " ".join(name for name, kind, *_ in symbols if kind != "variable" or name[0].isupper())
    counts.update(DEFINED + term for term in terms(named))
    counts.update(SYMBOL + symbol_key(name) for name, *_ in symbols)
    counts.update({IMPORTED + term for term in terms(" ".join(imports))})
    tokens = " ".join([t + _COUNTS[n if n < _MAX_COUNT else -1] for t, n in counts.items()])
    layout = json.dumps([chunks, symbols, imports, len(text)])
    return IndexedDocument(None, length, text, joined, layout, tokens)


def outline_of(text: bytes, language: str) -> tuple[list[Definition], list[str]]:
    """Its definitions and imports. An unchanged tree loads no parser."""
    if language == "python":
        from agentsam.knowledge import python_outline

        return python_outline.outline(text)
    if language == "code":
        from agentsam.knowledge import keyword_outline

        return keyword_outline.outline(text), []
    if language in GRAMMARS:
        from agentsam.knowledge.outline import outline

        return outline(text, language)
    return [], []


def _with_lead_in(lines: list[bytes], start: int) -> int:
    """Comments and decorators belong to the definition below them."""
    start = min(start, len(lines))
    first = max(0, start - _WINDOW_LINES // 2)
    while start > first and lines[start - 1].lstrip().startswith(_LEAD_IN):
        start -= 1
    return start


def _headings(lines: list[bytes]) -> list[int]:
    marked = [at for at, line in enumerate(lines) if _HEADING.match(line)]
    return marked + [at - 1 for at, line in enumerate(lines) if at and _UNDERLINE.match(line)]


def _windows(lines: list[bytes], cuts: dict[int, str]) -> list[tuple[int, int, str]]:
    """Windows start afresh at each cut, so an edit moves no boundary outside its own section."""
    windows = []
    for start, end in pairwise([*sorted(at for at in cuts if at < len(lines)), len(lines)]):
        name = cuts[start]
        while start < end:
            stop = min(end, start + _WINDOW_LINES)
            while stop - start > 1 and sum(map(len, lines[start:stop])) > _WINDOW_BYTES:
                stop = start + (stop - start) * 3 // 4
            windows.append((start, stop, name))
            start = stop
    return windows
