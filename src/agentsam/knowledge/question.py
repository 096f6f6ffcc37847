"""Reads any text as a question: its terms, and the paths and symbols that it names."""

import re
from itertools import pairwise
from typing import NamedTuple

from agentsam.knowledge.terms import symbol_key, terms

_MAX_CHARACTERS = 16_000
_MAX_TERMS = 64
_STOP_WORDS = frozenset(
    terms(
        "a an the and or of to in on at by for from with without into as is are was were be been"
        " it its this that these those there how what where when which who why do does did done"
        " we i you they our my your can could should would will not no but if then than so t s"
        " don doesn isn about also some any such via have has had work works please"
    )
)
_PATH = re.compile(r"(?<![\w./@+-])([\w./@+-]*[\w/]\.\w+|[\w./@+-]+)(?:(?::|\", line )(\d{1,9}))?")
_WORD = re.compile(r"(?<!\w)([`.]?)([^\W\d]\w*)([`(]?)")
_TOPIC = re.compile(r"\s*(?:\w+\(([\w/, -]{1,40})\)!?|([\w/,.-]{1,40})): ")
_CODE_SHAPED = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]{2}")


class SearchQuestion(NamedTuple):
    terms: list[str]
    pairs: list[tuple[str, str]]
    """Terms that stand next to each other."""
    symbols: dict[str, bool]
    """Words that may be names, and whether each is written the way only code is."""
    paths: dict[str, int | None]
    """Words that may be paths, each with the line that is given for it."""
    topics: list[str]
    """What a title puts before its colon, as in "parser: ..." or "fix(parser): ..."."""


def read_question(text: str) -> SearchQuestion:
    if len(text) > _MAX_CHARACTERS:  # a trace has its point at the end, and a task at the start
        text = f"{text[: _MAX_CHARACTERS // 2]}\n{text[-_MAX_CHARACTERS // 2 :]}"
    every = terms(text)
    meaningful = [term for term in every if term not in _STOP_WORDS] or every
    kept = _both_ends(list(dict.fromkeys(meaningful)))
    pairs = [(a, b) for a, b in pairwise(meaningful) if a != b and a in kept and b in kept]

    words = list(_WORD.finditer(text))
    symbols: dict[str, bool] = {}
    for at, (before, word, after) in enumerate(found.groups() for found in words):
        is_code = bool(before or after or _CODE_SHAPED.search(word)) or len(words) == 1
        if symbol_key(word) and (is_code or (at and word[0].isupper())):
            symbols[word] = symbols.get(word) or is_code
    paths: dict[str, int | None] = {}
    for path, line in _PATH.findall(text.replace("\\", "/")):
        if "." in path.strip(".") or "/" in path or path.endswith("file") or len(words) == 1:
            paths[path.rstrip(".")] = int(line) if line else paths.get(path)
    return SearchQuestion(
        kept,
        list(dict.fromkeys(pairs))[:_MAX_TERMS],
        {word: symbols[word] for word in _both_ends(list(symbols))},
        {path: paths[path] for path in _both_ends(list(paths))},
        re.findall(r"\w+", topic[1] or topic[2]) if (topic := _TOPIC.match(text)) else [],
    )


def _both_ends(items: list[str]) -> list[str]:
    half = _MAX_TERMS // 2
    return items if len(items) <= _MAX_TERMS else items[:half] + items[-half:]
