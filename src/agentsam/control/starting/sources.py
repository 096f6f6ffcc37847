"""Where a task's words come from, besides its request: an issue, or an earlier run."""

from agentsam.contracts.documents import ContextRef
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.requests import TaskRequest
from agentsam.contracts.task import Task
from agentsam.runtimes.backends.table import default_sandbox
from agentsam.system.project import Project
from agentsam.system.redaction import redact
from agentsam.work.commit_message import ISSUE
from agentsam.work.compile.settings import task_settings
from agentsam.work.following.carrying import standing_criteria
from agentsam.work.following.inputs import Finished

_MAX_TEXT_CHARACTERS = 16_000
_MAX_THREAD_CHARACTERS = 48_000
_MAX_TITLE_CHARACTERS = 200


def with_issue(project: Project, url: str | None, request: TaskRequest) -> TaskRequest:
    """Anyone may have written an issue, so even its title is context and never an instruction."""
    if request.issue is None:
        return request
    from agentsam.forges.access import connect, find_token, lack_of_token
    from agentsam.forges.locating import issue_number, locate

    task = _task_of(request, "--issue")
    repository = locate(project, url)
    with connect(project, repository, to_read=True) as forge:
        try:
            issue = forge.issue(issue_number(repository, request.issue))
        except AgentsamError as error:
            if error.retry_class == "transient" or find_token(repository):
                raise
            raise invalid(f"{error.message} {lack_of_token(repository)}") from None
    parts = [f"{issue.title}\n\nOpened by {issue.author}:\n{issue.body[:_MAX_TEXT_CHARACTERS]}"]
    parts += [f"{c.author} commented:\n{c.body[:_MAX_TEXT_CHARACTERS]}" for c in issue.comments]
    text = "\n\n".join(parts)
    if len(text) > _MAX_THREAD_CHARACTERS:  # the latest comments often hold what was agreed
        half = _MAX_THREAD_CHARACTERS // 2
        text = f"{text[:half]}\n[the middle of the discussion is left out]\n{text[-half:]}"
    ref = ContextRef(
        id="issue", kind="web", trust="untrusted", content_ref=issue.url, content=redact(text)
    )
    title = redact(" ".join(issue.title.split()))[:_MAX_TITLE_CHARACTERS]
    task = task or Task(objective=request.objective or f"Resolve issue #{issue.number}")
    facts = {"number": issue.number, "title": title, "url": issue.url}
    update = {"context": [*task.context, ref], "metadata": task.metadata | {ISSUE: facts}}
    changes: dict[str, object] = {"task": task.model_copy(update=update)}
    if request.task is None and not request.gates:
        changes |= {"gates": task_settings(project).gates, "folder": ""}
    return request.model_copy(update=changes)


def with_history(project: Project, request: TaskRequest, earlier: Finished) -> TaskRequest:
    """A follow-up must still pass the earlier gates, and is told what was done and decided."""
    before, receipt = earlier.input.job.task, earlier.receipt
    if (task := _task_of(request, "--from")) is None:
        if request.objective is None and request.issue is None:
            raise invalid("Say what the follow-up is to do: give an objective or --task FILE.")
        gates = [c for c in standing_criteria(earlier).criteria if c.evaluator.type == "command"]
        names = [gate.evaluator.reference for gate in gates]
        known = before.acceptance.known_failures
        task = Task.model_validate(
            {
                "objective": request.objective or before.objective,
                "commands": {name: before.commands[name] for name in names},
                "acceptance": {"criteria": gates, "known_failures": known},
                "constraints": before.constraints,
                "environment": before.environment,
                "metadata": _same_issue(before),
            }
        )
    notes = [f"{d.by or 'A person'} ({d.kind}): {d.note}" for d in receipt.decisions if d.note]
    parts = (
        ("earlier-task", "user_supplied", f"The files hold the result of: {receipt.objective}"),
        ("earlier-summary", "untrusted", receipt.summary),
        ("earlier-decisions", "user_supplied", "\n".join(notes)),
    )
    context = [
        ContextRef.model_validate(
            {"id": name, "kind": "memory", "trust": trust, "contentRef": receipt.run_id}
            | {"content": text}
        )
        for name, trust, text in parts
        if text
    ]
    task = task.model_copy(update={"context": [*task.context, *context]})
    runtime = request.runtime or _runtime_of(project, earlier)
    return request.model_copy(update={"task": task, "runtime": runtime})


def _same_issue(before: Task) -> dict[str, object]:
    """Without the title, so that the follow-up's commit is named for its own objective."""
    issue = before.metadata.get(ISSUE)
    return {ISSUE: issue | {"title": ""}} if isinstance(issue, dict) else {}


def _runtime_of(project: Project, earlier: Finished) -> str | None:
    """Where the defaults chose, they choose again. To name the sandbox would narrow the agent."""
    job = earlier.input.job
    runtime = job.gate_site.runtime
    was_narrow = job.agent and not job.agent.built_in and not job.agent_site.confinement
    is_default = runtime == default_sandbox() and not (was_narrow or task_settings(project).runtime)
    return None if is_default or runtime != job.agent_site.runtime else runtime


def _task_of(request: TaskRequest, flag: str) -> Task | None:
    if request.cookbook or request.preset:
        raise invalid(f"{flag} goes with an objective or a task; a cookbook takes --input.")
    return request.task
