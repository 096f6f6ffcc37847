"""Ready-made checks for `run.poll`, and background commands.

    await run.poll("up", pollers.http_status, "http://localhost:8000/health")

A check's arguments are stored with the run, so name a token's variable, never the token.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import AgentsamError, http_failure, invalid
from agentsam.contracts.values import Duration, milliseconds
from agentsam.engine.run import Run
from agentsam.engine.step_context import current_step
from agentsam.system import background
from agentsam.system.process import CommandResult, run_command, shell
from agentsam.system.redaction import redact

__all__ = [
    "CommandResult",
    "command_exits",
    "file_exists",
    "http_status",
    "json_field",
    "start_background",
    "wait_for_background",
]

_MAX_OUTPUT_BYTES = 64 * 1024
_HTTP_SECONDS = 30
_UNBOUNDED = "36500d"  # the supervisor enforces the command's timeout, and its loss is noticed


async def command_exits(
    command: str | list[str], status: int = 0, cwd: Path | str | None = None
) -> CommandResult | None:
    """Answers when a shell command, or a list of arguments, exits with `status`."""
    folder = Path(cwd) if cwd else None
    result = await run_command(_argv(command), cwd=folder, max_output=_MAX_OUTPUT_BYTES)
    return _redacted(result) if result.exit_code == status else None


def file_exists(path: Path) -> Path | None:
    return path if path.exists() else None


def http_status(url: str, status: int = 200, token_variable: str | None = None) -> int | None:
    """Answers when a GET returns `status`."""
    response = _get(url, token_variable)
    if response.status_code == status:
        return status
    _raise_if_refused(response)
    return None


def json_field(
    url: str, field: str, values: list[Any] | None = None, token_variable: str | None = None
) -> Any:
    """Answers with the whole document once `field` is one of `values`, or else is set at all.

    `field` is a dotted path, such as "jobs.0.state".
    """
    response = _get(url, token_variable)
    _raise_if_refused(response)
    if not response.is_success:
        return None
    try:
        value = document = response.json()
    except ValueError:
        raise AgentsamError("upstream_invalid_response", f"{url} did not send JSON.") from None
    try:
        for part in field.split("."):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, TypeError, ValueError):
        return None
    ready = value is not None and value is not False if values is None else value in values
    return document if ready else None


def _get(url: str, token_variable: str | None) -> Any:
    import httpx

    if token_variable and token_variable not in os.environ:
        raise AgentsamError("auth_missing", f"The worker has no variable {token_variable}.")
    headers = {"Authorization": f"Bearer {os.environ[token_variable]}"} if token_variable else {}
    try:
        return httpx.get(url, headers=headers, timeout=_HTTP_SECONDS)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol) as error:
        raise invalid(f"{url!r} cannot be polled: {error}") from None
    except httpx.TransportError as error:
        raise AgentsamError("transport_unreachable", f"{url}: {error}") from None


def _raise_if_refused(response: Any) -> None:
    """Asking again would not mend a refusal. An overload counts against the poll's breaker."""
    status = response.status_code
    failure = http_failure(status, f"{response.url} answered {status}.", response.headers)
    if failure.code != "execution_failed":  # such as a 404, for a page that is still to come
        raise failure


async def start_background(
    run: Run,
    name: str,
    command: str | Sequence[str],
    *,
    cwd: Path | str | None = None,
    env: Mapping[str, str] | None = None,
    timeout: Duration = "24h",
    max_output: int = _MAX_OUTPUT_BYTES,
) -> None:
    """Start a command that outlives the worker, once. It is killed at `timeout` or the run's end.

    `env` is its whole environment, and is not stored. A retry of the run starts the command
    again unless its end had been recorded.
    """
    if run._execution.is_done(_end_of(name)):
        return
    folder, argv, seconds = _folder(run, name), _argv(command), milliseconds(timeout) / 1000

    def start() -> None:
        place = {"cwd": cwd and str(cwd), "env": None if env is None else dict(env)}
        background.start(folder, argv=argv, timeout=seconds, max_output=max_output, **place)
        if current_step().cancelled.is_set():  # the cleanup may have come and gone
            background.remove(folder)

    await run.defer(f"{name}:stop", background.remove, folder)
    await run.step(f"{name}:start:{run.id}", start, label=f"Start {name}")


async def wait_for_background(run: Run, name: str, *, max_interval: Duration = 10) -> CommandResult:
    """The exit status and capped output. Raises `supervisor_lost` if there will never be one."""
    result: CommandResult = await run.poll(
        _end_of(name),
        _background_ended,
        _folder(run, name),
        interval=0.2,
        max_interval=max_interval,
        timeout=_UNBOUNDED,
    )
    return result


def _background_ended(folder: Path) -> CommandResult | None:
    result = background.result(folder)
    return result and _redacted(result)


def _end_of(name: str) -> str:
    return f"{name}:end"


def _folder(run: Run, name: str) -> Path:
    digest = sha256(f"{run.id}\0{name}".encode()).hexdigest()[:32]
    return run.project.ensure_state() / "background" / digest


def _argv(command: str | Sequence[str]) -> list[str]:
    if not command:
        raise invalid("The command is empty.")
    return shell(command) if isinstance(command, str) else [str(part) for part in command]


def _redacted(result: CommandResult) -> CommandResult:
    return replace(result, output=redact(result.output))
