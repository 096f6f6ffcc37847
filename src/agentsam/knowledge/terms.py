"""Text as search terms: identifiers are split into their words, and words are stemmed."""

import re
import threading
import unicodedata
from functools import lru_cache

import apsw

_LONGEST_WORD = 64
_CACHED_WORDS = 200_000
_SPACES = bytes(b if b > 127 or chr(b).isalnum() or b == ord("_") else 32 for b in range(256))
_PARTS = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
# These scripts put no spaces between words, so pairs of characters stand in for them.
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")
_STEMMER = threading.local()


def _stems(text: str) -> list[str]:
    try:
        tokenize = _STEMMER.tokenize
    except AttributeError:
        _STEMMER.connection = apsw.Connection("")
        tokenize = _STEMMER.tokenize = _STEMMER.connection.fts5_tokenizer(
            "porter", ["unicode61", "categories", "L* N* M*"]
        )
    stems: list[str] = tokenize(
        text.encode(),
        apsw.FTS5_TOKENIZE_DOCUMENT,
        None,
        include_offsets=False,
        include_colocated=False,
    )
    return stems


def _spell(word: bytes) -> str:
    """The word's parts, and then the whole of it if it has several."""
    if word.isascii():
        text = word.decode()
        if len(text) > _LONGEST_WORD:
            return ""
        parts = _PARTS.findall(text)
        return " ".join((*parts, "".join(parts))) if len(parts) > 1 else text
    pieces = _UNSPACED.split(unicodedata.normalize("NFKC", word.decode(errors="replace")))
    for at in range(1, len(pieces), 2):
        run = pieces[at]
        pieces[at] = " ".join(run[i : i + 2] for i in range(max(1, len(run) - 1)))
    return " ".join(pieces)


class _Expansions(dict[bytes, str]):
    def __missing__(self, word: bytes) -> str:
        if len(self) > _CACHED_WORDS:
            self.clear()
        stems = _stems(_spell(word))
        expansion = self[word] = f" {'  '.join(stems)} " if stems else ""
        return expansion


_expand = _Expansions().__getitem__


def stream(text: bytes) -> str:
    """The terms in order, each between two spaces of its own, so that `str.count` finds them."""
    return "".join(map(_expand, text.translate(_SPACES).split()))


def terms(text: str) -> list[str]:
    return stream(text.encode(errors="replace")).split()


@lru_cache(maxsize=50_000)
def name_terms(name: str) -> tuple[str, ...]:
    return tuple(terms(name))


def symbol_key(name: str) -> str:
    """Equal for the spellings of one name: `add_route`, `addRoute` and `AddRoute`."""
    return "".join(filter(str.isalnum, name.lower()))
