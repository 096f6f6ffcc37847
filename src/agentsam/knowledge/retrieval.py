"""Runs the lanes in order, and packs what they found into a bounded packet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.knowledge.checkout import Checkout
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.packet import Evidence, Packet
from agentsam.knowledge.question import Question, read_question
from agentsam.knowledge.ranking import Ranking
from agentsam.system.project import Project
from agentsam.system.redaction import redact

LANES = ("exact", "dependency", "memory", "lexical", "semantic", "managed", "related")
_WEAK_COVERAGE = 0.5
_RELATED_CHUNKS = 3
_RECEIPT_QUERY_CHARACTERS = 2000
_SMALLEST_EXCERPT_BYTES = 200


@dataclass
class Retrieval:
    """One question put to one generation. Use it inside `Checkout.reading`."""

    checkout: Checkout
    generation: Generation
    text: str
    paths: Sequence[str] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    """For the receipt."""
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._question = read_question(self.text)
        self.ranking = Ranking(self.generation, self._question, self.paths)

    @property
    def is_weak(self) -> bool:
        """The question's own words found little."""
        return not self.ranking.is_exact and self.ranking.coverage < _WEAK_COVERAGE

    def packet(self, limit: int, max_bytes: int, without: Collection[str] = ()) -> Packet:
        if limit < 1 or max_bytes < 0:
            raise invalid("A retrieval needs a limit of at least 1, and a size of at least 0.")
        memories = self.checkout.memories.recall(self._question, self.paths)
        for memory in memories:
            for path in memory.paths:
                if (file := self.generation.file_at.get(path)) is not None:
                    bonus = 0.3 / len(memory.paths)
                    self.ranking.add(file, "dependency", f"named in {memory.id}", bonus)
        found = [item for item in self.ranking.evidence(limit) if item.path not in without]
        recalled = [
            Evidence(m.id, 1, m.text.count("\n") + 1, m.text, "memory", "written down earlier")
            for m in self.checkout.memories.recall(self._question, [e.path for e in found[:2]])
        ]
        ordered = found[:1] + recalled + found[1:3] + self._related() + found[3:]
        facts = {"candidates": self.ranking.candidates() + len(recalled), **self.facts}
        if self.warnings:
            facts["warnings"] = self.warnings
        evidence = _fit(ordered, limit, max_bytes)
        return make_packet(self.checkout.repository_id, self.generation, self.text, evidence, facts)

    def _related(self) -> list[Evidence]:
        """Other repositories are asked when the question names one, or finds little here."""
        related = self.checkout.settings.related
        named = [n for n in related if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", self.text, re.I)]
        found = []
        for name in named or (related if self.is_weak else ()):
            try:
                found += self._ask(name, related[name], self._question, name in named)
            except AgentsamError as error:
                self.warnings.append(f"The related repository {name}: {error.message}")
        return found

    def _ask(self, name: str, folder: str, question: Question, named: bool) -> list[Evidence]:
        other = related_checkout(self.checkout.project, folder)
        other.update()
        with other.reading() as generation:
            assert generation
            ranking = Ranking(generation, question, ())
            if not (named or ranking.is_exact or ranking.coverage >= _WEAK_COVERAGE):
                return []
            reason = f"in the related repository {name}"
            return [
                replace(
                    item, path=f"{folder.rstrip('/')}/{item.path}", lane="related", reason=reason
                )
                for item in ranking.evidence(_RELATED_CHUNKS)
            ]


def related_checkout(project: Project, folder: str) -> Checkout:
    root = (project.root / folder).resolve()
    if not root.is_dir():
        raise invalid(f"{root} is not a folder.")
    return Checkout(Project(root))


def _fit(found: list[Evidence], limit: int, max_bytes: int) -> list[Evidence]:
    """No one excerpt takes more than half of a packet that has others to hold."""
    kept: list[Evidence] = []
    room = max_bytes
    # One pass for all, since each reads the whole environment. Indexed text holds no NUL.
    texts = redact("\0".join(item.text.replace("\0", " ") for item in found)).split("\0")
    for item, text in zip(found, texts, strict=False):
        allowed = min(room, max(max_bytes // 2, _SMALLEST_EXCERPT_BYTES))
        if len(text.encode()) > allowed:
            if not allowed or (kept and allowed < _SMALLEST_EXCERPT_BYTES):
                continue
            cut = text.encode()[:allowed].decode(errors="ignore")
            text = cut.rpartition("\n")[0] or cut
            item = replace(item, end_line=item.start_line + text.count("\n"))
        if text and len(kept) < limit:
            kept.append(item if text == item.text else replace(item, text=text))
            room -= len(text.encode())
    return kept


def make_packet(
    repository_id: str,
    generation: Generation | None,
    question: str,
    evidence: list[Evidence],
    facts: dict[str, Any],
) -> Packet:
    lanes = {item.lane for item in evidence}.union(facts.get("lanes", ()))
    query = redact(question[: 2 * _RECEIPT_QUERY_CHARACTERS])[:_RECEIPT_QUERY_CHARACTERS]
    receipt = {
        "repositoryId": repository_id,
        "generationId": generation.id if generation else "",
        **({"merkleRoot": generation.merkle_root} if generation else {}),
        "query": query.encode(errors="replace").decode(),
        "outcome": "READY",
        "candidates": 0,
        "selected": len(evidence),
        "bytesInjected": sum(len(item.text.encode()) for item in evidence),
        "embeddingCalls": 0,
        "cacheHits": 0,
        **facts,
        "lanes": [lane for lane in LANES if lane in lanes],
        "evidenceRefs": [item.ref for item in evidence],
    }
    return Packet(evidence, receipt)
