"""An App that has agentsam's own workflows."""

import os
import sys
from importlib import import_module
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.engine.app import App, host_of

_PACKAGES = ("engine", "knowledge", "agents", "work", "control")


def with_built_ins(app: App) -> App:
    for package in _PACKAGES:
        for workflow in import_module(f"agentsam.{package}.built_in").WORKFLOWS:
            host_of(app).registry.add(workflow)
    return app


def open_app(reference: str | None = None, project: Path | str = ".") -> App:
    """The project's App, or the user's own, named as MODULE:ATTRIBUTE."""
    return with_built_ins(_load(reference) if reference else App(project=project))


def _load(reference: str) -> App:
    module, _, attribute = reference.partition(":")
    sys.path.insert(0, os.getcwd())
    try:
        app = getattr(import_module(module), attribute or "app")
    except Exception as error:
        raise invalid(
            f"--app {reference} cannot be loaded: {type(error).__name__}: {error}"
        ) from None
    if not isinstance(app, App):
        raise invalid(f"--app {reference} is a {type(app).__name__}, not an agentsam.App.")
    return app
