"""What the catalog holds: skills, cookbooks, presets, and the fixtures and baselines that judge."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from agentsam.contracts.acceptance import Command, FeedbackPolicy
from agentsam.contracts.documents import Document, Id, Text, TextOrDocument
from agentsam.contracts.graph import Positive, WorkBudget

Capability = Literal[
    "filesystem.read", "filesystem.write", "terminal.exec", "network", "user.ask", "agents", "mcp"
]


class Input(TextOrDocument):
    """A plain string stands for `name`."""

    name: Id
    description: str = ""
    type: Literal["text", "list", "number", "flag", "duration"] = "text"
    default: JsonValue = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class SkillInputs(Document):
    required: list[Input] = []
    optional: list[Input] = []


class SkillTools(Document):
    required: list[Capability] = ["filesystem.read"]
    """All that it may do. Without filesystem.write, no change of its own is kept."""
    programs: list[Text] = []
    """Programs that must be on the PATH."""


class SkillOutputs(Document):
    form: Literal["agentsam.feedback.v1", "claims", "json", "text"] = Field(alias="schema")
    json_schema: dict[str, JsonValue] | None = None


class SkillAcceptance(Document):
    rubric: str | None = None
    """What the skill's feedback scores. Other output is reviewed against it."""
    review: str | None = None
    """A rubric for an agent, which judges after the skill's program has."""


class SkillExecution(Document):
    """What does the work. With none of the first five, it is an agent that follows SKILL.md."""

    check: str | None = None
    """One of the built-in programs."""
    workflow: str | None = None
    command: Command | None = None
    """`run`, or an item of `secrets`, may be `{{input}}`."""
    gate: Command | None = None
    """A command whose exit status is the verdict."""
    decompose: bool = False
    reads: list[Literal["evidence", "diff"]] = []

    @property
    def has_program(self) -> bool:
        return bool(self.check or self.workflow or self.command or self.gate)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        ways = self.check, self.workflow, self.command, self.gate, self.decompose
        if sum(map(bool, ways)) > 1:
            raise ValueError("give at most one of check, workflow, command, gate and decompose")
        return self


class Skill(Document):
    schema_id: Literal["agentsam.skill.v1"] = Field(default="agentsam.skill.v1", alias="schema")
    id: Id
    name: Text
    version: Positive = 1
    objective: Text
    inputs: SkillInputs = SkillInputs()
    tools: SkillTools = SkillTools()
    outputs: SkillOutputs | None = None
    acceptance: SkillAcceptance = SkillAcceptance()
    constraints: list[str] = []
    execution: SkillExecution = SkillExecution()
    metadata: dict[str, Any] = {}

    @property
    def writes(self) -> bool:
        return "filesystem.write" in self.tools.required


class CookbookAcceptance(Document):
    require: list[str] | None = None
    """Steps, or criteria of their rubrics, that must pass. Left out: every step."""


class CookbookStep(Document):
    """A skill, a reduce of the steps that it depends on, an approval, or a group of steps."""

    id: Id
    title: str | None = None
    skill: str | None = None
    reduce: Literal["surface", "prefer_evidence", "request_review"] | None = None
    approval: Text | None = None
    """What a person is asked, once every other criterion has passed."""
    steps: list[CookbookStep] = []
    """They are judged, and revised, before the cookbook goes on."""
    depends_on: list[str] = []
    given: dict[str, JsonValue] = Field(default={}, alias="with")
    """Fixed values for the skill's inputs. The others are inputs of the cookbook."""
    uses: dict[Id, str] = {}
    """Inputs that come from earlier steps, as nodes.STEP or nodes.STEP.FIELD."""
    over: str | None = None
    """Such a source of a list. The skill runs for each item, in parallel."""
    when: str | None = None
    """An input that must be set; file:INPUT, whose file must exist; or "package", for a Python or
    npm package at `package_path`."""
    unless: str | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(map(bool, (self.skill, self.reduce, self.approval, self.steps))) != 1:
            raise ValueError("a step takes exactly one of skill, reduce, approval and steps")
        return self


class Cookbook(Document):
    schema_id: Literal["agentsam.cookbook.v1"] = Field(
        default="agentsam.cookbook.v1", alias="schema"
    )
    id: Id
    name: str = ""
    version: Positive = 1
    description: str = ""
    inputs: list[Input] = []
    """One with no default is required. `request` is the run's objective."""
    steps: Annotated[list[CookbookStep], Field(min_length=1)]
    then: list[CookbookStep] = []
    """Steps that run, in order, only after the work is accepted."""
    acceptance: CookbookAcceptance = CookbookAcceptance()
    feedback: FeedbackPolicy = FeedbackPolicy()
    budget: WorkBudget | None = None
    concurrency: Positive | None = None
    failure_policy: Literal["fail_fast", "collect_all"] = "fail_fast"
    metadata: dict[str, Any] = {}


class Preset(Document):
    schema_id: Literal["agentsam.preset.v1"] = Field(default="agentsam.preset.v1", alias="schema")
    id: Id
    version: Positive = 1
    description: str = ""
    cookbook: str
    """The one that it runs, unless --cookbook names another with the same inputs."""
    inputs: dict[str, JsonValue] = {}
    require: list[str] = []
    """Added to what the cookbook requires."""
    gates: list[Text] = []
    feedback: FeedbackPolicy | None = None
    budget: WorkBudget | None = None
    metadata: dict[str, Any] = {}


class Expectation(Document):
    accepted: bool
    findings: list[str] = []
    """Categories that must be reported."""
    absent: list[str] = []


class Fixture(Document):
    """A small project, and what a run on it must end with."""

    schema_id: Literal["agentsam.fixture.v1"] = Field(default="agentsam.fixture.v1", alias="schema")
    id: Id
    version: Positive = 1
    description: str = ""
    objective: str | None = None
    cookbook: str | None = None
    preset: str | None = None
    inputs: dict[str, JsonValue] = {}
    gates: list[Text] = []
    files: dict[str, str]
    expect: Expectation


class Measure(Document):
    value: Annotated[float, Field(allow_inf_nan=False)]
    better: Literal["lower", "higher"] = "lower"


class Baseline(Document):
    """What a command showed on a tree that a person approved as the standard."""

    schema_id: Literal["agentsam.baseline.v1"] = Field(
        default="agentsam.baseline.v1", alias="schema"
    )
    id: Id
    version: Positive = 1
    description: str = ""
    command: Text
    exit_code: int | None = None
    tests: dict[str, Literal["passed", "failed", "skipped"]] | None = None
    executed: int | None = None
    metrics: dict[str, Measure] = {}
