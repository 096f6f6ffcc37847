"""An App that has agentsam's own workflows."""

import os
import sys
from importlib import import_module
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.control.starting.replication import join_fleet
from agentsam.engine.app import App, host_of
from agentsam.engine.registry import Workflow

_PACKAGES = ("knowledge", "agents", "work", "catalog", "control")


def built_ins() -> list[Workflow]:
    modules = [import_module(f"agentsam.{package}.built_in") for package in _PACKAGES]
    return [workflow for module in modules for workflow in module.WORKFLOWS]


def with_built_ins(app: App) -> App:
    for workflow in built_ins():
        host_of(app).registry.add(workflow)
    join_fleet(host_of(app))
    return app


def open_app(reference: str | None = None, project: Path | str = ".") -> App:
    """The project's App, or the user's own, named as MODULE:ATTRIBUTE."""
    return with_built_ins(_load(reference) if reference else App(project=project))


def open_existing_app(reference: str | None = None) -> App:
    """For a command that needs earlier runs. A store left in a plain folder makes it a project."""
    app = open_app(reference)
    project = host_of(app).project
    if not (reference or project.exists or os.environ.get("AGENTSAM_DATABASE_URL")):
        raise invalid(
            f"{project.root} is not in a project, so it has no runs; go to your repository."
        )
    return app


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
