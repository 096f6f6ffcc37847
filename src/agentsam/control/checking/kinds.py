"""Changes for which it would be idle to ask for a failing test. It shapes words, not verdicts."""

import re

from agentsam.ecosystems.table import is_dependency_list, is_test, language_of
from agentsam.exam.files import TreeFiles
from agentsam.exam.tokens import without_comments

_PROSE = re.compile(
    r"(?i)\.(md|mdx|rst|adoc|png|jpe?g|gif|svg)$|^docs?/.*\.txt$"
    r"|(^|/)(readme|changes|changelog|history|licen[cs]e|notice|authors|codeowners)(\.txt)?$"
)


def kinds_other_than_code(old: TreeFiles, new: TreeFiles, changed: list[str]) -> list[str]:
    """What the change touches. Empty if that includes any code of the product."""
    kinds = set()
    for path in changed:
        if not (kind := _kind(old, new, path)):
            return []
        kinds.add(kind)
    return sorted(kinds)


def _kind(old: TreeFiles, new: TreeFiles, path: str) -> str | None:
    language = language_of(path)
    if is_dependency_list(path) or (path.startswith(".") and not language):
        return "project settings"
    if is_test(path):
        return "tests"
    if _PROSE.search(path):
        return "documentation"
    if language:
        before, after = (_lines(without_comments(f.content(path), language)) for f in (old, new))
        return "comments" if before == after else None
    return None


def _lines(code: str) -> list[str]:
    return [line.rstrip() for line in code.splitlines() if line.strip()]
