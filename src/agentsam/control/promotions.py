"""Starting a promotion: the cases that judge a candidate are frozen, once for each version."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agentsam.catalog import promotion
from agentsam.catalog.analysis import last_words
from agentsam.catalog.built_in import PROMOTION
from agentsam.catalog.checks.regression import MEASURED, compare
from agentsam.catalog.entries import FOLDER, Catalog, CatalogEntry, read_entry
from agentsam.catalog.promotion import PromotionCase, Proposal
from agentsam.catalog.recipe import Recipe
from agentsam.contracts.catalog import Expectation, Fixture
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.requests import TaskRequest
from agentsam.control.catalog import validate
from agentsam.control.local import LocalControl
from agentsam.control.starting.replication import replica_of
from agentsam.control.starting.tasks import resolved
from agentsam.engine.app import App, host_of
from agentsam.store import ledger, runs
from agentsam.system.project import Project
from agentsam.trees.objects import EMPTY_TREE
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.work.compile.preparing import prepare
from agentsam.work.compile.settings import task_settings
from agentsam.work.inputs import TaskInput
from agentsam.work.record.task_run import TaskRun

MAX_EARLIER_RUNS = 20


@dataclass(frozen=True)
class _Trial:
    name: str
    why: str
    request: dict[str, Any]
    start: Start
    expect: Expectation


def start(app: App, path: Path, who: TaskRequest | None = None) -> str:
    """`who` gives the agent and the runtime. Approve or reject the run as any other."""
    project = Project(host_of(app).project.root)
    candidate = _candidate(app, project, path)
    if candidate.kind in ("fixture", "baseline"):
        raise invalid(f"A {candidate.kind} judges candidates, and is not promoted from a file.")
    before = validate(project)["problems"]
    if problems := [p for p in validate(project, path)["problems"] if p not in before]:
        raise invalid(problems[0])
    run_id = runs.new_run_id()
    snapshots = Snapshots(project, run_id)
    try:
        judge = partial(_case, project, run_id, candidate, who or TaskRequest())
        cases = list(filter(None, map(judge, _fixtures(project, snapshots))))
        cases += islice(filter(None, map(judge, _earlier_runs(app, snapshots))), MAX_EARLIER_RUNS)
        cautions = [caution for case in cases for caution in _weakened(case)]
        if not cases:
            raise invalid(
                f"No fixture or earlier failure uses {candidate.name}, so it cannot be evaluated;"
                " add one with `agentsam catalog new fixture ID`."
            )
        facts = {"keep": run_id, "cases": cases, "cautions": list(dict.fromkeys(cautions))}
        return _launch(app, run_id, _proposal(project, candidate).model_copy(update=facts))
    except AgentsamError:
        if project.snapshots.exists():
            snapshots.release()
        raise


def start_baseline(app: App, run_id: str) -> str:
    """Makes what a run of regression-review measured the standard for later ones."""
    project, control = Project(host_of(app).project.root), LocalControl(app)
    kept = [item for item in control.artifacts(run_id) if item["name"].endswith(MEASURED)]
    if not kept:
        raise invalid(
            f"Run {run_id} measured nothing; start one with --cookbook regression-review."
        )
    last = max(kept, key=lambda item: item["createdAt"])
    measured = json.loads(app.artifact(last["runId"], last["name"]))
    tolerance = measured.pop("tolerance")
    current = Catalog(project).find("baseline", measured["id"])
    measured["version"] = _next_version(app, f"baseline/{measured['id']}", current)
    measured["description"] = f"Measured by run {control.resolve(run_id)}."
    with TemporaryDirectory(prefix="agentsam-") as folder:
        (file := Path(folder, "baseline.json")).write_text(json.dumps(measured, indent=1) + "\n")
        candidate = read_entry(file, "candidate")
    findings = compare(current.document if current else None, candidate.document, tolerance)
    worse = [f["message"].rstrip(".") for f in findings if f["severity"] == "error"]
    result = {
        "name": "measurements",
        "why": "A baseline may not be worse than the one that it replaces.",
        "current": {"ok": current is not None, "detail": "the standard so far"},
        "candidate": {"ok": not worse, "detail": ", ".join(worse[:5]) or "no worse"},
    }
    proposal = _proposal(project, candidate).model_copy(update={"compared": [result]})
    return _launch(app, runs.new_run_id(), proposal)


def roll_back(app: App, name: str, by: str | None = None) -> dict[str, Any]:
    host = host_of(app)
    whole = name if "/" in name else Catalog(host.project).named(name).name
    return promotion.roll_back(host.project, host.database, whole, by)


def _launch(app: App, run_id: str, proposal: Proposal) -> str:
    metadata = {"objective": f"Promote {proposal.name}"}
    return app.start(PROMOTION.name, proposal, run_id=run_id, metadata=metadata)


def _candidate(app: App, project: Project, path: Path) -> CatalogEntry:
    if path.resolve().is_relative_to(project.root / FOLDER):
        raise invalid(f"{path} is in force already; keep a candidate outside {FOLDER}/.")
    candidate = read_entry(path, "candidate")
    least = _next_version(app, candidate.name, Catalog(project).find(candidate.kind, candidate.id))
    if candidate.document.version < least:
        place = candidate.manifest.place(("version",))
        raise invalid(f"{place}: a promotion needs a new version, {least} or higher.")
    return candidate


def _next_version(app: App, name: str, current: CatalogEntry | None) -> int:
    """A number that was rolled back is not used again."""
    earlier = promotion.promotions_of(host_of(app).database, name)
    used = [entry["receipt"]["candidate"]["version"] for entry in earlier]
    return int(max([current.document.version if current else 0, *used]) + 1)


def _proposal(project: Project, candidate: CatalogEntry) -> Proposal:
    current = Catalog(project).find(candidate.kind, candidate.id)
    old, new = current.files if current else {}, candidate.files
    lines = (
        line
        for name in sorted({*old, *new})
        for line in difflib.unified_diff(
            old.get(name, "").splitlines(), new.get(name, "").splitlines(), name, name, lineterm=""
        )
    )
    return Proposal(
        candidate=candidate.identity(),
        current=current.identity() if current else None,
        files=new,
        previous=old if current and current.source == "project" else {},
        diff="\n".join(lines)[:100_000],
    )


def _fixtures(project: Project, snapshots: Snapshots) -> Iterator[_Trial]:
    catalog = Catalog(project)
    for name in catalog.names("fixture"):
        fixture: Fixture = catalog.get("fixture", name).document
        files = {path: text.encode() for path, text in fixture.files.items()}
        start = Start(snapshots.with_files(EMPTY_TREE, files), None, [])
        request = fixture.model_dump(include={"objective", "cookbook", "preset", "inputs", "gates"})
        yield _Trial(f"fixture {name}", fixture.description, request, start, fixture.expect)


def _earlier_runs(app: App, snapshots: Snapshots) -> Iterator[_Trial]:
    """Those that failed or that a person faulted, each on the tree that it started from."""
    database = host_of(app).database
    found = database.read(ledger.entries, None, ["verdict", "outcome", "ending"])
    said = last_words(found)
    for ending in (entry for entry in found if entry["kind"] == "ending" and entry["used"]):
        run_id, word = ending["runId"], said.get(ending["runId"])
        is_good = word["feedback"]["verdict"] == "pass" if word else None
        if ending["stopReason"] == "accepted" and is_good is not False:
            continue
        if database.read(runs.find, run_id) is None:  # pruned, with its trees
            continue
        earlier = database.read(TaskRun.read, run_id)
        frozen, start = earlier.run.metadata["catalog"], earlier.start
        # Work should get done. A check should refuse, unless a person calls it a false alarm.
        accepted = any(n.output_type == "change" for n in earlier.root.walk()) or bool(is_good)
        request = {key: frozen[key] for key in ("cookbook", "preset", "gates")}
        request["folder"] = frozen.get("folder", "")
        why = (word and word.get("note")) or f"It ended as {ending['stopReason']}."
        if replica := replica_of(host_of(app), earlier.replica):
            replica.bring_trees(host_of(app).project)
        snapshots.with_files(start.tree, {})  # kept for as long as this run is
        expect = Expectation(accepted=accepted)
        yield _Trial(f"run {run_id}", why, request | {"inputs": frozen["given"]}, start, expect)


def _case(
    project: Project, keep: str, candidate: CatalogEntry, who: TaskRequest, trial: _Trial
) -> PromotionCase | None:
    """None if neither version of the catalog uses the entry for it."""
    request = who.model_copy(update=trial.request)
    snapshots = Snapshots(project, keep)
    recipes: list[Recipe | str] = []
    for catalog in (Catalog(project), Catalog(project, candidate)):
        try:
            recipe = Recipe.choose(catalog, request.cookbook, request.preset)
            recipe.read = lambda path: snapshots.read(trial.start.tree, path)
            recipe.fill(request.inputs, request.objective)
            recipes.append(recipe)
        except AgentsamError as error:
            recipes.append(error.message)
    if not any(isinstance(r, Recipe) and candidate.name in r.reach() for r in recipes):
        return None

    budgets = {}

    def frozen_input(side: str, recipe: Recipe | str) -> TaskInput | str:
        if isinstance(recipe, str):
            return recipe
        task, root, agent = resolved(project, request, None, recipe)
        runtime = request.runtime or task_settings(project).runtime
        made = prepare(project, keep, task, root, agent, runtime, start=trial.start)
        budgets[side] = task.execution.budget
        return made.model_copy(update={"trial": True})

    current, proposed = map(frozen_input, ("current", "candidate"), recipes)
    return PromotionCase(
        name=trial.name,
        why=trial.why,
        expect=trial.expect,
        current=current,
        candidate=proposed,
        budgets=budgets,
    )


def _weakened(case: PromotionCase) -> list[str]:
    """A candidate that asks for less passes more cases, so the approver is told."""
    if isinstance(case.current, str) or isinstance(case.candidate, str):
        return []
    before, after = (
        {c.id for node in frozen_input.root.walk() for c in node.criteria if c.required}
        for frozen_input in (case.current, case.candidate)
    )
    return [f"It no longer requires {name}." for name in sorted(before - after)]
