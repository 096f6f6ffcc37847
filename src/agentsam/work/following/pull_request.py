"""From a task to a merged pull request.

The run opens the pull request and then loops: look, revise if there is cause, else sleep. All that
it remembers is rebuilt from recorded steps. Each write to the forge looks first whether it has
been made, so a worker may die between any two.
"""

import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeVar

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.following import PullCheck, PullRequest, PullRevision
from agentsam.contracts.policies import Budget, Retry
from agentsam.contracts.records import Outcome
from agentsam.engine.run import Run
from agentsam.forges import branches
from agentsam.forges.access import connect
from agentsam.forges.records import Comment, ForgeRepository, Pull
from agentsam.system.project import Project
from agentsam.trees.refs import is_ancestor
from agentsam.work.built_in import ATTEMPTS, TASK
from agentsam.work.commit_message import subject_of
from agentsam.work.following import revising, watching, wording
from agentsam.work.following.children import count_ending, finished, passed_on
from agentsam.work.following.inputs import AttemptsInput, Finished, PullRequestInput
from agentsam.work.following.revising import Causes
from agentsam.work.following.watching import Sight
from agentsam.work.inputs import TaskInput
from agentsam.work.record import events
from agentsam.work.workflows import release_snapshots

T = TypeVar("T")
_PATIENTLY = Retry(max_attempts=60, initial_delay=2, max_delay="30m")  # about a day of outage
_FIRST_TASK = "task"
_VERDICTS = ("revision_limit", "blocked", "rejected", "needs_human", "agent_failed", "cancelled")


async def pull_request(run: Run, proposal: PullRequestInput) -> PullRequest:
    first = proposal.finished.input if proposal.finished else proposal.attempts[0]
    await run.on_prune("snapshots", release_snapshots, first.job.gate_site.keep)
    done = proposal.finished or await _accepted(run, proposal, _FIRST_TASK, proposal.attempts)
    place = run.project, proposal.repository, proposal.base_branch, done
    moved = await _ask(run, "base", "Fetch the base", revising.on_the_forges_base, *place)
    if moved:
        done = await _accepted(run, proposal, "rebase", [moved])
    result = done.receipt.result
    if not (result.changes and result.branch and result.commit):
        raise AgentsamError("blocked", "The work changed no file, so there is nothing to propose.")
    opening = run.project, proposal, done, result.branch, result.commit, run.id
    pull = await _ask(run, "open", "Open the pull request", _open, *opening)
    salt = await run.step("salt", secrets.token_hex, label="Choose how to sign comments")
    follower = _Follower(run, proposal, done, pull.number, result.branch, salt, {result.commit})
    return await follower.follow()


@dataclass
class _Follower:
    run: Run
    proposal: PullRequestInput
    done: Finished
    """The task whose result was pushed last."""
    number: int
    branch: str
    salt: str
    """In each comment's signature, so that nobody can post one ahead of us."""
    commits: set[str]
    handled: set[str] = field(default_factory=set)
    ignored: list[str] = field(default_factory=list)
    revisions: list[PullRevision] = field(default_factory=list)
    grants: int = 0
    is_refused: bool = False
    """A person said no to more revisions, so the pull request is only watched."""
    looks: int = 0
    journalled: PullRequest | None = None

    @property
    def allowed(self) -> int:
        each = self.proposal.settings.max_revisions
        return each + self.grants * max(each, 1)

    async def follow(self) -> PullRequest:
        while True:
            sight = await self._look()
            state = await self._journal(sight)
            if sight.pull.state == "merged":
                return state
            if sight.pull.state == "closed":
                await self._on_forge(f"closed{self.looks}", "End", _end_if_closed, self.number)
                continue
            causes = await self._causes(sight)
            if self.is_refused or not causes.described():
                await self._sleep(sight)
            elif len(self.revisions) < self.allowed:
                await self._revise(sight, causes)
            else:
                await self._ask_for_more(sight, causes)

    async def _look(self) -> Sight:
        self.looks += 1
        what = self.number, self.branch, self.handled
        sight = await self._on_forge(f"look{self.looks}", "Look at it", watching.look, *what)
        self.handled.update(comment.id for comment in sight.ignored)
        self.ignored += [comment.url for comment in sight.ignored]
        return sight

    async def _causes(self, sight: Sight) -> Causes:
        # What a revision could not mend is tried again only when a person has said something.
        tried = set() if sight.requests else self.handled
        failed = [check for check in sight.checks if check.status == "fail"]
        checks = [check for check in failed if f"{sight.head} {check.name}" not in tried]
        base, conflict = sight.pull.base_branch, None
        if sight.pull.may_conflict and f"{sight.head} conflict" not in tried:
            step = f"conflict{self.looks}", "Try the merge", revising.conflicts, self.branch, base
            conflict = base if await self._on_forge(*step) else None
        return Causes(checks, sight.requests, conflict)

    async def _sleep(self, sight: Sight, **more: Coroutine[Any, Any, Any]) -> tuple[str, Any]:
        run, name, repository = self.run, f"sleep{self.looks}", self.proposal.repository
        check = watching.has_changed, repository, self.number, sight.fingerprint
        polling = watching.poll(run, f"{name}/poll", self.proposal.settings.poll_interval, *check)
        waits = watching.wakeups(run, name, repository, sight)
        return await run.first(name, poll=polling, **waits, **more)

    async def _ask_for_more(self, sight: Sight, causes: Causes) -> None:
        async def ask() -> bool:
            summary = (
                f"{sight.pull.url} has had its {self.allowed} revisions. Allow more, for"
                f" {' and '.join(causes.described())}?"
            )
            try:
                await self.run.approval(f"more{self.looks}", summary)
            except AgentsamError as error:
                if error.code not in ("approval_denied", "external_wait_timeout"):
                    raise
                return False
            return True

        if (name := f"limit{self.allowed}") not in self.handled:
            self.handled.add(name)
            await self._say(name, wording.at_the_limit(self.allowed, self.run.id))
        winner, is_granted = await self._sleep(sight, decided=ask())
        if winner == "decided" and is_granted:
            self.grants += 1
        elif winner == "decided":
            self.is_refused = True

    async def _revise(self, sight: Sight, causes: Causes) -> None:
        run, name = self.run, f"revision{len(self.revisions) + 1}"
        what = self.branch, sight.pull.base_branch, self.done, causes, self.commits
        revision = await self._on_forge(f"{name}/prepare", "Fetch", revising.prepare, *what)
        child = await _spawn(run, self.proposal, name, [revision.task])
        outcome = await self._unless_it_ends(name, child)
        if outcome.error and outcome.error.code not in _VERDICTS:
            raise passed_on(outcome, f"{name}/join")
        made = await run.step(f"{name}/read", finished, child, label="Read its receipt")
        receipt, commit = made.receipt, None
        how: Any = "unchanged"
        if outcome.error:
            how = "not_accepted"
        elif made.tree != revision.head_tree or len(revision.parents) > 1:
            message = wording.revision_message(causes, made)
            making = revising.commit, run.project, revision, made, message
            commit = await run.step(f"{name}/commit", *making, label="Commit")
            pushing = revising.push, self.number, self.branch, commit
            how = await self._on_forge(f"{name}/push", "Push", *pushing)
        if how == "pushed" and commit:
            self.done = made
            self.commits.add(commit)
        pushed = commit if how == "pushed" else None
        self.revisions.append(
            PullRevision(causes=causes.described(), run_id=child, outcome=how, commit=pushed)
        )
        if how != "overtaken" and receipt.stop_reason != "cancelled":
            await self._answer(name, causes, wording.answer(causes, receipt, pushed))
        if how != "overtaken":
            self.handled.update(comment.id for comment in causes.comments)
            self.handled.update(f"{sight.head} {check.name}" for check in causes.checks)
            self.handled.update([f"{sight.head} conflict"] if causes.conflict else [])

    async def _unless_it_ends(self, name: str, child: str) -> Outcome:
        """A revision may wait for a person for days, and the pull request may end meanwhile."""
        run, check = self.run, (watching.has_ended, self.proposal.repository, self.number)
        ended = watching.poll(run, f"{name}/poll", self.proposal.settings.poll_interval, *check)
        joined = run.join_all(f"{name}/wait", [child])
        if await run.first(f"{name}/race", joined=joined, ended=ended) == ("ended", True):
            await run.cancel(child)
        return (await run.join_all(f"{name}/join", [child]))[0]

    async def _answer(self, name: str, causes: Causes, text: str) -> None:
        """Once on each thread, and once in the conversation for whatever has no thread."""
        threads = {(c.thread, c.path, c.line): c for c in causes.comments if c.thread}
        for comment in threads.values():
            await self._say(f"{name}/{comment.id}", text, comment)
        if causes.checks or causes.conflict or any(not c.thread for c in causes.comments):
            await self._say(name, text)

    async def _say(self, name: str, text: str, to: Comment | None = None) -> None:
        signature = sha256(f"{self.salt} {name}".encode()).hexdigest()[:20]
        await self._on_forge(f"{name}/say", "Comment", _say, self.number, signature, text, to)

    async def _on_forge(self, name: str, label: str, function: Callable[..., T], *more: Any) -> T:
        run = self.run
        return await _ask(run, name, label, function, run.project, self.proposal.repository, *more)

    async def _journal(self, sight: Sight) -> PullRequest:
        state = PullRequest(
            repository=self.proposal.repository.name,
            number=self.number,
            url=sight.pull.url,
            state=sight.pull.state,
            branch=self.branch,
            base_branch=sight.pull.base_branch,
            head=sight.head,
            checks=[PullCheck(name=c.name, status=c.status, url=c.url) for c in sight.checks],
            revisions=list(self.revisions),
            max_revisions=self.allowed,
            ignored=list(self.ignored),
        )
        if state != self.journalled:
            name, label = f"state{self.looks}", f"{state.url} is {state.state}"
            await self.run.record(name, events.PULL_REQUEST, label, state.to_wire())
            self.journalled = state
        return state


async def _ask(run: Run, name: str, label: str, function: Callable[..., T], *arguments: Any) -> T:
    return await run.step(name, function, *arguments, label=label, retry=_PATIENTLY)


async def _spawn(run: Run, proposal: PullRequestInput, name: str, attempts: list[TaskInput]) -> str:
    workflow, argument = (
        (ATTEMPTS, AttemptsInput(attempts=attempts)) if attempts[1:] else (TASK, attempts[0])
    )
    metadata = {"objective": attempts[0].job.task.objective[:500]}
    budget = Budget(deadline=proposal.deadline)
    return await run.spawn(name, workflow.name, argument, budget=budget, metadata=metadata)


async def _accepted(
    run: Run, proposal: PullRequestInput, name: str, attempts: list[TaskInput]
) -> Finished:
    child = await _spawn(run, proposal, name, attempts)
    (outcome,) = await run.join_all(f"{name}/join", [child])
    if name == _FIRST_TASK:
        await count_ending(run, outcome)
    if outcome.error:
        raise passed_on(outcome, f"{name}/join")
    return await run.step(f"{name}/read", finished, child, label="Read its receipt")


def _open(
    project: Project,
    proposal: PullRequestInput,
    done: Finished,
    branch: str,
    commit: str,
    run_id: str,
) -> Pull:
    repository = proposal.repository
    there = branches.fetch(project, repository, branch)
    is_pushed = there and is_ancestor(project.root, commit, there)
    if not is_pushed and not branches.push(project, repository, commit, branch):
        raise AgentsamError("conflict", f"The branch {branch} on the forge holds other work.")
    title, body = subject_of(done.input.job.task), wording.description(done, run_id)
    with connect(project, repository) as forge:
        return forge.open_pull(branch, proposal.base_branch, title, body)


def _say(project: Project, repository: ForgeRepository, number: int, *comment: Any) -> None:
    with connect(project, repository) as forge:
        forge.say(number, *comment)


def _end_if_closed(project: Project, repository: ForgeRepository, number: int) -> None:
    """A step, so that a retry goes on if the pull request has been opened again."""
    with connect(project, repository) as forge:
        if (pull := forge.pull(number)).state == "closed":
            raise AgentsamError("rejected", f"{pull.url} was closed without being merged.")
