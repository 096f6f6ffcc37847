"""The task that a check runs. Its gates and settings come from the base, never from the change."""

from dataclasses import dataclass, replace
from pathlib import Path

from agentsam.contracts.acceptance import FeedbackPolicy
from agentsam.contracts.checking import CheckRequest
from agentsam.contracts.documents import OutputContract
from agentsam.contracts.requests import TaskRequest
from agentsam.contracts.task import Task
from agentsam.control.checking.ignoring import newly_ignored
from agentsam.control.starting.tasks import with_shorthand
from agentsam.ecosystems.table import detect
from agentsam.engine.hooks.config import Hooks
from agentsam.exam.files import TreeFiles
from agentsam.system.project import SETTINGS_FILE, Project
from agentsam.trees.paths import is_within
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.work.compile.compiler import ROOT, compile_task
from agentsam.work.compile.preparing import prepare
from agentsam.work.compile.settings import task_settings
from agentsam.work.inputs import TaskInput
from agentsam.work.record import events

_LABELS = {events.START: "Check the base", ROOT: "Judge the change", events.DELIVERY: "Finish"}


def make_input(
    project: Project, keep: str, request: CheckRequest, start: Start, tree: str, objective: str
) -> TaskInput:
    """`project` has the base's settings."""
    settings, snapshots = task_settings(project), Snapshots(project, keep)
    usual, caveats = [] if request.gates else settings.gates, []
    if start.head and (unseen := newly_ignored(project.root, snapshots, start, tree)):
        start = replace(start, ignored=[path for path in start.ignored if path not in unseen])
        caveats.append(f"The gates ran without what the change newly ignores: {', '.join(unseen)}.")
    if not (request.gates or usual):
        usual = _detected(project.root, snapshots, start, start.tree)
        # Any gate is stricter than none, so here the change may bring its own.
        if not usual and (usual := _detected(project.root, snapshots, start, tree)):
            caveats.append("The base has no tests, so the gate was detected from the change.")
    if snapshots.read(tree, SETTINGS_FILE) != snapshots.read(start.tree, SETTINGS_FILE):
        caveats.append(f"The change's own {SETTINGS_FILE} was not used: settings are the base's.")
    flags = request.model_dump(
        by_alias=False, include={"gates", "folder", "keep_green", "known_failures", "allow_edit"}
    )
    bare = Task(id="check", objective=objective, feedback=FeedbackPolicy(max_revisions=0))
    task = with_shorthand(project, TaskRequest(**flags), bare, usual)
    judging = {"strategy": "review", "kind": "aggregate", "output": OutputContract(type="none")}
    root = compile_task(task).nodes[0].model_copy(update=judging | {"inputs": []})
    task_input = prepare(
        project, keep, task, root, None, request.runtime or settings.runtime, None, start
    )
    mode = {"unattended": True, "is_check": True, "fresh": request.fresh, "hooks": Hooks()}
    lines = {
        key: line.model_copy(update={"label": _LABELS.get(key, line.label)})
        for key, line in task_input.draft.nodes.items()
    }
    draft = {"nodes": lines, "caveats": [*task_input.draft.caveats, *caveats]}
    return task_input.model_copy(
        update={
            "job": task_input.job.model_copy(update=mode),
            "draft": task_input.draft.model_copy(update=draft),
            "first_tree": tree,
            "trial": True,
        }
    )


@dataclass
class _WithEnvironment:
    """A tree's files, and the ignored ones beside it: a gate names the user's `.venv`."""

    root: Path
    files: TreeFiles
    ignored: set[str]

    @property
    def paths(self) -> frozenset[str]:
        return self.files.paths

    def text(self, path: str) -> str:
        if is_within(path, self.ignored) and (self.root / path).is_file():
            return (self.root / path).read_text("utf-8-sig", errors="replace")
        return self.files.text(path)


def _detected(root: Path, snapshots: Snapshots, start: Start, tree: str) -> list[str]:
    files = _WithEnvironment(root, TreeFiles(snapshots, tree), set(start.ignored))
    return [found.gate for found in detect(files)]
