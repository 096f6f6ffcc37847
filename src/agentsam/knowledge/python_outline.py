"""The definitions and imports of Python, by its indentation.

A function's body is passed over in one match, where a parser would build a tree of it.
"""

import re
from functools import lru_cache

from agentsam.knowledge.languages import Definition

_TEXT = (
    rb"""[^\n"'#\\]++|#[^\n]*+|\\[\s\S]?"""
    rb'''|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*(?:""")?|"(?:[^"\\\n]++|\\[\s\S])*"?'''
    rb"""|'''(?:[^'\\]++|\\[\s\S]|'(?!''))*(?:''')?|'(?:[^'\\\n]++|\\[\s\S])*'?"""
)
"""One piece of a line. A string or a backslash may carry it on to the next."""
_LINE = re.compile(rb"(?:%s)*" % _TEXT)
_WORD = rb"(?!\d)[\w\x80-\xff]++"
_STATEMENT = re.compile(
    rb"(?:[ \t\f]*+(?:#[^\n]*+)?\n)*(?P<indent>[ \t]*+)"
    rb"(?:(?:async +)?def +(?P<function>%(word)s)|class +(?P<type>%(word)s)"
    rb"|(?P<imports>import|from) "
    rb"|(?P<block>if|elif|else|try|except|finally|with|for|while|async|(?:match|case)(?= [^=]))\b"
    rb"|(?:%(word)s(?:\.|, *))*(?P<variable>%(word)s) *(?:=(?!=)(?P<lambda> *lambda\b)?|:))?"
    % {b"word": _WORD}
)
_HEADER_END = re.compile(rb":[ \t]*+(?:#[^\n]*+)?\Z")
_COMMENT = re.compile(r"#.*")
_IMPORTED = re.compile(r"([\w.]+)(?:\s+as\s+\w+)?")


@lru_cache(maxsize=64)
def _rest(indent: int) -> re.Pattern[bytes]:
    """To the end of the last line that is indented further, or that closes a bracket."""
    deeper, idle = rb"[ \t]{%d}[ \t]*+[^\n]" % (indent + 1), rb"[ \t\f]*+(?:#[^\n]*+)?\n"
    onward = rb"\n(?=%s|[ \t]*+[)\]}])|\n(?:(?!%s)%s)+(?=%s)" % (deeper, deeper, idle, deeper)
    return re.compile(rb"(?:%s|%s)*" % (_TEXT, onward))


def outline(source: bytes) -> tuple[list[Definition], list[str]]:
    definitions: list[Definition] = []
    imports: list[str] = []
    at = counted = line = 0
    while at < len(source) and (found := _STATEMENT.match(source, at)):
        start, kind = found.end("indent"), found.lastgroup
        end = at = _end(_rest(len(found["indent"])), source, start)
        if kind == "imports":
            imports += _imported(source[start:end].decode(errors="replace"))
        elif kind in ("function", "type", "variable", "lambda"):
            name = found["variable" if kind == "lambda" else kind].decode(errors="replace")
            line, counted = line + source.count(b"\n", counted, start), start
            after = line + source.count(b"\n", start, end) + 1
            definitions.append(Definition(name, kind.replace("lambda", "function"), line, after))
        if kind in ("type", "block"):  # what is inside comes next
            at = _end(_LINE, source, start)
            while at < end and not _HEADER_END.search(source[start:at].rpartition(b"\n")[2]):
                start = at + 1
                at = _end(_LINE, source, start)
        at += 1
    return definitions, list(dict.fromkeys(imports))


def _end(pattern: re.Pattern[bytes], source: bytes, start: int) -> int:
    found = pattern.match(source, start)
    assert found  # it may be empty
    return found.end()


def _imported(statement: str) -> list[str]:
    before, *after = re.split(r"\bimport\b", _COMMENT.sub("", statement).partition(";")[0])
    base = "".join(before.replace("\\", " ").split()[1:])
    names = [name[:200] for name in _IMPORTED.findall(after[0] if after else "")]
    if not base or base == "__future__":
        return [] if base else names
    return [base + name if base.endswith(".") else f"{base}.{name}" for name in names] or [base]
