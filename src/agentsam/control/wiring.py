"""An App that has agentsam's own workflows."""

import os
import sys
from importlib import import_module
from pathlib import Path

from agentsam.agents import built_in as agents
from agentsam.catalog import built_in as catalog
from agentsam.contracts.errors import invalid
from agentsam.control import built_in as control
from agentsam.control.starting.replication import TaskFleet
from agentsam.engine.app import App, host_of
from agentsam.engine.registry import Workflow
from agentsam.knowledge import built_in as knowledge
from agentsam.work import built_in as work


def built_ins() -> list[Workflow]:
    packages = (knowledge, agents, work, catalog, control)
    return [workflow for package in packages for workflow in package.WORKFLOWS]


def with_built_ins(app: App) -> App:
    for workflow in built_ins():
        host_of(app).registry.add(workflow)
    host_of(app).join(TaskFleet(host_of(app)))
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
