"""A node gets what its bindings name, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentsam.contracts.documents import TRUST_ORDER, ContextRef, Trust
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.graph import Binding
from agentsam.knowledge.resolver import resolve
from agentsam.system.redaction import redact
from agentsam.trees.snapshots import Snapshots
from agentsam.work.inputs import Output
from agentsam.work.outputs import as_text
from agentsam.work.scope import Scope

MAX_BOUND_BYTES = 256 * 1024


@dataclass(frozen=True)
class Bound:
    name: str
    value: Any
    context: list[ContextRef]
    """The same for a prompt, with provenance and trust."""

    @property
    def trust(self) -> Trust:
        return worst_trust(self.context)


def worst_trust(sources: Sequence[Bound | ContextRef | Output]) -> Trust:
    """An output is believed no more than what it was made from, and never as much as the user."""
    trusts: list[Trust] = ["external", *(source.trust for source in sources)]
    return max(trusts, key=TRUST_ORDER.index)


async def bind(
    scope: Scope, name: str, bindings: list[Binding], tree: str, question: str, quoted: float = 1
) -> list[Bound]:
    """`question` is what a knowledge packet is retrieved for, and `quoted` its share of code."""
    bound = []
    for binding in bindings:
        step = f"{name}/{binding.name}"
        if binding.source == "knowledge":
            # A window is counted in tokens, so this many bytes fill about a quarter of it.
            size = scope.job.agent and scope.job.agent.context_window
            packet = await resolve(
                scope.run, step, question, tree=tree, max_bytes=size or None, quoted=quoted
            )
            bound.append(Bound(binding.name, packet.to_wire()["evidence"], packet.context()))
        else:
            value, ref = await read_source(scope, step, binding.source, tree)
            ref = ref.model_copy(update={"id": binding.name, "content": as_text(value)})
            bound.append(Bound(binding.name, value, [ref] if value not in (None, "") else []))
    return bound


async def read_source(scope: Scope, step: str, source: str, tree: str) -> tuple[Any, ContextRef]:
    """The value, and a reference that says where it came from."""
    task, run = scope.job.task, scope.run
    head, *path = source.split(".")

    def origin(kind: Any, trust: Trust) -> ContextRef:
        return ContextRef(id="source", kind=kind, trust=trust, content_ref=source)

    if source == "task.objective":
        return task.objective, origin("user", "user_supplied")
    if source.startswith("task.inputs."):
        return _field(task.inputs, path[1:], source), origin("user", "user_supplied")
    if source.startswith("task.context."):
        ref = next(ref for ref in task.context if ref.id == ".".join(path[1:]))
        return ref.content, ref
    if source == "evidence":
        return [item.to_wire() for item in scope.evidence], origin("tool", "untrusted")
    if source == "diff":
        trees = scope.start_tree, tree
        text = await run.step(step, _diff, scope.snapshots, *trees, label="Read the change")
        return text, origin("tool", "untrusted")
    if source.startswith("file:"):
        file = source.removeprefix("file:")
        text = await run.step(step, _file, scope.snapshots, tree, file, label=f"Read {file}")
        return text, origin("file", "untrusted")
    output = scope.item if head == "item" else scope.outputs.get(path.pop(0))
    if output is None:
        raise AgentsamError("blocked", f"{source} is needed, but that node did not complete.")
    return _field(output.value, path, source), origin("tool", output.trust)


def _field(value: Any, path: list[str], source: str) -> Any:
    try:
        for part in path:
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, TypeError, ValueError):
        raise AgentsamError("blocked", f"{source} is needed, but there is no such field.") from None
    return value


def _diff(snapshots: Snapshots, old: str, new: str) -> str:
    return _bounded(snapshots.diff(old, new))


def _file(snapshots: Snapshots, tree: str, path: str) -> str:
    content = snapshots.read(tree, path)
    if content is None:
        raise AgentsamError("blocked", f"The file {path} is needed, but the tree has none.")
    return _bounded(content)


def _bounded(content: bytes) -> str:
    text = redact(content[:MAX_BOUND_BYTES].decode("utf-8-sig", "replace"))
    is_cut = len(content) > MAX_BOUND_BYTES
    return f"{text}\n[cut at {MAX_BOUND_BYTES:,} bytes]" if is_cut else text
