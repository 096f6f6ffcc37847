"""Scores files by their words, then reads the best of them chunk by chunk."""

import re
from collections import defaultdict
from heapq import nlargest
from math import log

from agentsam.knowledge.documents import DEFINED
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.question import Question
from agentsam.knowledge.roles import module_name
from agentsam.knowledge.terms import terms

W = {
    "k": 1.5,
    "b": 0.5,
    "defs": 0.5,
    "dk": 1.0,
    "db": 0.3,
    "name": 0.7,
    "folder": 0.2,
    "whole": 0.3,
    "prefix": 0.5,
    "chunk": 1.0,
    "pair": 0.3,
    "sym": 0.3,
    "test": 0.4,
    "docs": 0.35,
    "data": 0.45,
    "example": 0.4,
    "size": 0.0,
    "exact": 0.5,
    "soft": 0.15,
    "second": 0.0,
    "path": 2.0,
    "mod": 0.4,
    "dep": 0.05,
    "cl": 100,
    "idfp": 1.0,
    "nidf": 0.5,
    "topic": 0.5,
    "alone": 1.0,
    "src": 0.0,
    "lit": 0.0,
    "next": 0.8,
    "anch": 1,
    "win": 0.0,
}
_ASKS_FOR = {
    "test": set(terms("test tests")),
    "docs": set(terms("docs documentation readme changelog guide")),
    "example": set(terms("example tutorial benchmark")),
}


class Lexical:
    """A score of 1 is about what a file gets for holding every term of the question many times."""

    def __init__(self, generation: Generation, question: Question) -> None:
        self._generation = generation
        self._question = question
        self._weights: dict[str, float] = {}
        self._frequencies = {term: generation.frequencies(term) for term in question.terms}
        self.scores: dict[int, float] = defaultdict(float)
        self._role_weights = {
            "source": 1.0,
            "generated": 0.15,
            "declaration": 0.6,
            "superseded": 0.6,
            **{r: W[r] for r in ("test", "docs", "data", "example")},
        }
        for role, words in _ASKS_FOR.items():
            if words.intersection(question.terms):
                self._role_weights[role] = (1 + self._role_weights[role]) / 2

        if any(re.fullmatch(r"v\d+", term) for term in question.terms):
            self._role_weights["superseded"] = 1.0
        files = len(generation.paths)
        src = {f for f, r in enumerate(generation.roles) if r == "source"}
        rarity = {
            t: (
                (1 - W["src"]) * _rarity(len(found), files)
                + W["src"] * _rarity(len(src.intersection(found)), len(src))
            )
            ** W["idfp"]
            for t, found in self._frequencies.items()
            if found
        }
        total = sum(rarity.values()) or 1
        self._weights = {term: value / total for term, value in rarity.items()}
        for term, weight in self._weights.items():
            self._add_counts(self._frequencies[term], weight, W["k"], W["b"])
            if defining := generation.frequencies(DEFINED + term):
                self._add_counts(
                    defining, W["defs"] * _rarity(len(defining), files) / total, W["dk"], W["db"]
                )
        self._add_paths(total)

    def _add_counts(self, counts: dict[int, int], weight: float, k: float, b: float) -> None:
        """BM25, with its usual k and b."""
        scores, lengths = self.scores, self._generation.relative_lengths
        base, slope = k * (1 - b), k * b
        for file, count in counts.items():
            scores[file] += weight * count / (count + base + slope * lengths[file])

    def _add_paths(self, total: float) -> None:
        generation, files = self._generation, len(self._generation.paths)
        matched: dict[int, dict[str, float]] = defaultdict(dict)
        for term in self._question.terms:
            # Names abbreviate: "config" for configuration, "auth" for authentication.
            for end in range(min(3, len(term)), len(term) + 1):
                named = generation.name_terms.get(term[:end], ())
                share = 1.0 if end == len(term) else W["prefix"]
                weight = share * (
                    W["nidf"] * _rarity(len(named), files) / total
                    + (1 - W["nidf"]) * self._weights.get(term, 0)
                )
                for file in named:
                    matched[file][term[:end]] = weight
            inside = generation.folder_terms.get(term, ())
            weight = W["folder"] * _rarity(len(inside), files) / total
            for file in inside:
                self.scores[file] += weight
        for file, weights in matched.items():
            parts = terms(module_name(generation.paths[file]))
            covered = (
                1.0
                if parts[-1] in weights and len(parts) > 2
                else len(weights) / max(1, len(parts) - 1)
            )
            self.scores[file] += sum(weights.values()) * (W["name"] + W["whole"] * min(1, covered))

    def prior(self, file: int) -> float:
        generation = self._generation
        return float(
            self._role_weights[generation.roles[file]]
            * (generation.lengths[file] + 50) ** W["size"]
            / 1000 ** W["size"]
        )

    def best(self, count: int) -> list[int]:
        scores, prior = self.scores, self.prior
        return nlargest(count, scores, key=lambda file: (scores[file] * prior(file), -file))

    def coverage(self, file: int) -> float:
        """The share of the question's terms that the file holds."""
        found = sum(file in files for files in self._frequencies.values())
        return found / max(1, len(self._frequencies))

    def chunk_scores(self, file: int) -> list[float]:
        generation, weights = self._generation, self._weights
        chunks = generation.outline(file).chunks
        whole = generation.streams(file)
        present = [(f" {t} ", w) for t, w in weights.items() if file in self._frequencies[t]]
        pairs = [
            (phrase, W["pair"] * (weights[a] + weights[b]))
            for a, b in self._question.pairs
            if file in self._frequencies[a] and file in self._frequencies[b]
            if (phrase := f" {a}  {b} ") in whole
        ]
        scores = []
        for (_, _, symbol), line in zip(chunks, whole.split("\n"), strict=False):
            score = 0.0
            damping = 0.6 + 0.4 * len(line) / (7 * W["cl"])
            for needle, weight in present:
                if needle in line:
                    count = line.count(needle)
                    score += weight * count / (count + damping)
            if score:
                for phrase, weight in pairs:
                    if phrase in line:
                        score += weight
                if symbol:
                    score += W["sym"] * sum(weights.get(term, 0) for term in terms(symbol))
            scores.append(score)
        return scores


def _rarity(holders: int, files: int) -> float:
    return log(1 + (files - holders + 0.5) / (holders + 0.5))
