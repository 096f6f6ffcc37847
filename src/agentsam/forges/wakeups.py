"""The events by which a forge's webhook wakes a pull request. They carry nothing: it looks."""

from typing import Any

_SUBJECTS = (
    ("pull_request", "number"),
    ("issue", "number"),
    ("check_run", "head_sha"),
    ("check_suite", "head_sha"),
    ("sha",),
    ("ref",),
)


def wakeup_key(repository: str, subject: object) -> str:
    """`subject` is a pull request's number, a commit, or a branch as refs/heads/NAME."""
    return f"forge:{repository.lower()}:{subject}"[:200]


def key_of_delivery(payload: Any) -> str | None:
    repository = _field(payload, ("repository", "full_name"))
    subject = next(filter(None, (_field(payload, path) for path in _SUBJECTS)), None)
    return wakeup_key(repository, subject) if repository and subject else None


def _field(value: Any, path: tuple[str, ...]) -> str | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return str(value) if isinstance(value, str | int) and str(value).isprintable() else None
