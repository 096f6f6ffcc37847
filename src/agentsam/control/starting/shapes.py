"""What a start becomes: one task, rival attempts, or a pull request around either."""

from dataclasses import dataclass, replace

from agentsam.agents.spec import AgentSpec, choose_agent
from agentsam.contracts.errors import invalid
from agentsam.contracts.following import Base
from agentsam.contracts.policies import Budget
from agentsam.contracts.requests import TaskRequest
from agentsam.control.starting.results import branch_named, proposal
from agentsam.engine.registry import Workflow
from agentsam.system.project import Project
from agentsam.trees.snapshots import Start
from agentsam.work.built_in import ATTEMPTS, PULL_REQUEST, TASK
from agentsam.work.following.inputs import AttemptsInput, Finished, PullRequestInput
from agentsam.work.inputs import TaskInput


@dataclass(frozen=True)
class Shape:
    agents: list[AgentSpec | None]
    """One for each attempt."""
    branch: str | None
    pull_request: PullRequestInput | None
    earlier: Finished | None

    @staticmethod
    def of(
        project: Project, request: TaskRequest, agent: AgentSpec | None, earlier: Finished | None
    ) -> "Shape":
        if request.base and not request.pr:
            raise invalid("--base names the branch that a pull request goes into; give --pr too.")
        branch = request.base or _branch(project, request, earlier)
        pull_request = proposal(project, branch) if request.pr else None
        return Shape(_agents(project, request, agent), branch, pull_request, earlier)

    @property
    def start(self) -> Start | None:
        """Of a follow-up: the earlier result, as its commit holds it."""
        if self.earlier is None:
            return None
        before, commit = self.earlier.input.job.gate_site.start, self.earlier.receipt.result.commit
        return replace(before, tree=self.earlier.tree, head=commit, dirty=[])

    def around(
        self, attempts: list[TaskInput], budget: Budget | None
    ) -> tuple[Workflow, object, Budget | None]:
        """The run's workflow, argument and budget."""
        attempts = [self._with_base(attempt) for attempt in attempts]
        if self.pull_request:
            update = {"attempts": attempts, "deadline": budget and budget.deadline}
            lasting = budget and replace(budget, deadline=None)
            return PULL_REQUEST, self.pull_request.model_copy(update=update), lasting
        if attempts[1:]:
            return ATTEMPTS, AttemptsInput(attempts=attempts), budget
        return TASK, attempts[0], budget

    def _with_base(self, task_input: TaskInput) -> TaskInput:
        start, earlier = task_input.job.gate_site.start, self.earlier
        base = Base(
            branch=self.branch,
            commit=start.head,
            uncommitted=bool(start.dirty),
            follows=earlier.receipt.run_id if earlier else None,
        )
        decisions = earlier.receipt.decisions if earlier else []
        draft = task_input.draft.model_copy(update={"base": base, "decisions": decisions})
        chain_start = earlier.input.first_start if earlier else None
        return task_input.model_copy(update={"draft": draft, "chain_start": chain_start})


def _branch(project: Project, request: TaskRequest, earlier: Finished | None) -> str | None:
    if earlier:
        return earlier.base_branch
    if request.repository:
        return request.repository.partition("#")[2] or None
    return branch_named(project, "HEAD")


def _agents(
    project: Project, request: TaskRequest, usual: AgentSpec | None
) -> list[AgentSpec | None]:
    others = [
        choose_agent(project, model=name) if ":" in name else choose_agent(project, name=name)
        for name in request.attempt_agents
    ]
    turns = [usual, *others]
    count = request.attempts or len(turns)
    if count < len(turns):
        raise invalid(f"--attempts {count} is too few for {len(turns)} agents.")
    if count > 1 and usual is None:
        raise invalid("This task needs no agent, so its attempts would all be the same.")
    return [turns[number % len(turns)] for number in range(count)]
