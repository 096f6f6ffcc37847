"""Weighs the lanes' findings into one order of chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import nlargest

from agentsam.knowledge import precedent, structure
from agentsam.knowledge.excerpts import excerpts
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.history import CommitLog
from agentsam.knowledge.lexical import Lexical
from agentsam.knowledge.names import is_entry_point
from agentsam.knowledge.packet import Evidence
from agentsam.knowledge.question import SearchQuestion
from agentsam.knowledge.terms import terms

# Bonuses, on the scale of a lexical score.
_PATH = 2.0
_SYMBOL, _CAPITALISED_WORD, _WHOLE_QUESTION = 0.5, 0.15, 1.0
_TOPIC, _DOTTED_MODULE = 0.5, 0.4
_NEIGHBOUR = 0.1
_FOUNDATION = 0.2
"""The share that a file gains when all the leading files import it."""

_FILES_READ = 20
_LEADERS = 5
_CHUNKS_PER_FILE = 3
_NEXT_CHUNK = 0.8
_MEMBER = 2
_TAIL = 0.7
_ANCHORS = 3
_WEAK_COVERAGE = 0.5


@dataclass
class _Candidate:
    lane: str = "lexical"
    reason: str = "matches the question's words"
    bonus: float = 0.0
    named: bool = False
    """The question gave its path, so its role does not count against it."""
    chunk_bonus: dict[int, float] = field(default_factory=dict)


class Ranking:
    def __init__(
        self,
        generation: Generation,
        question: SearchQuestion,
        paths: Sequence[str],
        history: CommitLog,
    ) -> None:
        self.generation = generation
        self._lexical = Lexical(generation, question)
        self._candidates: dict[int, _Candidate] = {}
        self._precedents: dict[int, float] = {}
        self._asked_for: set[int] = set()
        self._best = self._lexical.best(_FILES_READ)
        self.is_exact = False
        """The question names a file or a symbol that is here."""
        self._add_paths({**dict.fromkeys(paths), **question.paths})
        self._add_symbols(question)
        for topic in question.topics:
            self._add_module(topic, _TOPIC)
        coverage = self._lexical.coverage(self._best[0]) if self._best else 0.0
        self.is_weak = not self.is_exact and coverage < _WEAK_COVERAGE
        """The question's own words found little."""
        anchors = nlargest(_ANCHORS, self._candidates, key=self._rough) or self._best[:1]
        for anchor in anchors:
            reasons: dict[int, str] = {}
            for file, reason in structure.neighbours(generation, anchor, self._lexical.scores):
                reasons.setdefault(file, reason)
            for file, reason in reasons.items():
                self.add(file, "dependency", reason, _NEIGHBOUR / len(anchors))
        self._add_precedents(history, question)

    def _add_precedents(self, history: CommitLog, question: SearchQuestion) -> None:
        scores = precedent.by_words(self.generation, history, question.terms)
        for file in scores.keys() - self._lexical.scores.keys():
            self.add(file, "dependency", "changed by commits that use the question's words", 0)
        for file, score in precedent.by_recency(self.generation, history).items():
            if file in self._lexical.scores or file in self._candidates:
                scores[file] = scores.get(file, 0) + score
        # No history puts a file ahead of the one that was asked for.
        self._precedents = scores | dict.fromkeys(self._asked_for, max(scores.values(), default=0))

    def add(
        self, file: int, lane: str, reason: str, bonus: float, chunk: int | None = None
    ) -> _Candidate:
        """The first lane to find a file is the one that its evidence names."""
        candidate = self._candidates.setdefault(file, _Candidate(lane, reason))
        candidate.bonus += bonus
        if chunk is not None:
            candidate.chunk_bonus[chunk] = candidate.chunk_bonus.get(chunk, 0) + 1
        return candidate

    def support(self, file: int, lane: str, reason: str, bonus: float, chunk: int) -> None:
        """For a lane that comes after the lexical one, and so is named only for what is new."""
        if not self.is_weak and file in self._best[:_ANCHORS]:
            lane, reason = _Candidate.lane, _Candidate.reason
        self.add(file, lane, reason, bonus).chunk_bonus.setdefault(chunk, bonus)

    def _add_paths(self, paths: dict[str, int | None]) -> None:
        generation = self.generation
        for written, line in paths.items():
            files = structure.files_named(generation, written)
            for file in files:
                chunk = generation.outline(file).chunk_at(line - 1) if line else None
                candidate = self.add(file, "exact", "named by its path", _PATH / len(files), chunk)
                candidate.named |= len(files) == 1
                self._asked_for.add(file)
                self.is_exact = True
            if not files and "/" not in written:  # perhaps a dotted module, with a name inside it
                for part in written.split(".")[:-1]:
                    self._add_module(part, _DOTTED_MODULE, packages=False)

    def _add_module(self, name: str, bonus: float, packages: bool = True) -> None:
        paths = self.generation.paths
        files = [
            f for f in self.generation.modules(name) if packages or not is_entry_point(paths[f])
        ]
        for file in files[: structure.MAX_MATCHES]:
            self.add(file, "exact", f"is the module {name}", bonus / len(files))

    def _add_symbols(self, question: SearchQuestion) -> None:
        for name, is_code in question.symbols.items():
            found = structure.definitions(self.generation, name)
            found = [one for one in found if one[1] == name] or (found if is_code else [])
            found = [one for one in found if one[2] != "variable"] or found
            lines = {file: line for file, _, _, line in reversed(found)}
            for file, line in lines.items():
                chunk = self.generation.outline(file).chunk_at(line)
                bonus = (_SYMBOL if is_code else _CAPITALISED_WORD) / len(lines) ** 0.5
                if list(question.symbols) == [name] and set(terms(name)) >= set(question.terms):
                    bonus += _WHOLE_QUESTION
                    self._asked_for.add(file)
                self.add(file, "exact", f"defines {name}", bonus, chunk)
                self.is_exact |= is_code

    def _rough(self, file: int, closer_look: float = 0.0) -> tuple[float, int]:
        candidate = self._candidates.get(file) or _Candidate()
        score = self._lexical.scores.get(file, 0) + candidate.bonus + closer_look
        score += self._precedents.get(file, 0)
        return score * (1 if candidate.named else self._lexical.prior(file)), -file

    def candidates(self) -> int:
        return len(self._lexical.scores.keys() | self._candidates.keys())

    def evidence(self, limit: int, trim: bool = False) -> list[Evidence]:
        """With `trim`, what is far behind the three best files is left out."""
        count = max(_FILES_READ, limit // 2)
        best = self._best if count == _FILES_READ else self._lexical.best(count)
        files = nlargest(count, {*best, *self._candidates, *self._precedents}, key=self._rough)
        reliance = self._reliance(files[:_LEADERS])
        ranked: list[tuple[float, int, int]] = []
        values = []
        for file in files:
            scores = self._lexical.chunk_scores(file)
            if not scores:
                continue
            value = self._rough(file, max(scores))[0] * (1 + _FOUNDATION * reliance.get(file, 0))
            for chunk, bonus in self._candidates.get(file, _Candidate()).chunk_bonus.items():
                scores[chunk] += bonus
            top = scores.index(max(scores))
            for member in self.generation.outline(file).body(top):
                scores[member] *= _MEMBER
            others = nlargest(_CHUNKS_PER_FILE, range(len(scores)), key=scores.__getitem__)
            ranked.append((-value, file, top))
            values.append(value)
            for place, chunk in enumerate(
                [c for c in others if c != top][: _CHUNKS_PER_FILE - 1], 1
            ):
                if scores[chunk]:
                    share = _NEXT_CHUNK**place * min(1, scores[chunk] / scores[top]) ** 0.5
                    ranked.append((-value * share, file, chunk))
        floor = _TAIL * nlargest(_ANCHORS, values)[-1] if values and trim else 0
        hits = [(file, chunk) for value, file, chunk in sorted(ranked) if -value >= floor]
        return [self._evidence(*excerpt) for excerpt in excerpts(self.generation, hits, limit)]

    def _reliance(self, leaders: list[int]) -> dict[int, float]:
        """From 0 to 1. A wrapper repeats the words of what it wraps, and imports it."""
        reliance: dict[int, float] = {}
        for leader in leaders:
            if self.generation.roles[leader] == "source":
                share = self._rough(leader)[0] / self._rough(leaders[0])[0] / _LEADERS
                for file in structure.reached_from(self.generation, leader):
                    reliance[file] = reliance.get(file, 0) + share
        return reliance

    def _evidence(self, file: int, chunks: range) -> Evidence:
        candidate = self._candidates.get(file) or _Candidate()
        line, _, symbol = self.generation.outline(file).chunks[chunks.start]
        whole = self.generation.text(file, chunks)
        text = whole.lstrip("\n")
        start = line + 1 + len(whole) - len(text)
        path, end = self.generation.paths[file], start + text.count("\n")
        return Evidence(path, start, end, text, candidate.lane, candidate.reason, symbol or None)
