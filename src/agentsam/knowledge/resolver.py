"""`knowledge.resolve`, before a model is called, and the write-back after acceptance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentsam.contracts.errors import AgentsamError, classify
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.knowledge import workflows
from agentsam.knowledge.built_in import INDEX
from agentsam.knowledge.checkout import Checkout
from agentsam.knowledge.indexing import Survey
from agentsam.knowledge.memory import MAX_NOTE_BYTES
from agentsam.knowledge.packet import Packet
from agentsam.knowledge.retrieval import Retrieval, make_packet
from agentsam.system.project import Project

RETRIEVED = "knowledge.retrieved"
_LIMIT = 20
_INLINE_BYTES = 256 * 1024  # less new content than this is not worth a run of its own


@dataclass(frozen=True)
class _Request:
    project: Project
    tree: str | None
    question: str
    paths: Sequence[str]
    max_bytes: int | None


async def resolve(
    run: Run,
    name: str,
    question: str,
    *,
    tree: str | None = None,
    paths: Sequence[str] = (),
    max_bytes: int | None = None,
) -> Packet:
    """Evidence from `tree` of the snapshots, or from the working folder. It never fails the run."""
    request = _Request(run.project, tree, question, paths, max_bytes)
    outcome = await run.step(f"{name}.check", _check, request, label="Check the index")
    facts: dict[str, Any] = {"preflight": outcome}
    if outcome == "INDEX_REQUIRED":
        built = await _index(run, f"{name}.index", tree)
        facts["filesParsed"] = built.get("filesParsed", 0)
    return await run.step(f"{name}.retrieve", _retrieve, request, facts, label="Retrieve")


async def _index(run: Run, name: str, tree: str | None) -> dict[str, Any]:
    """A child, so that a foreground command works it. If it fails, retrieval finds out why."""
    try:
        child = await run.spawn(name, INDEX.name, tree, relationship="optional", queue=INDEX.queue)
    except AgentsamError:
        return {}
    (outcome,) = await run.join_all(f"{name}.wait", [child])
    return dict(outcome.value or {})


def _check(request: _Request) -> str:
    try:
        checkout = Checkout(request.project, request.tree)
        if not checkout.database.value("SELECT 1 FROM generations"):
            return "INDEX_REQUIRED"
        size = 0
        survey = Survey(checkout.database, checkout.source, checkout.source.scan())
        for _, content, _ in survey.new_content():
            if (size := size + len(content)) > _INLINE_BYTES:
                return "INDEX_REQUIRED"
    except Exception:
        return "UNAVAILABLE"
    return "READY"


def _retrieve(request: _Request, facts: dict[str, Any]) -> Packet:
    checkout = Checkout(request.project)
    try:
        packet = _search(Checkout(request.project, request.tree), request, dict(facts))
    except Exception as error:  # work goes on without knowledge, and the receipt says why
        facts = facts | {"outcome": "UNAVAILABLE", "warnings": [classify(error).message]}
        packet = make_packet(checkout.repository_id, None, request.question, [], facts)
    receipt = packet.receipt
    label = f"{receipt['selected']} excerpts, {receipt['bytesInjected']:,} bytes"
    current_step().record(RETRIEVED, f"{label} ({receipt['outcome']})", {"receipt": receipt})
    return packet


def _search(checkout: Checkout, request: _Request, facts: dict[str, Any]) -> Packet:
    size = checkout.settings.packet_bytes if request.max_bytes is None else request.max_bytes
    source, failure = None, None
    try:
        report = workflows.update_in_step(checkout)
        parsed = facts["filesParsed"] = facts.get("filesParsed", 0) + report.files_parsed
        facts["cacheHits"] = report.files - parsed
    except AgentsamError as error:
        failure = error
        source = checkout.database.value(
            "SELECT source FROM heads ORDER BY source = ? DESC, rowid DESC", checkout.source.name
        )
    with checkout.reading(source) as generation:
        if not generation:
            raise failure or AgentsamError("index_unavailable", "The generation was pruned.")
        retrieval = Retrieval(checkout, generation, request.question, request.paths, facts)
        outdated: set[str] = set()
        if failure:
            changes = checkout.changes(generation)
            outdated = {*changes.changed, *changes.removed}
            facts["outcome"] = "STALE_BUT_USABLE"
            retrieval.warnings.append(failure.message)
        return retrieval.packet(_LIMIT, size, outdated)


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
    try:
        facts = run.project, objective, tree, changed, evidence
        await run.step(f"{name}.remember", _remember, *facts, label="Write back what was proven")
    except AgentsamError:
        return
    await _index(run, f"{name}.index", tree)


def _remember(
    project: Project,
    objective: str,
    tree: str,
    changed: Sequence[str],
    evidence: Sequence[dict[str, Any]],
) -> None:
    step = current_step()
    lines = [f"Accepted as tree {tree[:12]}, which may not have been applied: {objective[:500]}"]
    if changed:
        lines.append(f"Changed: {', '.join(changed[:20])}")
    lines += dict.fromkeys(filter(None, map(_describe, evidence)))
    text = "\n".join(lines).encode(errors="replace")[: MAX_NOTE_BYTES // 2].decode(errors="ignore")
    Checkout(project).memories.add(step.run_id, text, changed, about=objective[:MAX_NOTE_BYTES])
    step.record("knowledge.written_back", "", {"paths": list(changed), "evidence": len(evidence)})


def _describe(evidence: dict[str, Any]) -> str:
    keys = ("kind", "status", "summary", "ref")
    return " ".join(str(evidence[key])[:200] for key in keys if evidence.get(key))
