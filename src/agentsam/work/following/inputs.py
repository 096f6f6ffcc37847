"""The arguments of the runs that are made of tasks."""

from pydantic import BaseModel, ConfigDict

from agentsam.contracts.results import Receipt
from agentsam.contracts.values import Duration
from agentsam.forges.records import ForgeRepository
from agentsam.forges.settings import ForgeSettings
from agentsam.work.inputs import TaskInput


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finished(_Frozen):
    """A task that has ended."""

    input: TaskInput
    receipt: Receipt

    @property
    def tree(self) -> str:
        return self.receipt.result.tree or self.input.job.gate_site.start.tree

    @property
    def base_branch(self) -> str | None:
        return self.receipt.base.branch if self.receipt.base else None


class AttemptsInput(_Frozen):
    attempts: list[TaskInput]
    """They share a starting tree, and differ at most in their agent."""


class PullRequestInput(_Frozen):
    repository: ForgeRepository
    base_branch: str
    settings: ForgeSettings
    deadline: Duration | None = None
    """Of each task. The pull request itself has none."""
    attempts: list[TaskInput] = []
    """The work that is still to do, as one task or as rivals."""
    finished: Finished | None = None
    """Or else the work that has been done."""
