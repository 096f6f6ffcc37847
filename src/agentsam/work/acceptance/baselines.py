"""A gate's run on a starting tree serves every task and check that would only repeat it."""

import asyncio
import json
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from agentsam.engine import codec
from agentsam.engine.host import current_host
from agentsam.engine.step_context import current_step
from agentsam.exam.gates import Gate, Observed, Trial, observe, site_for
from agentsam.runtimes.environments.fingerprint import fingerprint
from agentsam.store import blobs, journal, step_rows
from agentsam.store.database import Tx
from agentsam.store.reading import known
from agentsam.system.headroom import measuring
from agentsam.system.project import Project


async def observe_start(project: Project, gate: Gate, *, fresh: bool) -> Observed:
    """Inside the step that records it. The output becomes an artifact of that step's name."""
    step, database = current_step(), current_host().database
    key = await asyncio.to_thread(_key, project.root, gate)
    if key and not fresh and (earlier := await asyncio.to_thread(database.read, _earlier, key)):
        seen, printed = earlier
        step.attach(step.name, printed)
        return seen
    trial = Trial(gate.site.start.tree, on_printed=partial(step.attach, step.name))
    async with measuring() as headroom:
        seen = await observe(project, gate, trial)
    seen.left_room, seen.took_kilobytes = headroom.is_ample, headroom.took_kilobytes
    # A status above 128 is a signal, and says more about the machine than about the tree.
    if key and seen.exit_code is not None and 0 <= seen.exit_code < 128 and not seen.obstacle:
        step.record(known.MARK, key)
    return seen


def _key(root: Path, gate: Gate) -> str | None:
    """Without isolation a gate sees home, /tmp and local services, which agents can reach."""
    site = site_for(gate.command, gate.site)
    if not site.is_isolated or gate.command.host or not (environment := fingerprint(root, site)):
        return None
    facts = [
        site.start.tree,
        site.start.head,
        gate.command.to_wire(),
        gate.hidden_files,
        gate.rules.allow_edit,
        gate.rules.harness_files,
        environment,
    ]
    return sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _earlier(tx: Tx, key: str) -> tuple[Observed, bytes] | None:
    run_id, step = known.latest(tx, key) or ("", None)
    row = step_rows.find(tx, run_id, step) if step else None
    if not (row and row.state == "done" and row.value):
        return None
    seen: Observed = codec.decode(blobs.unpack(tx, row.value), Observed)
    return replace(seen, seen_by=run_id), journal.artifact_content(tx, run_id, row.name) or b""
