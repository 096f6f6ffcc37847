"""The settings of a check: the base's exam, with no permission that the checkout does not give.

The base may be a stranger's commit, and the checkout may hold a stranger's change. So what reaches
outside the private copy holds only where both give it. Any key that is not listed here as part of
the exam counts as a permission.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from agentsam.runtimes.backends.table import BACKENDS
from agentsam.runtimes.settings import RuntimeSettings
from agentsam.system.project import SETTINGS_FILE

Table = dict[str, Any]
_EXAM = {
    "task": ("gates", "allowedit", "keepgreen", "knownfailures", "maxrevisions", "runtime"),
    "commands": ("run", "folder", "timeout", "report"),
    "runtimes": ("image", "engine"),
}
_SETS = ("expose", "secrets", "readable", "writable")
_LIMITS = ("memory_mb", "processes")


@dataclass
class Permitted:
    settings: Table = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    """The keys that the base has, and that do not hold as it has them."""

    @property
    def caveats(self) -> list[str]:
        if not self.withheld:
            return []
        return [
            f"The base's {', '.join(self.withheld)} did not hold in full: a check has only the"
            f" permissions that {SETTINGS_FILE} gives in your checkout too."
        ]


def permitted(base: Table, own: Table, asked: Collection[str]) -> Permitted:
    """`asked` are the gates that the user has named."""
    found, own_task = Permitted(), _table(own, "task")
    found.settings = {name: base[name] for name in _EXAM if name in base}
    for name in ("task", "runtimes"):
        if table := _table(base, name):
            found.settings[name] = _narrowed(found, name, table, _table(own, name))
    _choose_runtime(found, own_task.get("runtime"))
    if commands := _table(base, "commands"):
        # The checkout may have a command that publishes. That is no leave to run it as a gate.
        allowed = [*asked, *_list(own_task, "gates")]
        used = asked or _list(_table(base, "task"), "gates")
        found.settings["commands"] = {
            name: command
            if name in allowed and command == _table(own, "commands").get(name)
            else _narrowed(found if name in used else Permitted(), f"commands.{name}", command, {})
            for name, command in commands.items()
        }
    return found


def _narrowed(found: Permitted, place: str, base: Any, own: Table) -> Any:
    if not isinstance(base, dict):
        return base
    kept: Table = {}
    for key, value in base.items():
        is_exam = key.replace("_", "").lower() in _EXAM[place.partition(".")[0]]
        if is_exam or value == own.get(key) or _is_no_wider(key, value, own):
            kept[key] = value
            continue
        found.withheld.append(f"{place}.{key}")
        if key in _SETS and isinstance(value, list):
            kept[key] = [item for item in value if item in _list(own, key)]
    return kept


def _is_no_wider(key: str, value: Any, own: Table) -> bool:
    if key in _LIMITS:
        most = own.get(key, getattr(RuntimeSettings, key))
        is_number = isinstance(value, int) and isinstance(most, int)
        return is_number and (most == 0 or 0 < value <= most)
    if key in _SETS and isinstance(value, list):
        return all(item in _list(own, key) for item in value)
    return value is False or value == []


def _choose_runtime(found: Permitted, own: Any) -> None:
    """Where the two differ it is the base's if that isolates, and else the default."""
    task = found.settings.get("task", {})
    if not isinstance(task, dict) or (wanted := task.get("runtime")) == own:
        return
    isolating = [name for name, backend in BACKENDS.items() if backend.is_isolated]
    if wanted in isolating:
        return
    if wanted:
        found.withheld.append("task.runtime")
    found.settings["task"] = {key: value for key, value in task.items() if key != "runtime"}


def _table(settings: Table, key: str) -> Table:
    return value if isinstance(value := settings.get(key), dict) else {}


def _list(table: Table, key: str) -> list[Any]:
    return value if isinstance(value := table.get(key), list) else []
