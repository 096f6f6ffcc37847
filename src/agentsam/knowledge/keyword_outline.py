"""The definitions of a language that has no grammar here, by common keywords and indentation."""

import re

from agentsam.knowledge.languages import Definition

_DEFINITION = re.compile(
    rb"(?:(?:public|private|protected|internal|static|final|abstract|sealed|open|override|partial"
    rb"|readonly|async|suspend|inline|data|enum|case|local|pub|export|mutating) +){0,5}"
    rb"(?:(defp?|defmacro|function|func?|fn|sub|proc)"
    rb"|class|module|defmodule|interface|struct|enum|trait|object|protocol|record)"
    rb" +(?:\w+(?:\.|::?))*([A-Za-z_]\w*)"
)
_CLOSING = re.compile(rb"end\b|\}")
_GOING_ON = re.compile(rb"[{)\]]|(?:rescue|ensure|else)\b")


def outline(source: bytes) -> list[Definition]:
    definitions: list[Definition] = []
    unfinished: list[tuple[int, int]] = []  # each one's indentation, and its place in the list
    after = 0

    def finish() -> None:
        _, at = unfinished.pop()
        definitions[at] = definitions[at]._replace(end=after)

    for number, line in enumerate(source.split(b"\n")):
        if not (text := line.lstrip()):
            continue
        indent = len(line) - len(text)
        while unfinished and unfinished[-1][0] > indent:
            finish()
        if unfinished and unfinished[-1][0] == indent and not _GOING_ON.match(text):
            after = number + 1 if _CLOSING.match(text) else after
            finish()
        after = number + 1
        if found := _DEFINITION.match(text):
            unfinished.append((indent, len(definitions)))
            kind = "function" if found[1] else "type"
            definitions.append(Definition(found[2].decode(), kind, number, after))
    while unfinished:
        finish()
    return definitions
