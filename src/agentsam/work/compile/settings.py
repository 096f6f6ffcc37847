"""The [task] and [commands] sections of agentsam.toml."""

from typing import Annotated

from pydantic import Field

from agentsam.contracts.acceptance import MAX_REVISIONS, Command
from agentsam.contracts.documents import Text
from agentsam.contracts.places import Pattern
from agentsam.contracts.task import Environment
from agentsam.system.project import Project


class TaskSettings(Environment):
    """What a task gets where it says nothing itself."""

    gates: list[Text] = []
    """Shell commands, or names under [commands]."""
    allow_edit: list[Pattern] = []
    keep_green: bool = False
    known_failures: list[Text] = []
    max_revisions: Annotated[int, Field(ge=0, le=MAX_REVISIONS)] | None = None
    runtime: str | None = None


def task_settings(project: Project) -> TaskSettings:
    return project.section("task", TaskSettings)


def named_commands(project: Project) -> dict[str, Command]:
    return project.section("commands", dict[str, Command])
