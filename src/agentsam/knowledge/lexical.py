"""Scores files by their words, then reads the best of them chunk by chunk."""

import re
from collections import defaultdict
from heapq import nlargest
from math import log

from agentsam.knowledge.documents import DEFINED
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.names import NAMED, UNDER, is_entry_point, module_name, subject_of
from agentsam.knowledge.question import SearchQuestion
from agentsam.knowledge.terms import name_terms, terms

ROLE_WEIGHTS = {
    "source": 1.0,
    "superseded": 0.6,
    "declaration": 0.5,
    "data": 0.45,
    "test": 0.3,
    "example": 0.3,
    "docs": 0.25,
    "generated": 0.15,
}

# Each weight is relative to a word that is found in a file's text.
_FILLER = 0.4
_ABBREVIATION = 0.5
_DEFINED = 0.5
_COMPOUND = 0.2
_NAME, _WHOLE_NAME, _ENTRY_POINT = 0.5, 0.22, 0.5
_FOLDER = 0.2
_IN_PATH = 0.9
"""For a word anywhere in the path, by its weight in the question and not among paths."""
_ECHO = 0.15
_PHRASE = 0.5
_SYMBOL = 0.3

_SHORTEST_ABBREVIATION = 5
_MOST_TERMS_TO_EXPAND = 16
_ECHOES = 10
_USUAL_CHUNK_CHARACTERS = 700
_FILLERS = set(
    terms(
        "add allow avoid better chore code correctly feat fix handle implement implementation"
        " improve instead logic make new only properly refactor remove support update use"
    )
)
"""Words that say what kind of work is wanted, but not where."""
_ASKS_FOR = {
    "test": set(terms("test tests")),
    "docs": set(terms("docs documentation readme changelog guide")),
    "example": set(terms("example tutorial benchmark")),
}


def rarity(term: str, holders: int, among: int) -> float:
    return log(1 + (among - holders + 0.5) / (holders + 0.5)) * (_FILLER if term in _FILLERS else 1)


class Lexical:
    """A score of 1 is about what a file gets for holding every term of the question many times."""

    def __init__(self, generation: Generation, question: SearchQuestion) -> None:
        self._generation = generation
        self._question = question
        self._frequencies = {term: generation.frequencies(term) for term in question.terms}
        self._role_weights = {
            role: (1 + weight) / 2 if _ASKS_FOR.get(role, set()) & {*question.terms} else weight
            for role, weight in ROLE_WEIGHTS.items()
        }
        self._versions = [f"/{term}/" for term in question.terms if re.fullmatch(r"v\d+", term)]
        self.scores: dict[int, float] = defaultdict(float)

        self._total = 1.0
        rarities = {t: self._weigh(t, len(held)) for t, held in self._frequencies.items() if held}
        self._total = sum(rarities.values()) or 1.0
        self._weights = {term: value / self._total for term, value in rarities.items()}
        for term, weight in self._weights.items():
            defining = generation.frequencies(DEFINED + term)
            self._add_term(term, weight, defining, self._weigh(term, len(defining)))
        if len(question.terms) <= _MOST_TERMS_TO_EXPAND:
            self._add_abbreviations()
            self._add_compounds()
        self._add_echoes()
        self._add_paths()

    def _weigh(self, term: str, holders: int) -> float:
        return rarity(term, holders, len(self._generation.paths)) / self._total

    def _add_term(self, term: str, weight: float, defining: dict[int, int], as_name: float) -> None:
        self._add_counts(self._frequencies[term], weight, k=1.5, b=0.5)
        self._add_counts(defining, _DEFINED * as_name, k=1.0, b=0.3)

    def _add_counts(self, counts: dict[int, int], weight: float, k: float, b: float) -> None:
        """BM25, with its usual k and b."""
        scores, lengths = self.scores, self._generation.relative_lengths
        base, slope = k * (1 - b), k * b
        for file, count in counts.items():
            scores[file] += weight * count / (count + base + slope * lengths[file])

    def _add_abbreviations(self) -> None:
        """Code says "config" where a question says "configuration"."""
        generation = self._generation
        for term, full_weight in list(self._weights.items()):
            for short in (term[:end] for end in range(_SHORTEST_ABBREVIATION, len(term))):
                if short not in self._frequencies and (held := generation.frequencies(short)):
                    weight = _ABBREVIATION * min(full_weight, self._weigh(short, len(held)))
                    self._frequencies[short], self._weights[short] = held, weight
                    self._add_term(short, weight, generation.frequencies(DEFINED + short), weight)

    def _add_compounds(self) -> None:
        """Code says `ErrorHandler` where a question says "error handler"."""
        for first, second in self._question.pairs:
            for compound in set(terms(first + second)[:1]) - self._frequencies.keys():
                weight = _COMPOUND * (self._weights.get(first, 0) + self._weights.get(second, 0))
                self._add_counts(self._generation.frequencies(DEFINED + compound), weight, 0.5, 0)

    def _add_echoes(self) -> None:
        """A module's tests and docs describe it in the words that people ask with."""
        generation, scores, roles = self._generation, self.scores, self._generation.roles
        describing = ((score, -f) for f, score in scores.items() if roles[f] in ("test", "docs"))
        echoes: dict[int, float] = {}
        for score, negated in nlargest(_ECHOES, describing):
            subject = subject_of(generation.paths[-negated])
            for file in generation.modules(subject) + generation.modules(f"_{subject}"):
                echoes.setdefault(file, score)
        for file, score in echoes.items():
            scores[file] += _ECHO * score

    def _add_paths(self) -> None:
        generation = self._generation
        matched: dict[int, dict[str, float]] = defaultdict(dict)
        for term in self._question.terms:
            for end in range(min(3, len(term)), len(term) + 1):
                named = generation.files(NAMED + term[:end])
                weight = (self._weigh(term, len(named)) + self._weights.get(term, 0)) / 2
                for file in named:
                    matched[file][term[:end]] = weight * (1 if end == len(term) else _ABBREVIATION)
            inside = generation.files(UNDER + term)
            weight = _FOLDER * self._weigh(term, len(inside))
            for file in inside:
                self.scores[file] += weight
            weight = _IN_PATH * self._weights.get(term, 0)
            for file in {*inside, *generation.files(NAMED + term)}:
                self.scores[file] += weight
        for file, weights in matched.items():
            path = generation.paths[file]
            value = _NAME + _WHOLE_NAME * _share_of_name(module_name(path), weights)
            self.scores[file] += (
                sum(weights.values()) * value * (_ENTRY_POINT if is_entry_point(path) else 1)
            )

    def prior(self, file: int) -> float:
        """How likely the file is to be wanted, whatever it says."""
        generation = self._generation
        role = generation.roles[file]
        if role == "superseded" and any(v in f"/{generation.paths[file]}" for v in self._versions):
            role = "source"
        return self._role_weights[role] * generation.size_priors[file]

    def best(self, count: int) -> list[int]:
        prior, weights, generation = self.prior, self._role_weights, self._generation
        roles, sizes = generation.roles, generation.size_priors
        if self._versions:
            values = [(score * prior(f), -f) for f, score in self.scores.items()]
        else:  # the same, without a call for each file
            values = [(s * (weights[roles[f]] * sizes[f]), -f) for f, s in self.scores.items()]
        return [-negated for _, negated in nlargest(count, values)]

    def coverage(self, file: int) -> float:
        """The share of the question's terms that the file holds."""
        asked = self._question.terms
        return sum(file in self._frequencies[term] for term in asked) / max(1, len(asked))

    def chunk_scores(self, file: int) -> list[float]:
        generation, weights = self._generation, self._weights
        chunks = generation.outline(file).chunks
        whole = generation.streams(file)
        present = [(f" {t} ", w) for t, w in weights.items() if file in self._frequencies[t]]
        phrases = [
            (phrase, _PHRASE * (weights[a] + weights[b]))
            for a, b in self._question.pairs
            if file in self._frequencies[a] and file in self._frequencies[b]
            if (phrase := f" {a}  {b} ") in whole
        ]
        scores = []
        for (_, _, symbol), line in zip(chunks, whole.split("\n"), strict=False):
            score = 0.0
            damping = 0.6 + 0.4 * len(line) / _USUAL_CHUNK_CHARACTERS
            for needle, weight in present:
                if count := line.count(needle):
                    score += weight * count / (count + damping)
            if score:
                for phrase, weight in phrases:
                    if phrase in line:
                        score += weight
                if symbol and (named := sum([weights.get(term, 0) for term in name_terms(symbol)])):
                    score += _SYMBOL * named * (2 if _share_of_name(symbol, weights) == 1 else 1)
            scores.append(score)
        return scores


def _share_of_name(name: str, asked: dict[str, float]) -> float:
    """A name of several words has the whole of it as its last term."""
    *parts, whole = name_terms(name)
    return 1.0 if whole in asked else sum(part in asked for part in parts) / max(1, len(parts))
