"""A request to start a task: the flags of `agentsam run start`, as a document."""

from typing import Annotated, Any

from pydantic import Field, JsonValue

from agentsam.contracts.acceptance import MAX_REVISIONS
from agentsam.contracts.documents import Document, Text
from agentsam.contracts.places import Folder, Pattern
from agentsam.contracts.task import Task

MAX_ATTEMPTS = 16


class TaskRequest(Document):
    """Everything but `task` is shorthand that adds to it, or stands for it."""

    objective: Text | None = None
    task: Task | None = None
    task_file: str | None = None
    """Where the repository holds `task`. That file is protected like the tests."""
    cookbook: str | None = None
    preset: str | None = None
    inputs: dict[str, JsonValue] = {}
    gates: list[Text] = []
    folder: Folder = ""
    """Where the shell commands in `gates` run. A named command has a folder of its own."""
    allow_edit: list[Pattern] = []
    keep_green: bool = False
    known_failures: list[Text] = []
    max_revisions: Annotated[int, Field(ge=0, le=MAX_REVISIONS)] | None = None
    approve: bool = False
    model: str | None = None
    base_url: str | None = None
    agent: str | None = None
    agent_command: str | None = None
    runtime: str | None = None
    repository: Text | None = None
    """A git URL or a path, with "#BRANCH" if wanted. Without one it is the project."""
    issue: Text | None = None
    """The number or URL of an issue to take the task from. Its text is untrusted."""
    pr: bool = False
    """Push the result, open a pull request, and follow it."""
    base: Text | None = None
    """The branch that the pull request goes into. By default the one that is checked out."""
    from_run: Text | None = None
    """The accepted run on whose result this one starts."""
    attempts: Annotated[int, Field(ge=1, le=MAX_ATTEMPTS)] | None = None
    attempt_agents: Annotated[list[Text], Field(max_length=MAX_ATTEMPTS - 1)] = []
    """Outside agents' names or PROVIDER:MODEL. The attempts take turns, after the usual agent."""
    run_id: str | None = None
    """Repeating the request returns the earlier run, and any other request is refused."""
    metadata: dict[str, Any] = {}
