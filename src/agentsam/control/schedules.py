"""Schedules, from the text that a command line or a request gives."""

import json
from typing import Any

from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.records import Schedule
from agentsam.engine.app import App, host_of


def add(
    app: App, name: str, cron: str, workflow: str, arguments: list[str], **options: Any
) -> Schedule:
    """The workflow must be loaded, so that a mistake shows now and not at the first tick."""
    known = host_of(app).registry.names()
    if workflow not in known:
        hint = suggestion(workflow, known) or " Name its application with --app."
        raise invalid(f"There is no workflow {workflow!r}.{hint}")
    return app.schedule(name, cron, workflow, *map(_value, arguments), **options)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
