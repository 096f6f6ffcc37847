"""The machines that this user has enrolled. They are the user's own, so no project names them."""

import contextlib
import fcntl
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from agentsam.contracts.errors import invalid


@dataclass(frozen=True)
class Machine:
    name: str
    destination: str
    identity: str | None = None
    ssh_config: str | None = None
    python: str | None = None
    descriptor: dict[str, Any] = field(default_factory=dict)
    """Its `agentsam.runtime.v1`, as it was found at enrolment."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", self.name):
            raise invalid(f"{self.name!r} cannot be a name: use a-z, 0-9, '-' and '_'.")
        if not re.fullmatch(r"[\w\[][\w.@:/\[\]%+-]*", self.destination):
            raise invalid(
                f"{self.destination!r} is not a destination: give [USER@]HOST or"
                " ssh://[USER@]HOST[:PORT]."
            )


def enrolled() -> dict[str, Machine]:
    from pydantic import TypeAdapter, ValidationError  # slow to load, and seldom needed

    from agentsam.system.authored_json import parse_json

    try:
        written = parse_json(_file().read_bytes(), _file())
        machines = TypeAdapter(list[Machine]).validate_python(written["machines"])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise invalid(
            f"{_file()} is not a list of machines ({reason}); mend or remove it."
        ) from None
    return {machine.name: machine for machine in machines}


@contextlib.contextmanager
def editing_machines() -> Iterator[dict[str, Machine]]:
    file = _file()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            machines = enrolled()
            yield machines
            draft = file.with_suffix(".draft")
            listed = [asdict(machines[name]) for name in sorted(machines)]
            draft.write_text(json.dumps({"machines": listed}, indent=2) + "\n")
            draft.replace(file)
    except OSError as error:
        raise invalid(f"{file} cannot be written: {error.strerror}.") from None


def _file() -> Path:
    from platformdirs import user_config_path

    return user_config_path("agentsam") / "machines.json"
