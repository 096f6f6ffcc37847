"""Runs the lanes in order, and packs what they found into a bounded packet."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.packet import Evidence, Packet
from agentsam.knowledge.question import read_question
from agentsam.knowledge.ranking import Ranking
from agentsam.knowledge.settings import LANES
from agentsam.system.project import Project
from agentsam.system.redaction import redact

_MEMORY_BONUS = 0.3
_RELATED_CHUNKS = 3
_QUOTED = 3
_RECEIPT_QUERY_CHARACTERS = 2000
_SMALLEST_EXCERPT_BYTES = 200


class Retrieval:
    """One question put to one generation. Use it inside `Checkout.reading`."""

    def __init__(
        self, checkout: IndexedFolder, generation: Generation, text: str, paths: Sequence[str] = ()
    ) -> None:
        self._checkout = checkout
        self._generation = generation
        self._text = text
        self._paths = paths
        self._question = read_question(text)
        self.ranking = Ranking(generation, self._question, paths, checkout.commits())

    @property
    def wants_meaning(self) -> bool:
        """A question that names its file or symbol gains nothing from a paid lane."""
        return bool(self._question.terms) and not self.ranking.is_exact

    def packet(
        self,
        limit: int,
        max_bytes: int,
        facts: Mapping[str, Any],
        *,
        without: Collection[str] = (),
        in_run: bool = False,
        quoted: float = 1,
    ) -> Packet:
        """`facts` go into the receipt.

        A run pays for each byte in every model turn, so it gets no weak matches; and it embeds only
        in a step that has a reservation. An agent that can read files gets only the `quoted` share
        of the size as code, and pointers to the rest.
        """
        if limit < 1 or max_bytes < 0:
            raise invalid("A retrieval needs a limit of at least 1, and a size of at least 0.")
        facts = {**facts, "lanes": [], "warnings": list(facts.get("warnings", ()))}
        memories = self._checkout.memories
        for memory in memories.recall(self._question, self._paths):
            for path in memory.paths:
                if (file := self._generation.file_at(path)) is not None:
                    bonus = _MEMORY_BONUS / len(memory.paths)
                    self.ranking.add(file, "dependency", f"named in {memory.id}", bonus)
        outside = self._by_meaning(facts, may_embed=not in_run) + self._related(facts["warnings"])
        found = [
            item for item in self.ranking.evidence(limit, trim=in_run) if item.path not in without
        ]
        recalled = [
            Evidence(m.id, 1, m.text.count("\n") + 1, m.text, "memory", "written down earlier")
            for m in memories.recall(self._question, [*self._paths, *(e.path for e in found[:2])])
        ]
        ordered = found[:1] + recalled + found[1:3] + outside + found[3:]
        facts["candidates"] = self.ranking.candidates() + len(recalled) + len(outside)
        if quoted < 1 and max_bytes:
            evidence = _with_pointers(ordered[:limit], max_bytes, int(max_bytes * quoted))
        else:
            evidence = _fit(ordered, limit, max_bytes)
        repository_id = self._checkout.repository_id
        return make_packet(repository_id, self._generation, self._text, evidence, facts)

    def _by_meaning(self, facts: dict[str, Any], may_embed: bool) -> list[Evidence]:
        lanes = self._checkout.settings.lanes
        if not (self.wants_meaning and {"semantic", "managed"}.intersection(lanes)):
            return []
        from agentsam.knowledge.semantic import search

        asked = self._checkout, self.ranking, self._text, facts
        if "semantic" in lanes:
            search.add_semantic(*asked, may_embed)
        return search.add_managed(*asked) if "managed" in lanes else []

    def _related(self, warnings: list[str]) -> list[Evidence]:
        """Other repositories are asked when the question names one, or finds little here."""
        related = self._checkout.settings.related
        named = [n for n in related if re.search(rf"(?<!\w){re.escape(n)}(?!\w)", self._text, re.I)]
        found = []
        for name in named or (related if self.ranking.is_weak else ()):
            try:
                found += self._ask(name, related[name], name in named)
            except AgentsamError as error:
                warnings.append(f"The related repository {name}: {error.message}")
        return found

    def _ask(self, name: str, folder: str, named: bool) -> list[Evidence]:
        other = related_checkout(self._checkout.project, folder)
        other.update()
        with other.reading() as generation:
            assert generation
            ranking = Ranking(generation, self._question, (), other.commits())
            if ranking.is_weak and not named:
                return []
            reason, prefix = f"in the related repository {name}", folder.rstrip("/")
            return [
                replace(item, path=f"{prefix}/{item.path}", lane="related", reason=reason)
                for item in ranking.evidence(_RELATED_CHUNKS)
            ]


def related_checkout(project: Project, folder: str) -> IndexedFolder:
    root = (project.root / folder).resolve()
    if not root.is_dir():
        raise invalid(f"{root} is not a folder.")
    return IndexedFolder(Project(root))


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


def _with_pointers(found: list[Evidence], max_bytes: int, code_bytes: int) -> list[Evidence]:
    """Notes and other repositories are not in the agent's files, so they are always quoted."""
    from agentsam.ecosystems.table import is_test  # slow to load, and a plain search needs none

    elsewhere = [item for item in found if item.lane in ("memory", "related", "managed")]
    here = [item for item in found if item not in elsewhere]
    # The names of failing tests rank their files first, and they would crowd out the code to mend.
    spare_tests = [item for item in here if is_test(item.path)][1:]
    best = sorted(
        [item for item in here if item not in spare_tests][:_QUOTED],
        key=lambda item: is_test(item.path),
    )
    kept = _fit(best, _QUOTED, code_bytes) + _fit(elsewhere, len(found), max_bytes // 2)
    texts = {(item.path, item.start_line): item for item in kept}
    return [
        texts.get((item.path, item.start_line)) or replace(item, text="")
        for item in found
        if item in here or (item.path, item.start_line) in texts
    ]


def make_packet(
    repository_id: str,
    generation: Generation | None,
    question: str,
    evidence: list[Evidence],
    facts: Mapping[str, Any],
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
        "bytesInjected": sum(len(item.injected.encode(errors="replace")) for item in evidence),
        "embeddingCalls": 0,
        "cacheHits": 0,
        "warnings": [],
        **facts,
        "lanes": [lane for lane in LANES if lane in lanes],
        "evidenceRefs": [item.ref for item in evidence],
    }
    return Packet(evidence, receipt)
