"""Scores files by the earlier commits that changed them, on the scale of a lexical score."""

from collections import defaultdict
from heapq import nlargest
from math import log1p

from agentsam.knowledge.generation import Generation
from agentsam.knowledge.history import CommitLog, share
from agentsam.knowledge.lexical import rarity
from agentsam.knowledge.names import MODULE, module_name

_ALIKE = 2.0
"""For commits whose messages are like the question as a whole."""
_WORDS = 0.6
"""For each word of the question, however often a file's commits have used it."""
_RECENT = 0.3

_BODY = 0.5
_SHARPNESS = 2.5
_HALF_AGE, _RECENT_HALF_AGE, _RECENT_COMMITS = 60, 3, 40  # all counted in commits
_USUAL_SUBJECT_CHARACTERS = 60
_USUAL_CHURN = 50
_MOST_FILES = 100


def by_words(generation: Generation, history: CommitLog, terms: list[str]) -> dict[int, float]:
    commits = {}
    for term in terms:
        needle = f" {term} "
        found = [age for age, message in enumerate(history.messages) if needle in message]
        if found or not term.isdigit():  # the number of a new issue says nothing
            commits[term] = found
    weights = {t: rarity(t, len(found), len(history.ids)) for t, found in commits.items()}
    total = sum(weights.values())
    scores: dict[int, float] = defaultdict(float)
    likeness: dict[int, float] = defaultdict(float)
    for term, found in commits.items():
        weight, needle = weights[term] / total, f" {term} "
        uses: dict[int, float] = defaultdict(float)
        for age in found:
            likeness[age] += weight if needle in history.subjects[age] else weight * _BODY
            part = share(history.files[age])
            for path in history.files[age]:
                uses[path] += part
        for path, count in uses.items():
            damping = 1 + history.churn[path] / _USUAL_CHURN
            scores[path] += _WORDS * weight * count / (count + damping)
    alike: dict[int, float] = defaultdict(float)
    for age, shared in likeness.items():
        length = 0.6 + 0.4 * len(history.subjects[age]) / _USUAL_SUBJECT_CHARACTERS
        part = (shared / length) ** _SHARPNESS * share(history.files[age]) / (1 + age / _HALF_AGE)
        for path in history.files[age]:
            alike[path] += part
    for path, value in alike.items():
        scores[path] += _ALIKE * (value / (1 + value + history.churn[path] / 100)) ** 0.5
    return _by_file(generation, history, scores)


def by_recency(generation: Generation, history: CommitLog) -> dict[int, float]:
    """Work tends to go on where it last was."""
    changes: dict[int, float] = defaultdict(float)
    for age, paths in enumerate(history.files[:_RECENT_COMMITS]):
        for path in paths:
            changes[path] += share(paths) / (1 + age / _RECENT_HALF_AGE) ** 2
    return _by_file(generation, history, {p: _RECENT * log1p(v) for p, v in changes.items()})


def _by_file(
    generation: Generation, history: CommitLog, scores: dict[int, float]
) -> dict[int, float]:
    """A path that is gone has probably moved, if just one file has its name now."""
    files: dict[int, float] = {}
    for at in nlargest(_MOST_FILES, scores, key=scores.__getitem__):
        path = history.paths[at]
        if (file := generation.file_at(path)) is None:
            ending = "/" + path.rpartition("/")[2]
            named = generation.files(MODULE + module_name(path).lower())
            moved = [f for f in named if f"/{generation.paths[f]}".endswith(ending)]
            file = moved[0] if len(moved) == 1 else None
        if file is not None:
            files.setdefault(file, scores[at])
    return files
