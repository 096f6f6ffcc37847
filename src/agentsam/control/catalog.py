"""Listing, showing, validating and scaffolding the catalog's entries."""

import re
from pathlib import Path

from agentsam.catalog import scaffold
from agentsam.catalog.composing import bare_task, checked_root, with_steps
from agentsam.catalog.entries import FOLDER, KINDS, Catalog, CatalogEntry, kind_named, read_entry
from agentsam.catalog.recipe import Recipe, walk
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.graph import Node
from agentsam.contracts.task import Task
from agentsam.control.api import Wire
from agentsam.system.project import Project
from agentsam.work.compile.compiler import needs_agent

_SAMPLES = {"text": "sample", "list": ["sample"], "number": 1, "flag": False, "duration": 1}


def listing(project: Project) -> dict[str, list[Wire]]:
    """By kind, in the plural. An entry that cannot be used has a `problem` and little else."""
    catalog = Catalog(project)
    return {
        f"{kind}s": [_row(catalog, kind, name) for name in catalog.names(kind)] for kind in KINDS
    }


def show(project: Project, reference: str) -> Wire:
    """`reference` is ID or KIND/ID."""
    catalog = Catalog(project)
    entry = catalog.named(reference)
    facts = {"path": str(entry.manifest.path), "files": entry.files}
    return _summary(catalog, entry) | facts | {"document": entry.document.to_wire()}


def validate(project: Project, path: Path | None = None) -> Wire:
    """The whole catalog; with `path`, as it would be with that entry in it."""
    catalog = Catalog(project, read_entry(path, "candidate") if path else None)
    rows = [_row(catalog, kind, name) for kind in KINDS for name in catalog.names(kind)]
    problems = list(dict.fromkeys(row["problem"] for row in rows if "problem" in row))
    return {"ok": not problems, "entries": len(rows), "problems": problems}


def new(
    project: Project, kind: str, name: str, copy: bool = False, into: Path | None = None
) -> list[str]:
    """With `copy`, the next version of an entry that exists. Returns the paths written."""
    kind = kind_named(kind)
    if copy:
        entry = Catalog(project).get(kind, name)
        files = dict(entry.files)
        manifest = next(iter(files))
        files[manifest] = _with_version(files[manifest], entry.document.version + 1)
    elif kind not in scaffold.KINDS:
        raise invalid("A baseline comes from a run: agentsam feedback promote --baseline RUN_ID.")
    elif not re.fullmatch(rf"[a-z0-9][a-z0-9{'.' if kind == 'rubric' else ''}-]{{0,39}}", name):
        raise invalid(f"An id is up to 40 lower-case letters, digits and hyphens, not {name!r}.")
    else:
        files = scaffold.template(kind, name)
    places = {(into or project.root / FOLDER) / path: text for path, text in files.items()}
    if taken := [place for place in places if place.exists()]:
        raise AgentsamError("already_exists", f"{taken[0]} exists already.")
    try:
        for place, text in places.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_text(text, "utf-8")
    except OSError as error:
        raise invalid(f"Cannot write {error.filename}: {error.strerror}.") from None
    return list(map(str, places))


def _with_version(text: str, version: int) -> str:
    text, count = re.subn(
        r'(?m)^(version|\s*"version"):\s*\d+', rf"\g<1>: {version}", text, count=1
    )
    if count:
        return text
    if text.lstrip().startswith("{"):
        return text.replace("{", f'{{"version": {version},', 1)
    return f"{text.rstrip()}\nversion: {version}\n"


def _row(catalog: Catalog, kind: str, name: str) -> Wire:
    try:
        return _summary(catalog, catalog.get(kind, name))
    except AgentsamError as error:
        return {"kind": kind, "id": name, "problem": error.message}


def _summary(catalog: Catalog, entry: CatalogEntry) -> Wire:
    document = entry.document
    said = document.objective if entry.kind == "skill" else document.description
    row = entry.identity() | {"description": " ".join((said or "").split())}
    if entry.kind in ("rubric", "baseline"):
        return row
    if entry.kind == "fixture":
        Recipe.choose(catalog, document.cookbook, document.preset).fill(
            document.inputs, document.objective
        )
        return row
    if entry.kind == "preset":
        recipe = Recipe.choose(catalog, None, entry.id)
        row["cookbook"] = document.cookbook
    else:
        recipe = Recipe.of(catalog, entry)
    tuned = recipe.preset.inputs if recipe.preset else {}
    inputs = [
        item.to_wire()
        | {"required": required and name not in tuned, "default": tuned.get(name, item.default)}
        for name, (item, required) in recipe.inputs().items()
    ]
    book = recipe.cookbook
    task, root = _sample(recipe, inputs)
    return row | {
        "name": book.name or book.id,
        "inputs": inputs,
        "steps": [step.id for step in walk([*book.steps, *book.then])],
        "needsAgent": needs_agent(root, task),
    }


def _sample(recipe: Recipe, inputs: list[Wire]) -> tuple[Task, Node]:
    """Composed with stand-ins for its inputs, so that a mistake shows before any run."""
    recipe.fill({i["name"]: _SAMPLES[i["type"]] for i in inputs if i["required"]}, None)
    task = with_steps(recipe, bare_task(recipe))
    return task, checked_root(recipe, task)
