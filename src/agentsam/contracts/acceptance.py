"""What makes work acceptable, and how often it may be revised."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from agentsam.contracts.documents import Document, Id, Text, TextOrDocument
from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.places import Folder
from agentsam.contracts.values import milliseconds

MAX_REVISIONS = 100


def _duration(value: float | str) -> float | str:
    try:
        milliseconds(value)
    except AgentsamError as error:
        raise ValueError(error.message) from None
    return value


Span = Annotated[float | str, AfterValidator(_duration)]
"""Seconds, or text such as "15m"."""


class Command(TextOrDocument):
    """A shell command, run in a clean checkout. A plain string stands for `run`."""

    run: Text
    folder: Folder = ""
    """Where it runs, relative to the top of the checkout."""
    timeout: Span = "30m"
    report: str | None = None
    """The JUnit XML file that it writes. pytest's is collected without being named."""
    hidden: str | None = None
    """A folder whose files only this gate's checkout receives. The agent learns pass or fail."""
    network: bool = False
    secrets: list[str] = []
    """Names of environment variables that it may see."""
    host: bool = False
    """Run it in the user's own folder, unsandboxed, with the work as $AGENTSAM_COMMIT."""

    @property
    def script(self) -> str:
        """`run`, for a shell that starts at the top. Status 126 says that it could not start."""
        if not self.folder:
            return self.run
        return f"cd {shlex.quote(f'./{self.folder}')} || exit 126\n{self.run}"

    @property
    def shown(self) -> str:
        return f"{self.run} (in {self.folder}/)" if self.folder else self.run

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"run": data} if isinstance(data, str) else data


class Evaluator(Document):
    type: Literal["command", "schema", "check", "review", "human"]
    command_ref: str | None = None
    schema_ref: str | None = None
    rubric_ref: str | None = None
    node_ref: str | None = None
    """A node inside the judged one that gives feedback: a program for a check, an agent for a
    review. It runs again after each revision."""
    aspect: str | None = None
    """With `nodeRef`: the one of its `scores` that decides, in place of its verdict."""

    @property
    def reference(self) -> str:
        return self.command_ref or self.schema_ref or self.rubric_ref or self.node_ref or ""

    @model_validator(mode="after")
    def _has_its_reference(self) -> Self:
        wanted = {"command": "commandRef", "schema": "schemaRef", "review": "rubricRef"}
        wanted |= {"check": "nodeRef"} | ({"review": "nodeRef"} if self.node_ref else {})
        if self.aspect and not self.node_ref:
            raise ValueError("an aspect goes with a nodeRef")
        given = {key for key in ("rubricRef", *wanted.values()) if key in self.to_wire()}
        if given != ({wanted[self.type]} if self.type in wanted else set()):
            raise ValueError(
                f"a {self.type} evaluator takes {wanted.get(self.type, 'no reference')}"
            )
        return self


class Criterion(Document):
    id: Id
    description: str = ""
    evaluator: Evaluator
    required: bool = True
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Its share in the advisory score."""


class Acceptance(Document):
    criteria: list[Criterion] = []
    allow_edit: list[str] = []
    """Protected files that the work may change, as gitignore patterns."""
    keep_green: bool = False
    """The work is meant to change no behaviour, so it needs no witness."""
    known_failures: list[Text] = []
    """Tests that fail on the starting tree and may go on failing."""
    timeout: Span | None = None
    """How long a person has to decide."""


class RubricCriterion(Document):
    id: Id
    description: Text
    required: bool = True
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1


class Rubric(Document):
    schema_id: Literal["agentsam.rubric.v1"] = Field(default="agentsam.rubric.v1", alias="schema")
    id: str = ""
    version: int = 1
    description: str | None = None
    criteria: Annotated[list[RubricCriterion], Field(min_length=1)]


class Reviewer(Document):
    rubric_ref: str
    persona: str | None = None


class FeedbackPolicy(Document):
    reviewers: list[Reviewer] = []
    """Their findings can ask for a revision, but they are no criteria."""
    revise_on: list[Literal["warning", "error", "critical", "acceptance_failure"]] = [
        "error",
        "critical",
        "acceptance_failure",
    ]
    max_revisions: Annotated[int, Field(ge=0, le=MAX_REVISIONS)] = 2
    require_new_evidence_after_revision: bool = True
    """If false, a revision that changes nothing reuses the gates' earlier results."""
    stop_on_repeated_failure: bool = False
