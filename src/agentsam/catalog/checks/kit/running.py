"""Commands that checks run."""

from functools import partial

from agentsam.catalog.checks.kit.report import CheckContext
from agentsam.contracts.acceptance import Command
from agentsam.engine.step_context import current_step
from agentsam.exam.gates import Gate, Observed, Trial, observe
from agentsam.exam.parts import Rules


async def run_gate(check: CheckContext, name: str, command: str, tree: str) -> tuple[Observed, str]:
    """As the harness runs any gate, with the identities of its tests. Also gives its output."""
    gate = Gate(Command(run=command), check.call.site, Rules([command], [], [], []))
    artifact = f"{check.call.node}/{name}"
    trial = Trial(tree, on_printed=partial(current_step().attach, artifact))
    seen = await observe(check.project, gate, trial)
    return seen, current_step().attached(artifact).decode(errors="replace")
