"""`agentsam.skill.v1` and `agentsam.cookbook.v1`."""

from typing import Literal

from pydantic import Field

from agentsam.contracts.documents import Document, Id, Text


class SkillInputs(Document):
    required: list[str] = []
    optional: list[str] = []


class SkillTools(Document):
    required: list[str] = []


class SkillOutputs(Document):
    schema_id: str = Field(alias="schema")


class SkillAcceptance(Document):
    rubric: str | None = None


class Skill(Document):
    schema_id: Literal["agentsam.skill.v1"] = Field(default="agentsam.skill.v1", alias="schema")
    id: Id
    name: Text
    version: int = 1
    objective: Text
    inputs: SkillInputs = SkillInputs()
    tools: SkillTools = SkillTools()
    outputs: SkillOutputs | None = None
    acceptance: SkillAcceptance = SkillAcceptance()
    constraints: list[str] = []


class CookbookStep(Document):
    id: Id
    skill: str
    depends_on: list[str] = []


class CookbookAcceptance(Document):
    require: list[str] = []


class Cookbook(Document):
    schema_id: Literal["agentsam.cookbook.v1"] = Field(
        default="agentsam.cookbook.v1", alias="schema"
    )
    id: Id
    version: int = 1
    inputs: list[str] = []
    steps: list[CookbookStep]
    acceptance: CookbookAcceptance = CookbookAcceptance()
