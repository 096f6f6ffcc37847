"""`knowledge.resolve`, before a model is called, and the write-back after acceptance."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agentsam.contracts.errors import AgentsamError, classify
from agentsam.contracts.usage import Usage
from agentsam.engine.registry import Workflow
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.knowledge import workflows
from agentsam.knowledge.built_in import EMBED, INDEX
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.memory import MAX_NOTE_BYTES
from agentsam.knowledge.packet import Packet
from agentsam.knowledge.payoff import RETRIEVED
from agentsam.knowledge.retrieval import Retrieval, make_packet
from agentsam.knowledge.survey import SourceSurvey
from agentsam.system.project import Project

if TYPE_CHECKING:
    from agentsam.knowledge.semantic.lane import SemanticLane

_LIMIT = 20
_INLINE_BYTES = 256 * 1024  # less new content than this is not worth a run of its own
_PARSED = ("filesParsed", "chunksParsed")
_EMBEDDING_WAIT = "10m"
_WRITE_BACK_WAIT = "1m"


@dataclass(frozen=True)
class _Request:
    project: Project
    tree: str | None
    question: str
    paths: Sequence[str]
    max_bytes: int | None
    quoted: float


@dataclass(frozen=True)
class _Check:
    outcome: str
    semantic: bool = False
    """Whether that lane is configured."""


@dataclass(frozen=True)
class _Need:
    indexed: dict[str, Any]
    outcome: str = "READY"
    question: Usage | None = None
    """What embedding the question would cost, if that is of use."""


async def resolve(
    run: Run,
    name: str,
    question: str,
    *,
    tree: str | None = None,
    paths: Sequence[str] = (),
    max_bytes: int | None = None,
    quoted: float = 1,
) -> Packet:
    """Evidence from `tree` of the snapshots, or from the working folder. It never fails the run."""
    request = _Request(run.project, tree, question, paths, max_bytes, quoted)
    check = await run.step(f"{name}.check", _check, request, label="Check the index")
    facts: dict[str, Any] = {"preflight": check.outcome, "warnings": []}
    facts |= dict.fromkeys(_PARSED, 0)
    if check.outcome == "INDEX_REQUIRED":
        with contextlib.suppress(AgentsamError):  # retrieval tries again, and finds out why
            _count_parsed(facts, await _child(run, f"{name}.index", INDEX, tree))
    if check.semantic:
        try:
            await _prepare_semantic(run, name, request, facts)
        except AgentsamError as error:
            facts["warnings"].append(error.message)
    return await run.step(f"{name}.retrieve", _retrieve, request, facts, label="Retrieve")


def _count_parsed(facts: dict[str, Any], report: dict[str, Any]) -> None:
    for name in _PARSED:
        facts[name] += report[name]


async def _child(
    run: Run, name: str, workflow: Workflow, tree: str | None, timeout: str | None = None
) -> Any:
    """A child, so that the run's budget covers it and a foreground command works it."""
    child = await run.spawn(
        name, workflow.name, tree, relationship="optional", queue=workflow.queue
    )
    return await run.join(child, timeout=timeout)


async def _prepare_semantic(run: Run, name: str, request: _Request, facts: dict[str, Any]) -> None:
    need = await run.step(f"{name}.need", _need, request, label="Check the semantic lane")
    _count_parsed(facts, need.indexed)
    if facts["preflight"] == "READY":
        facts["preflight"] = need.outcome
    if need.outcome == "SEMANTIC_REQUIRED":
        done = await _child(run, f"{name}.embed", EMBED, request.tree, _EMBEDDING_WAIT)
        facts |= {key: done[key] for key in ("embeddingCalls", "chunksEmbedded")}
    if need.question:
        label = "Embed the question"
        await run.step(f"{name}.question", _ask, request, label=label, reserve=need.question)
        facts["embeddingCalls"] = facts.get("embeddingCalls", 0) + 1


def _check(request: _Request) -> _Check:
    try:
        checkout = IndexedFolder(request.project, request.tree)
        semantic = checkout.settings.semantic is not None
        if not checkout.database.generations():
            return _Check("INDEX_REQUIRED", semantic)
        size = 0
        survey = SourceSurvey(checkout.database, checkout.source)
        for _, content, _ in survey.new_content():
            if (size := size + len(content)) > _INLINE_BYTES:
                return _Check("INDEX_REQUIRED", semantic)
    except Exception:
        return _Check("UNAVAILABLE")
    return _Check("READY", semantic)


@contextlib.contextmanager
def _semantic(
    checkout: IndexedFolder, request: _Request
) -> Iterator[tuple[Retrieval, "SemanticLane"]]:
    from agentsam.knowledge.semantic.lane import SemanticLane

    with checkout.reading() as generation:
        if not generation:
            raise AgentsamError("index_unavailable", "The generation was pruned.")
        retrieval = Retrieval(checkout, generation, request.question, request.paths)
        yield retrieval, SemanticLane(checkout, generation)


def _need(request: _Request) -> _Need:
    from agentsam.knowledge.semantic import providers, search

    checkout = IndexedFolder(request.project, request.tree)
    indexed = workflows.update_in_step(checkout).to_wire()
    with _semantic(checkout, request) as (retrieval, lane):
        if not retrieval.wants_meaning:
            return _Need(indexed)
        missing = len(lane.missing())
        outcome = search.need(retrieval.ranking) if missing else "READY"
        usable = outcome == "SEMANTIC_REQUIRED" or missing < len(lane.places)
        if lane.knows(request.question) or not usable:
            return _Need(indexed, outcome)
        return _Need(indexed, outcome, providers.estimate(lane.settings, len(request.question)))


def _ask(request: _Request) -> None:
    step = current_step()
    step.report_usage(Usage())  # a refused call costs nothing
    with _semantic(IndexedFolder(request.project, request.tree), request) as (_, lane):
        try:
            step.report_usage(lane.embed_question(request.question))
        except AgentsamError as error:  # the other lanes are a better answer than a long wait
            raise AgentsamError(error.code, error.message, retry_class="terminal") from None


def _retrieve(request: _Request, facts: dict[str, Any]) -> Packet:
    checkout = IndexedFolder(request.project)
    try:
        packet = _search(IndexedFolder(request.project, request.tree), request, dict(facts))
    except Exception as error:  # work goes on without knowledge, and the receipt says why
        facts = facts | {"outcome": "UNAVAILABLE", "warnings": [classify(error).message]}
        packet = make_packet(checkout.repository_id, None, request.question, [], facts)
    receipt = packet.receipt
    label = f"{receipt['selected']} excerpts, {receipt['bytesInjected']:,} bytes"
    current_step().record(RETRIEVED, f"{label} ({receipt['outcome']})", {"receipt": receipt})
    return packet


def _search(checkout: IndexedFolder, request: _Request, facts: dict[str, Any]) -> Packet:
    size = checkout.settings.packet_bytes if request.max_bytes is None else request.max_bytes
    source, failure = None, None
    try:
        report = workflows.update_in_step(checkout)
        _count_parsed(facts, report.to_wire())
        facts["cacheHits"] = max(0, report.files - facts["filesParsed"])
    except AgentsamError as error:
        failure = error
        with checkout.explained():
            source = checkout.database.likeliest_source(checkout.source.name)
    with checkout.reading(source) as generation:
        if not generation:
            raise failure or AgentsamError("index_unavailable", "The generation was pruned.")
        outdated: set[str] = set()
        if failure:
            changes = checkout.changes(generation)
            outdated = {*changes.changed, *changes.removed}
            facts |= {"outcome": "STALE_BUT_USABLE", "warnings": [failure.message]}
        retrieval = Retrieval(checkout, generation, request.question, request.paths)
        return retrieval.packet(
            _LIMIT, size, facts, without=outdated, in_run=True, quoted=request.quoted
        )


async def write_back(
    run: Run,
    name: str,
    *,
    objective: str,
    tree: str,
    changed: Sequence[str],
    evidence: Sequence[dict[str, Any]],
) -> None:
    """Remember accepted work, and index its tree. It never fails the run."""
    with contextlib.suppress(AgentsamError):
        facts = run.project, objective, tree, changed, evidence
        label = "Write back what was proven"
        has_vectors = await run.step(f"{name}.remember", _remember, *facts, label=label)
        await run.on_prune(f"{name}.forget", workflows.release_record, run.id)
        await _child(run, f"{name}.index", INDEX, tree)
        if has_vectors:
            await _child(run, f"{name}.embed", EMBED, tree, _WRITE_BACK_WAIT)


def _remember(
    project: Project,
    objective: str,
    tree: str,
    changed: Sequence[str],
    evidence: Sequence[dict[str, Any]],
) -> bool:
    """Returns whether there are vectors to keep up to date."""
    step, checkout = current_step(), IndexedFolder(project)
    lines = [f"Accepted as tree {tree[:12]}, which may not have been applied: {objective[:500]}"]
    if changed:
        lines.append(f"Changed: {', '.join(changed[:20])}")
    lines += dict.fromkeys(filter(None, map(_describe, evidence)))
    text = "\n".join(lines).encode(errors="replace")[: MAX_NOTE_BYTES // 2].decode(errors="ignore")
    checkout.memories.add(step.run_id, text, changed, about=objective[:MAX_NOTE_BYTES])
    step.record("knowledge.written_back", "", {"paths": list(changed), "evidence": len(evidence)})
    if not checkout.settings.semantic:
        return False
    from agentsam.knowledge.semantic.cache import VectorCache

    return bool(VectorCache(checkout.folder, checkout.settings.semantic).keys())


def _describe(evidence: dict[str, Any]) -> str:
    keys = ("kind", "status", "summary", "ref")
    return " ".join(str(evidence[key])[:200] for key in keys if evidence.get(key))
