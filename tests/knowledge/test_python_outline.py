import ast
import random
from pathlib import Path

import agentsam.knowledge
from agentsam.knowledge.python_outline import outline

AWKWARD = '''\
"""
def in_a_string(): ...
"""
from __future__ import annotations
import a.b as c, d  # import e
from .. import (f as g,  # h
    i,
)
from j import *
if (
    c
):  # why
    import k
else:
    X: int = 1


@decorated
async def long(
    a="#",
) -> None:
    import local
    text = \'\'\'
class InAString:
\'\'\'
# def commented(): ...

    return a + \\
1


class Größe(
    Base, metaclass=Meta
):
    match = lambda self: 1

    class Inner: pass
    def last(self):
        pass'''


def test_strings_comments_and_continued_lines_do_not_mislead():
    definitions, imports = outline(AWKWARD.encode())
    assert imports == ["a.b", "d", "..f", "..i", "j", "k"]
    assert definitions == [
        ("X", "variable", 14, 15),
        ("long", "function", 18, 29),
        ("Größe", "type", 31, 39),
        ("match", "function", 34, 35),
        ("Inner", "type", 36, 37),
        ("last", "function", 37, 39),
    ]


def defined(node):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield child.name, child.lineno - 1, child.end_lineno
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from defined(child)


def test_it_agrees_with_the_parser_of_python():
    for file in Path(agentsam.knowledge.__file__).parent.rglob("*.py"):
        found, _ = outline(file.read_bytes())
        named = [(name, start, end) for name, kind, start, end in found if kind != "variable"]
        assert named == list(defined(ast.parse(file.read_bytes()))), file


def test_broken_code_gives_lines_that_exist():
    generator, pieces = random.Random(1), AWKWARD.encode().split(b" ")
    for _ in range(300):
        source = b" ".join(generator.choices(pieces, k=30))[: generator.randrange(300)]
        for _, _, start, end in outline(source)[0]:
            assert 0 <= start < end <= source.count(b"\n") + 1
