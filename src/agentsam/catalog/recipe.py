"""A cookbook with its preset and inputs: everything that a run takes from the catalog."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsam.catalog.checks.kit.files import CheckedFiles, folder_of
from agentsam.catalog.checks.packaging.manifests import NAMES, is_package
from agentsam.catalog.entries import Catalog, CatalogEntry
from agentsam.catalog.skills import check_skill
from agentsam.contracts.acceptance import Rubric
from agentsam.contracts.catalog import Cookbook, CookbookStep, Input, Preset, Skill
from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.values import milliseconds

REQUEST = "request"
_FLAGS = {"true": True, "yes": True, "on": True, "1": True} | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


@dataclass
class Recipe:
    catalog: Catalog
    cookbook: Cookbook
    preset: Preset | None
    origin: CatalogEntry
    """The cookbook, or the skill that runs as a cookbook of one step."""
    used: dict[str, CatalogEntry]
    values: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    """The values that came with the request, and not from a preset or a default."""
    read: Callable[[str], bytes | None] | None = None
    """For a run that starts from another tree than the project's."""

    @staticmethod
    def choose(catalog: Catalog, cookbook: str | None, preset: str | None) -> "Recipe":
        tuning = catalog.get("preset", preset) if preset is not None else None
        name = tuning.document.cookbook if tuning and cookbook is None else cookbook or ""
        origin = catalog.find("cookbook", name) or catalog.find("skill", name)
        if origin is None:
            known = [*catalog.names("cookbook"), *catalog.names("skill")]
            hint = suggestion(name, known) or " `agentsam catalog list` shows them."
            raise invalid(f"There is no cookbook or skill {name!r}.{hint}")
        return Recipe.of(catalog, origin, tuning)

    @staticmethod
    def of(catalog: Catalog, origin: CatalogEntry, tuning: CatalogEntry | None = None) -> "Recipe":
        book = origin.document if origin.kind == "cookbook" else _alone(origin.document)
        used = {entry.name: entry for entry in (origin, tuning) if entry}
        return Recipe(catalog, book, tuning.document if tuning else None, origin, used)

    def skill(self, name: str) -> CatalogEntry:
        if (entry := self.catalog.find("skill", name)) is None:
            hint = suggestion(name, self.catalog.names("skill"))
            raise invalid(f"{self.origin.manifest.path}: there is no skill {name!r}.{hint}")
        check_skill(entry)
        return self.used.setdefault(entry.name, entry)

    def rubric(self, name: str) -> Rubric:
        entry = self.catalog.get("rubric", name)
        rubric: Rubric = self.used.setdefault(entry.name, entry).document
        return rubric

    def inputs(self) -> dict[str, tuple[Input, bool]]:
        """Each with whether it is required: the cookbook's, then those that its skills lack."""
        found = {item.name: (item, item.default is None) for item in self.cookbook.inputs}
        for step in walk([*self.cookbook.steps, *self.cookbook.then]):
            if step.skill:
                skill: Skill = self.skill(step.skill).document
                for item in (*skill.inputs.required, *skill.inputs.optional):
                    if item.name not in (*step.given, *step.uses):
                        is_required = item in skill.inputs.required and item.default is None
                        found.setdefault(item.name, (item, is_required))
        if "workspace" in found:  # always the run's own
            found["workspace"] = Input(name="workspace", default="."), False
        return found

    def fill(self, given: Mapping[str, Any], objective: str | None) -> None:
        known = self.inputs()
        tuned = self.preset.inputs if self.preset else {}
        if unknown := {*tuned, *given} - {*known, REQUEST}:
            name = min(unknown)
            whose = f"The preset {self.preset.id}" if self.preset and name in tuned else "The run"
            hint = suggestion(name, known) or f" It takes: {', '.join(known) or 'none'}."
            raise invalid(f"{whose} sets {name!r}, which is no input of {self.cookbook.id}.{hint}")
        offered = {**tuned, **given, **({REQUEST: objective} if objective else {})}
        self.given = {name: value for name, value in offered.items() if name in (*given, REQUEST)}
        for name, (item, is_required) in known.items():
            value = offered.get(name, item.default)
            if is_required and not str("" if value is None else value).strip():
                how = "an objective" if name == REQUEST else f"--input {name}=VALUE"
                raise invalid(f"{self.cookbook.id} needs {how}. {item.description}".strip())
            self.values[name] = typed(item, value)
        self.values[REQUEST] = typed(Input(name=REQUEST), offered.get(REQUEST))

    @property
    def gates(self) -> list[str]:
        return self.preset.gates if self.preset else []

    def reach(self) -> set[str]:
        """The names of all the entries that it is made of."""
        for step in walk([*self.cookbook.steps, *self.cookbook.then]):
            wanted = self.skill(step.skill).document.acceptance if step.skill else None
            for name in filter(None, (wanted.rubric, wanted.review) if wanted else ()):
                self.rubric(name)
        return set(self.used)

    def changes_files(self) -> bool:
        steps = walk(self.cookbook.steps)
        return any(self.skill(step.skill).document.writes for step in steps if step.skill)

    def files(self, folder: str, names: Sequence[str]) -> CheckedFiles:
        """Those that exist where the run starts."""

        def on_disk(path: str) -> bytes | None:
            file = self.catalog.project.root / path
            return file.read_bytes() if file.is_file() else None

        found = {name: (self.read or on_disk)(folder + name) for name in names}
        return CheckedFiles.of({name: data for name, data in found.items() if data is not None})

    def applies(self, step: CookbookStep) -> bool:
        is_wanted = step.when is None or self._holds(step.when)
        return is_wanted and not (step.unless and self._holds(step.unless))

    def _holds(self, condition: str) -> bool:
        if condition == "package":
            path = self.values.get("package_path", ".")
            return bool(path) and is_package(self.files(folder_of(path), NAMES))
        name = condition.removeprefix("file:")
        if name not in self.values:
            hint = suggestion(name, self.values)
            raise invalid(f"{self.origin.manifest.path}: there is no input {name!r}.{hint}")
        value = self.values[name]
        return bool(value) and (name == condition or bool(self.files("", [str(value)]).paths))


def walk(steps: Sequence[CookbookStep]) -> Iterator[CookbookStep]:
    for step in steps:
        yield step
        yield from walk(step.steps)


def typed(item: Input, value: Any) -> Any:
    """The command line gives text, and a file gives typed values."""
    if value is None:
        return None
    if item.type == "list" and isinstance(value, str | list):
        parts = value.split(",") if isinstance(value, str) else value
        return [text for part in parts if (text := str(part).strip())]
    if item.type == "flag" and str(value).lower() in _FLAGS:
        return _FLAGS[str(value).lower()]
    if item.type == "text" and not isinstance(value, list | dict):
        return str(value)
    if item.type == "duration":
        milliseconds(value)
        return value
    if item.type == "number":
        try:
            if math.isfinite(number := float(value)):
                return int(number) if number.is_integer() else number
        except (TypeError, ValueError):
            pass
    wanted = {"flag": "true or false", "number": "a number", "list": "a list"}
    raise invalid(f"The input {item.name} is {wanted.get(item.type, 'text')}, not {value!r:.80}.")


def _alone(skill: Skill) -> Cookbook:
    needs_request = skill.writes and not skill.execution.has_program
    return Cookbook(
        id=skill.id,
        name=skill.name,
        description=skill.objective,
        inputs=[Input(name=REQUEST, description="Say what to do.")] if needs_request else [],
        steps=[CookbookStep(id=skill.id[:40], skill=skill.id)],
    )
