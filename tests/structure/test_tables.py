"""The tables of error codes and of states are whole, and the docs show them as they are."""

import ast
import re

import pytest

from agentsam.contracts.codes import CODES
from tests.docs import drawn
from tests.structure.source import modules, texts

_RAISERS = {"AgentsamError", "timeout_error", "_error"}
_CODE_KEYWORDS = {"code", "refused", "otherwise"}
_NOT_CODES = {"usage_limit", "acp_http_"}  # one becomes rate_limited; the other is no reply of ours


def raised_codes(tree):
    """A code is written where it is raised, or reaches there through a variable or a table."""
    assigned = [
        (name.id, node.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in getattr(node, "targets", None) or [node.target]
        for name in ast.walk(target)
        if isinstance(name, ast.Name)
    ]

    def through(node, followed):
        yield from (text for text in texts(node) if re.fullmatch("[a-z]+(_[a-z]*)+", text))
        names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        for name, value in assigned:
            if name in names - followed and (name in _CODE_KEYWORDS or name.isupper()):
                yield from through(value, followed | names)

    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        called = ast.unparse(call.func).rpartition(".")[2]
        given = call.args[:1] if called in _RAISERS else []
        if called in (*_RAISERS, "http_failure"):
            given += [keyword.value for keyword in call.keywords if keyword.arg in _CODE_KEYWORDS]
        for code in given:
            yield from [code.value] if isinstance(code, ast.Constant) else through(code, set())


def test_the_search_finds_codes_however_they_are_written():
    source = """
TABLE = {1: ("from_table", "is a sentence")}
raise AgentsamError("plain", "message")
raise errors.AgentsamError("this_one" if x else "that_one", "message")
code, problem = TABLE[x]
raise timeout_error(code, problem)
"""
    assert set(raised_codes(ast.parse(source))) == {"plain", "this_one", "that_one", "from_table"}


def test_every_code_that_the_source_raises_is_in_the_table():
    raised = {code: path for path, tree in modules().items() for code in raised_codes(tree)}
    assert {"store_busy", "mcp_unavailable", "auth_invalid", "input_expired"} <= raised.keys()
    assert {code: raised[code] for code in raised.keys() - CODES.keys() - _NOT_CODES} == {}


def test_a_status_is_written_only_where_the_move_is_checked():
    writers = {
        (path, function.name): "check_move(" in ast.unparse(function)
        for path, tree in modules().items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        for text in texts(function)
        if re.search(r"UPDATE runs SET(?:(?!WHERE).)*\bstatus\b", text)
    }
    assert writers == {("store/runs.py", "move"): True, ("store/runs.py", "lease"): True}


@pytest.mark.parametrize("page", drawn.PARTS)
def test_what_is_drawn_from_a_table_is_up_to_date(page):
    assert (drawn.DOCS / page).read_text() == drawn.redrawn(page), "run python -m tests.docs.drawn"
