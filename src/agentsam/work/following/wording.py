"""What we write on a forge."""

from agentsam.contracts.results import Receipt
from agentsam.system.markdown import plain, quoted
from agentsam.system.redaction import redact
from agentsam.work.commit_message import closing_line, commit_message
from agentsam.work.following.inputs import Finished
from agentsam.work.following.revising import Causes

_MARKS = {"pass": "✓", "fail": "✗", "unevaluated": "○"}
_MAX_LISTED = 30
_MAX_SUMMARY_CHARACTERS = 6000


def description(done: Finished, run_id: str) -> str:
    receipt = done.receipt
    checks = [f"{_MARKS[c.status]} {c.summary or c.description}" for c in receipt.criteria]
    decisions = [
        f"{d.kind.replace('_', ' ').capitalize()}, by {d.by or 'a person'}"
        + (f": {d.note}" if d.note else "")
        for d in receipt.decisions
    ]
    parts = [
        _verdict(receipt),
        closing_line(done.input.job.task) or quoted(receipt.objective),
        _account(receipt),
        _list("Checks", checks),
        _list("Decisions", decisions),
        _list("Caveats", receipt.caveats),
        f"Opened by agentsam run `{run_id}` for tree `{receipt.result.tree}`. It revises the"
        " branch when a check fails or someone who may write here comments. It never merges.",
    ]
    return _joined(parts)


def revision_message(causes: Causes, done: Finished) -> str:
    if causes.conflict and not (causes.checks or causes.comments):
        subject = f"Merge {causes.conflict} and resolve the conflict"
    else:
        subject = f"Address {' and '.join(causes.described())}"
    receipt = done.receipt
    return commit_message(subject, receipt.summary, receipt.proof, receipt.run_id)


def answer(causes: Causes, receipt: Receipt, commit: str | None) -> str:
    about = plain(" and ".join(causes.described()))
    if commit:
        return _joined([f"Pushed {commit} for {about}.", _verdict(receipt), _account(receipt)])
    if receipt.stop_reason == "accepted":
        return _joined([f"Nothing was changed for {about}.", _account(receipt)])
    refusal = f"Nothing was pushed for {about}: {plain(receipt.stop_message or '')}"
    return _joined([refusal, _account(receipt), "Another comment or a new push starts again."])


def at_the_limit(count: int, run_id: str) -> str:
    return (
        f"This pull request has had the {count} revisions that it is allowed. To allow as many"
        f" again: `agentsam run approve {run_id}`"
    )


def _verdict(receipt: Receipt) -> str:
    return f"**{plain(receipt.proof.sentence)}**" if receipt.proof else ""


def _account(receipt: Receipt) -> str:
    words = quoted((receipt.summary or "")[:_MAX_SUMMARY_CHARACTERS])
    return words and f"In the agent's own words, which are not evidence:\n\n{words}"


def _list(title: str, items: list[str]) -> str:
    lines = [f"- {plain(' '.join(item.split()))}" for item in items[:_MAX_LISTED]]
    return "\n".join([f"### {title}", "", *lines]) if lines else ""


def _joined(parts: list[str]) -> str:
    return redact("\n\n".join(filter(None, parts)))
