"""The public surface, one name a line. `python -m tests.compatibility.surface` records it."""

import dataclasses
import inspect
import tempfile
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel

from agentsam import App
from agentsam.cli.main import cli
from agentsam.contracts import records
from agentsam.engine.step_context import StepContext
from agentsam.server.application import make_application

RECORD = Path(__file__).with_name("surface.txt")
MODULES = (
    "agentsam",
    *(f"agentsam.{name}" for name in ("knowledge", "pollers", "tasks", "testing")),
)
RETURNED = (
    records.RunInfo,
    records.Wait,
    records.Event,
    records.Artifact,
    records.Decision,
    records.Outcome,
    records.Schedule,
    StepContext,
)


def _signature(function):
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def _describe(name, thing):
    if not inspect.isclass(thing):
        yield name + _signature(thing)
        return
    if issubclass(thing, BaseModel):
        yield f"{name}: {' '.join(thing.model_fields)}"
        return
    if dataclasses.is_dataclass(thing):
        yield f"{name}: {' '.join(field.name for field in dataclasses.fields(thing))}"
    elif thing.__name__ not in ("Run", "StepContext"):  # the engine makes these
        yield name + _signature(thing)
    for member, value in vars(thing).items():
        if not member.startswith("_") and isinstance(value, property):
            yield f"{name}.{member}"
        elif not member.startswith("_") and inspect.isfunction(getattr(thing, member)):
            yield f"{name}.{member}{_signature(getattr(thing, member))}"


def commands(command=None, path="agentsam"):
    command = command or typer.main.get_command(cli)
    yield path, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from commands(command.get_command(None, name), f"{path} {name}")


def options(command):
    return [word for p in command.params for word in (*p.opts, *p.secondary_opts)]


def surface():
    for module in map(import_module, MODULES):
        for name in sorted(module.__all__):
            yield from _describe(f"{module.__name__}.{name}", getattr(module, name))
    for kind in RETURNED:
        yield from _describe(kind.__name__, kind)
    for path, command in commands():
        yield " ".join([path, *(w if w.startswith("-") else w.upper() for w in options(command))])
    with tempfile.TemporaryDirectory() as folder:
        app = App(project=folder)
        for path, methods in make_application(app, "a token").openapi()["paths"].items():
            yield from (f"{method.upper()} {path}" for method in methods)
        app.close()


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in surface()))
