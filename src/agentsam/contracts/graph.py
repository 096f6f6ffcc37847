"""`agentsam.workgraph.v1`: typed nodes, their bindings and how they are composed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from agentsam.contracts.acceptance import Acceptance, Criterion, Evaluator, FeedbackPolicy, Span
from agentsam.contracts.documents import Document, Id, OutputContract, OutputType
from agentsam.contracts.policies import Budget

Strategy = Literal["execute", "sequence", "fanout", "reduce", "review"]
Kind = Literal[
    "analysis", "research", "code", "transform", "tool", "test", "review", "approval", "aggregate"
]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Fact = str | bool | int | float
Facts = Annotated[
    dict[str, Fact],
    BeforeValidator(
        lambda facts: dict.fromkeys(map(str, facts), True) if isinstance(facts, list) else facts,
        json_schema_input_type=dict[str, Fact] | list[str],
    ),
]
"""A list of names stands for those facts being true."""


class Binding(Document):
    name: Id
    source: str = Field(alias="from")
    """task.objective, task.inputs.KEY, task.context.ID, nodes.ID, item, knowledge, diff, evidence
    or file:PATH. A node's output and an item can be followed by .FIELD."""
    type: OutputType | None = None
    """What the source must produce."""


class WorkBudget(Document):
    max_model_calls: Count | None = None
    max_tool_calls: Count | None = None
    max_embedding_calls: Count | None = None
    max_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    max_child_runs: Count | None = None
    max_parallel_children: Positive | None = None
    deadline: Span | None = None

    def to_budget(self) -> Budget:
        return Budget(**{name: getattr(self, name) for name in WorkBudget.model_fields})


class Wait(Document):
    """One thing to wait for. `{{name}}` in an event, file or url stands for that input."""

    event: str | None = None
    duration: Span | None = None
    until: str | None = None
    """An ISO 8601 time with its offset."""
    command: str | None = None
    """A commandRef, polled in the project's folder until it exits 0."""
    file: str | None = None
    url: str | None = None
    field: str | None = None
    """With `url`: a dotted path in the JSON reply, which must be `equals` or else truthy."""
    equals: JsonValue = None
    interval: Span = 5.0
    timeout: Span | None = None

    @model_validator(mode="after")
    def _waits_for_one_thing(self) -> Self:
        kinds = ("event", "duration", "until", "command", "file", "url")
        if sum(getattr(self, kind) is not None for kind in kinds) != 1:
            raise ValueError(f"a wait takes exactly one of {', '.join(kinds)}")
        return self


class Action(Document):
    """One thing that a plan can do: a command, or else an agent's `objective`."""

    id: Id
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1
    preconditions: Facts = {}
    effects: Facts
    execution: Literal["inline", "queue"] = "inline"
    """A queued action is a child run."""
    wait_for: str | None = None
    """An event that must come before its effects count."""
    command: str | None = None
    objective: str = ""


class Plan(Document):
    state: Facts = {}
    goal: Facts
    actions: list[Action]
    max_replans: Annotated[int, Field(ge=0, le=100)] = 3


class Composition(Document):
    """The settings of fanout, reduce and planning, which a task and a node share."""

    over: str | None = None
    """A source of a list, as in a binding. The one nested node runs for each `item`."""
    concurrency: Positive | None = None
    failure_policy: Literal["fail_fast", "collect_all", "minimum_success"] = "fail_fast"
    minimum_success: Positive | None = None
    conflict_policy: Literal["surface", "prefer_evidence", "request_review"] | None = None
    plan: Plan | None = None
    budget: WorkBudget | None = None


class Execution(Composition):
    command: str | None = None
    """A commandRef. It gets the inputs in $AGENTSAM_INPUTS and may write $AGENTSAM_OUTPUT."""
    workflow: str | None = None
    """A registered workflow that does the node's work, as a child run."""
    wait: Wait | None = None
    """After the command, if there is one."""
    deferred: bool = False
    """It runs only for the criteria that name it, once the cheaper ones have not failed."""
    decompose: bool = False
    """Of a sequence with no nodes: an agent splits the objective into nodes, which then run."""
    tools: list[str] | None = None
    """The only tools that the built-in agent has here. "mcp" stands for those of MCP servers."""
    persona: str | None = None
    instructions: list[str] = []
    max_repairs: Annotated[int, Field(ge=0, le=10)] = 2
    """How often an agent may mend an output that does not fit its contract."""


class Node(Document):
    id: Id
    strategy: Strategy = "execute"
    kind: Kind | None = None
    """Left out, it follows from the rest: a command or a wait is a tool, and a leaf is code."""
    objective: str = ""
    inputs: list[Binding] | None = None
    """Left out: the task's objective and context, the nodes that it follows, and knowledge."""
    output: OutputContract | None = None
    acceptance: Acceptance | None = None
    depends_on: list[str] = []
    execution: Execution = Execution()
    feedback: FeedbackPolicy | None = None
    nodes: list[Node] = []
    metadata: dict[str, Any] = {}

    @property
    def output_type(self) -> OutputType:
        return self.output.type if self.output else "none"

    @property
    def is_agent(self) -> bool:
        """Whether an agent, and not a program or a person, does this node's own work."""
        policy = self.execution
        if self.strategy != "execute" or policy.command or policy.workflow or policy.wait:
            return False
        return self.kind in ("analysis", "research", "code", "transform", "review")

    @property
    def writes(self) -> bool:
        """Whether the files that its own work changes are kept."""
        return self.kind == "code" or self.output_type == "change"

    @property
    def criteria(self) -> list[Criterion]:
        """Its acceptance criteria, and the one that a test or an approval stands for."""
        criteria = list(self.acceptance.criteria) if self.acceptance else []
        if self.kind == "test":
            gate = Evaluator(type="command", command_ref=self.execution.command)
            criteria.append(Criterion(id=self.id[:64], description=self.objective, evaluator=gate))
        if self.kind == "approval":
            person = Evaluator(type="human")
            criteria.append(
                Criterion(id=self.id[:64], description=self.objective, evaluator=person)
            )
        return criteria

    @property
    def reviews(self) -> bool:
        """Whether an agent reviews its result."""
        by_rubric = any(criterion.evaluator.type == "review" for criterion in self.criteria)
        return by_rubric or bool(self.feedback and self.feedback.reviewers)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.nodes:
            yield from child.walk()


class WorkGraph(Document):
    schema_id: Literal["agentsam.workgraph.v1"] = Field(
        default="agentsam.workgraph.v1", alias="schema"
    )
    id: str = "graph"
    nodes: Annotated[list[Node], Field(min_length=1)]
