"""Schedules, from the text that a command line or a request gives."""

import json
from typing import Any

from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.records import Schedule
from agentsam.engine import codec
from agentsam.engine.app import App, host_of


def add(
    app: App, name: str, cron: str, workflow: str, arguments: list[str], **options: Any
) -> Schedule:
    """The workflow must be loaded, so that a mistake shows now and not at the first tick."""
    known = host_of(app).registry.names()
    if workflow not in known:
        hint = suggestion(workflow, known) or " Name its application with --app."
        raise invalid(f"There is no workflow {workflow!r}.{hint}")
    function = host_of(app).registry.find(workflow).function
    try:
        kinds = codec.argument_types(function, 1 + len(arguments))[1:]
    except TypeError as error:
        raise invalid(f"The arguments do not fit {workflow}: {error}.") from None
    return app.schedule(name, cron, workflow, *map(_value, arguments, kinds), **options)


def _value(text: str, kind: Any) -> Any:
    """A version such as 1.20 stays text where the workflow asks for text."""
    try:
        return text if kind is str else json.loads(text)
    except ValueError:
        return text
