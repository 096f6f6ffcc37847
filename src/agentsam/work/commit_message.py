"""A commit message as a person would write it: what was done, why, and what shows that it works."""

import re
import textwrap

from agentsam.contracts.proof import Proof
from agentsam.contracts.task import Task
from agentsam.system.redaction import redact

ISSUE = "forgeIssue"
"""In a task's metadata: the `number`, `title` and `url` of the issue that it is for."""
_WIDTH = 72
_MAX_SUMMARY_CHARACTERS = 2000
_FEWEST_SUMMARY_WORDS = 4  # "Done." tells a reader nothing
# A forge acts on these, and git on a line of dashes or a trailer; an agent's words must not.
_CLOSING = re.compile(
    r"\b((?:clos|fix|resolv)\w*:?\s+)(?=\S*(?:#|/issues/)\d)|^-{3,}.*|^[\w-]+-(?:by|run):.*",
    re.IGNORECASE | re.MULTILINE,
)


def subject_of(task: Task) -> str:
    return _split(_purpose(task))[0]


def listed_as(task: Task) -> str:
    """For people who look for a run. No agent is given it, since it may hold an issue's title."""
    title = issue_title(task)
    return (f"{task.objective} ({title})" if title else task.objective)[:500]


def issue_title(task: Task) -> str:
    issue = task.metadata.get(ISSUE)
    title = issue.get("title") if isinstance(issue, dict) else None
    return title.strip() if isinstance(title, str) else ""


def closing_line(task: Task) -> str | None:
    issue = task.metadata.get(ISSUE)
    return f"Closes #{issue['number']}." if isinstance(issue, dict) and "number" in issue else None


def task_message(task: Task, summary: str | None, proof: Proof | None, run_id: str) -> str:
    return commit_message(_purpose(task), summary, proof, run_id, closing_line(task))


def commit_message(
    purpose: str, summary: str | None, proof: Proof | None, run_id: str, closing: str | None = None
) -> str:
    subject, rest = _split(purpose)
    account = _defused((summary or "").strip())
    if len(account) > _MAX_SUMMARY_CHARACTERS:
        account = account[:_MAX_SUMMARY_CHARACTERS].rpartition(" ")[0] + " ..."
    if len(account.split()) < _FEWEST_SUMMARY_WORDS:
        account = ""
    body = [_wrapped(part) for part in (rest, account, proof and proof.sentence) if part]
    return redact("\n\n".join(filter(None, [subject, *body, closing, f"Agentsam-Run: {run_id}"])))


def _purpose(task: Task) -> str:
    return _defused(issue_title(task)) or task.objective


def _split(text: str) -> tuple[str, str]:
    """The first sentence as a subject, and the rest. One that is cut is repeated whole."""
    first, *rest = re.split(r"(?<=\w\w[.!?])\s+(?=[A-Z])|\n", text.strip(), maxsplit=1)
    subject = first.strip().lstrip("# ").removesuffix(".")
    if len(subject) <= _WIDTH:
        return subject, "".join(rest).strip()
    return subject[: _WIDTH - 2].rsplit(" ", 1)[0] + "...", text.strip()


def _defused(text: str) -> str:
    return _CLOSING.sub(lambda found: f"{found[1]}issue " if found[1] else "", text)


def _wrapped(text: str) -> str:
    """Line by line, so that lists keep their shape. What is indented is code, and stays."""
    fill = textwrap.TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False).fill
    lines = text.strip().splitlines()
    return "\n".join(line if line.startswith((" ", "\t")) else fill(line) for line in lines)
