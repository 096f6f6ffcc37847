"""Weighs the lanes' findings into one order of chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import nlargest

from agentsam.knowledge import structure
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.lexical import Lexical, W
from agentsam.knowledge.packet import Evidence
from agentsam.knowledge.question import Question
from agentsam.knowledge.terms import terms

_FILES_READ = 20
_CHUNKS_PER_FILE = 3
_NEXT_CHUNK = 0.8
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
    def __init__(self, generation: Generation, question: Question, paths: Sequence[str]) -> None:
        self.generation = generation
        self._lexical = Lexical(generation, question)
        self._candidates: dict[int, _Candidate] = {}
        self._chunk_scores: dict[int, list[float]] = {}
        self._add_paths({**dict.fromkeys(paths), **question.paths})
        self._add_symbols(question)
        for topic in question.topics:
            modules = [
                f
                for f in generation.by_module.get(topic.lower(), ())
                if generation.roles[f] == "source"
            ]
            for file in modules[:12]:
                self.add(file, "exact", f"is the module {topic}", W["topic"] / len(modules))
        self.is_exact = bool(self._candidates)
        best = self._lexical.best(1)
        coverage = self._lexical.coverage(best[0]) if best else 0.0
        self.is_weak = not self.is_exact and coverage < _WEAK_COVERAGE
        """The question's own words found little."""
        anchors = nlargest(_ANCHORS, self._candidates, key=self._rough) or best
        for anchor in anchors:
            for file, reason in dict(
                reversed(list(structure.neighbours(generation, anchor, self._lexical.scores)))
            ).items():
                self.add(file, "dependency", reason, W["dep"] / len(anchors))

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
        if not self.is_weak and file in self._lexical.best(_ANCHORS):
            lane, reason = _Candidate.lane, _Candidate.reason
        self.add(file, lane, reason, bonus).chunk_bonus.setdefault(chunk, bonus)

    def _add_paths(self, paths: dict[str, int | None]) -> None:
        generation = self.generation
        for written, line in paths.items():
            files = structure.files_named(generation, written)
            for file in files:
                chunk = generation.outline(file).chunk_at(line - 1) if line else None
                candidate = self.add(
                    file, "exact", "named by its path", W["path"] / len(files), chunk
                )
                candidate.named |= len(files) == 1
            if not files and "/" not in written:  # perhaps a dotted module, with a name inside it
                for part in written.split(".")[:-1]:
                    modules = [
                        f
                        for f in generation.by_module.get(part.lower(), ())
                        if generation.roles[f] == "source" and "__init__" not in generation.paths[f]
                    ]
                    for file in modules[:12]:
                        self.add(file, "exact", f"is the module {part}", W["mod"] / len(modules))

    def _add_symbols(self, question: Question) -> None:
        for name, is_code in question.symbols.items():
            found = structure.definitions(self.generation, name)
            found = [one for one in found if one[1] == name] or (found if is_code else [])
            found = [one for one in found if one[2] != "variable"] or found
            lines = {file: line for file, _, _, line in reversed(found)}
            for file, line in lines.items():
                chunk = self.generation.outline(file).chunk_at(line)
                bonus = (W["exact"] if is_code else W["soft"]) / len(lines) ** 0.5
                if list(question.symbols) == [name] and set(terms(name)) >= set(question.terms):
                    bonus += W["alone"]
                self.add(file, "exact", f"defines {name}", bonus, chunk)

    def _rough(self, file: int, closer_look: float = 0.0) -> tuple[float, int]:
        candidate = self._candidates.get(file) or _Candidate()
        score = self._lexical.scores.get(file, 0) + candidate.bonus + closer_look
        return score * (1 if candidate.named else self._lexical.prior(file)), -file

    def candidates(self) -> int:
        return len(self._lexical.scores.keys() | self._candidates.keys())

    def evidence(self, limit: int) -> list[Evidence]:
        count = max(_FILES_READ, limit // 2)
        files = nlargest(count, {*self._lexical.best(count), *self._candidates}, key=self._rough)
        ranked: list[tuple[float, int, int]] = []
        for file in files:
            scores = self._lexical.chunk_scores(file)
            if not scores:
                continue
            top = nlargest(2, [*scores, 0])
            value, _ = self._rough(file, W["chunk"] * top[0] + W["second"] * top[1])
            for chunk, bonus in self._candidates.get(file, _Candidate()).chunk_bonus.items():
                scores[chunk] += bonus
            chunks = nlargest(_CHUNKS_PER_FILE, range(len(scores)), key=scores.__getitem__)
            ranked.append((-value, file, chunks[0]))
            for place, chunk in enumerate(chunks[1:], 1):
                if scores[chunk]:
                    share = W["next"] ** place * (scores[chunk] / scores[chunks[0]]) ** 0.5
                    ranked.append((-value * share, file, chunk))
        return [self._evidence(file, chunk) for _, file, chunk in sorted(ranked)[:limit]]

    def _evidence(self, file: int, chunk: int) -> Evidence:
        candidate = self._candidates.get(file) or _Candidate()
        line, _, symbol = self.generation.outline(file).chunks[chunk]
        (whole,) = self.generation.chunk_texts(file, [chunk])
        text = whole.lstrip("\n")
        start = line + 1 + len(whole) - len(text)
        path, end = self.generation.paths[file], start + text.count("\n")
        return Evidence(path, start, end, text, candidate.lane, candidate.reason, symbol or None)
