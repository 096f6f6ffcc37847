"""What is frozen into a run when it starts, and what its nodes hand to each other."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict

from agentsam.agents.spec import AgentSpec
from agentsam.contracts.documents import OutputType, Trust
from agentsam.contracts.feedback import Evidence
from agentsam.contracts.graph import Node
from agentsam.contracts.proof import Witness
from agentsam.contracts.results import Receipt
from agentsam.contracts.task import Task
from agentsam.engine.hooks.config import Hooks
from agentsam.exam.gates import Gate, Observed
from agentsam.exam.parts import Rules
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.trees.snapshots import Start


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class TaskContext(_Frozen):
    """What all nodes of a task share."""

    task: Task
    """Without its nodes, which are in the graph."""
    agent: AgentSpec | None
    hooks: Hooks
    agent_site: RuntimeSpec
    gate_site: RuntimeSpec
    rules: Rules
    hidden: dict[str, str] = {}
    """The files of each hidden gate."""
    baselines: dict[str, Observed] = {}
    """What each gate did on the starting tree."""
    accepting: str = "work"
    """The node at which a change must be proven."""
    expects_change: bool = False
    keep_green: bool = True
    """A run that was stored without this asks for no witness."""
    unattended: bool = False
    """Nobody is asked: where a person would have to decide, it ends as `needs_human`."""
    is_check: bool = False
    """It judges somebody's change, so tests that failed before were not that change's to mend."""
    fresh: bool = False
    """It reuses nothing that an earlier run saw."""

    def gate(self, name: str) -> Gate:
        return Gate(self.task.commands[name], self.gate_site, self.rules, self.hidden.get(name))


class TaskInput(_Frozen):
    """The argument of a task's run."""

    job: TaskContext
    root: Node
    draft: Receipt
    """The receipt before anything has run. The journal is folded into it."""
    trial: bool = False
    """It is run only to see how it ends, and delivers nothing."""
    first_tree: str | None = None
    """Earlier work to go on from. The result is still judged against the starting tree."""
    chain_start: Start | None = None
    """Of a follow-up: where the first of the runs that it builds on started."""

    @property
    def first_start(self) -> Start:
        """From here to the result is the whole change, which a rebase or a merge must carry."""
        return self.chain_start or self.job.gate_site.start


@dataclass(frozen=True)
class Output:
    """What a node produced."""

    node: str
    type: OutputType
    value: Any
    tree: str
    trust: Trust = "external"
    proof: list[str] = field(default_factory=list)
    """The ids of the passing evidence that the harness saw for it."""
    branches: list["Output"] = field(default_factory=list)
    """Of a fanout. They started from `base`."""
    base: str | None = None
    """Set until the branches' changes have been merged."""
    error: dict[str, str] | None = None
    """Of a branch that failed."""
    failure: str | None = None
    """Why its agent stopped badly."""
    left_behind: list[str] = field(default_factory=list)
    vouched: list[Witness] = field(default_factory=list)
    """The required approvals, reviews, checks and schemas that passed for `tree`."""


class NodeInput(_Frozen):
    """The argument of a child run: one node, and only what that node is bound to."""

    job: TaskContext
    node: Node
    tree: str
    outputs: dict[str, Output]
    evidence: list[Evidence]
    item: Output | None
    suffix: str


class NodeResult(_Frozen):
    """The result of a child run."""

    outputs: dict[str, Output]
    evidence: list[Evidence]


class NodeCall(_Frozen):
    """The one argument of a node's `workflow`. It may also be taken as a plain dict."""

    node: str
    objective: str
    inputs: dict[str, Any]
    tree: str
    site: RuntimeSpec
