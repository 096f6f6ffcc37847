"""From a recipe to a task. The task holds every word of its entries, so the run is frozen."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentsam.agents.spec import AgentSpec
from agentsam.catalog.recipe import REQUEST, Recipe, typed, walk
from agentsam.catalog.skills import AGENT_TOOLS, Use, bindings
from agentsam.contracts.acceptance import Acceptance, Command, Criterion, Evaluator, Rubric
from agentsam.contracts.catalog import CookbookStep, Skill
from agentsam.contracts.documents import OutputContract
from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.contracts.graph import Execution, Node
from agentsam.contracts.task import Task, TaskExecution
from agentsam.work.compile.compiler import layers
from agentsam.work.compile.validation import checked_graph

_GATED = "accepted"


def bare_task(recipe: Recipe) -> Task:
    """With no steps yet, so that flags and settings can add their gates first."""
    book, preset = recipe.cookbook, recipe.preset
    objective = (recipe.values.get(REQUEST) or "").strip() or book.name or book.id
    policy = preset.feedback if preset and preset.feedback else book.feedback
    return Task(id=book.id, objective=objective, feedback=policy)


def with_steps(recipe: Recipe, task: Task, *, trial: bool = False) -> Task:
    """A trial asks no person, and leaves out what follows acceptance."""
    book, preset = recipe.cookbook, recipe.preset
    composer = _Composer(recipe, trial, {criterion.id for criterion in task.acceptance.criteria})
    require = book.acceptance.require
    if require is None:
        require = [step.id for step in book.steps]
    nodes, criteria = composer.group(
        "steps", book.steps, [*require, *(preset.require if preset else ())]
    )
    acceptance = task.acceptance.model_copy(
        update={"criteria": [*task.acceptance.criteria, *criteria]}
    )
    if not nodes:
        nodes = [Node(id="start", kind="aggregate", objective=task.objective, inputs=[])]
    if book.then and not trial:
        title = "Check the work"
        gated = Node(
            id=_GATED,
            strategy="sequence",
            objective=title if not any(n.writes for n in nodes) else task.objective,
            nodes=nodes,
            acceptance=acceptance,
            feedback=task.feedback,
            metadata={"accepts": True},
        )
        nodes = [gated]
        for step in book.then:
            nodes += composer.after_acceptance(step)
        acceptance = acceptance.model_copy(update={"criteria": []})
    if shared := sorted(composer.commands.keys() & task.commands.keys()):
        raise invalid(f"The step {shared[0]!r} of {book.id} has the name of one of your commands.")
    frozen = {
        "cookbook": book.id,
        "preset": preset and preset.id,
        "inputs": {name: value for name, value in recipe.values.items() if value is not None},
        "given": recipe.given,
        "entries": [entry.identity() for entry in recipe.used.values()],
        "criteria": composer.owners,
    }
    budget = (preset and preset.budget) or book.budget
    return task.model_copy(
        update={
            "inputs": composer.inputs,
            "acceptance": acceptance,
            "execution": TaskExecution(strategy="sequence", nodes=nodes, budget=budget),
            "commands": task.commands | composer.commands,
            "rubrics": composer.rubrics,
            "metadata": {"catalog": frozen},
        }
    )


def checked_root(recipe: Recipe, task: Task) -> Node:
    return checked_graph(task, lambda _: str(recipe.origin.manifest.path)).nodes[0]


def check_provable(recipe: Recipe, root: Node) -> None:
    """Before any token is spent: a review of evidence is refused where nothing can give any."""
    nodes = {node.id: node for node in root.walk()}
    required = [c.evaluator for node in root.walk() for c in node.criteria if c.required]
    checks = [nodes[by.reference] for by in required if by.type == "check"]
    gives_evidence = any(by.type == "command" for by in required) or any(
        not node.execution.deferred for node in checks
    )
    if not gives_evidence and any(b.source == "evidence" for n in checks for b in n.inputs or ()):
        raise invalid(
            f"Nothing here could prove the work of {recipe.cookbook.id}; give --gate CMD."
        )


def check_tools(recipe: Recipe, agent: AgentSpec | None) -> None:
    """A skill does not start without what it requires."""
    for skill in (entry.document for entry in recipe.used.values() if entry.kind == "skill"):
        if absent := [name for name in skill.tools.programs if not shutil.which(name)]:
            raise invalid(f"The skill {skill.id} requires {absent[0]}, which is not on the PATH.")
        if agent and agent.built_in and not skill.execution.has_program:
            offered = {*agent.tools, "mcp"} if agent.mcp else set(agent.tools)
            for name in skill.tools.required:
                if name in AGENT_TOOLS and AGENT_TOOLS[name][0] not in offered:
                    raise invalid(
                        f"The skill {skill.id} requires {name}, and the agent's settings give it"
                        f" no {AGENT_TOOLS[name][0]} tool."
                    )


@dataclass
class _Composer:
    recipe: Recipe
    trial: bool
    taken: set[str]
    """The ids of criteria."""
    inputs: dict[str, Any] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)
    rubrics: dict[str, Rubric] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """The skill behind each criterion."""
    stand_ins: dict[str, list[str]] = field(default_factory=dict)
    """For a step with no node to wait for, the steps that it depends on."""

    def __post_init__(self) -> None:
        book = self.recipe.cookbook
        steps = list(walk([*book.steps, *book.then]))
        self.steps = {step.id: step for step in steps}
        for name, count in Counter(step.id for step in steps).items():
            if count > 1 or len(name) > 40:
                raise self.mistake(f"a step needs an id of its own, up to 40 long; not {name!r}.")
        for step in steps:
            if unknown := [name for name in step.depends_on if name not in self.steps]:
                name = unknown[0]
                hint = suggestion(name, self.steps)
                raise self.mistake(f"{step.id!r} depends on {name!r}, which is no step.{hint}")
            if not self.recipe.applies(step) or self._only_judges(step):
                self.stand_ins[step.id] = step.depends_on

    def mistake(self, message: str) -> AgentsamError:
        return invalid(f"{self.recipe.origin.manifest.path}: {message}")

    def _only_judges(self, step: CookbookStep) -> bool:
        if not step.skill:
            return step.approval is not None
        use = self._use(step, [], {})
        return all(node.execution.deferred for node in use.nodes)

    def _follows(self, names: Sequence[str], seen: tuple[str, ...] = ()) -> list[str]:
        found = []
        for name in names:
            if name in seen:
                raise self.mistake(f"these steps form a cycle: {' -> '.join([*seen, name])}.")
            earlier = self._follows(self.steps[name].depends_on, (*seen, name))
            found += earlier if name in self.stand_ins else [name]
        return list(dict.fromkeys(found))

    def group(
        self, owner: str, steps: list[CookbookStep], require: list[str]
    ) -> tuple[list[Node], list[Criterion]]:
        nodes, criteria, known = [], [], [step.id for step in steps]
        for step in steps:
            if step.skill:  # of a step that is left out too
                known += [criterion.id for criterion in self._use(step, [], {}).criteria]
            if self.recipe.applies(step):
                own, judging = self._step(step)
                nodes += own
                criteria += self._wanted(step, own, judging, require)
        if unknown := [name for name in require if name not in known]:
            name = unknown[0]
            hint = suggestion(name, known) or f" There are: {', '.join(known)}."
            raise self.mistake(f"{name!r} is required, but is no step or criterion.{hint}")
        book = self.recipe.cookbook
        policy = Execution(concurrency=book.concurrency, failure_policy=book.failure_policy)
        return _taken_up(layers(nodes, policy, owner)), criteria

    def after_acceptance(self, step: CookbookStep) -> list[Node]:
        if not self.recipe.applies(step):
            return []
        nodes, criteria = self._step(step)
        if any(node.writes for top in nodes for node in top.walk()):
            raise self.mistake(f"{step.id!r} comes after acceptance, so it may not change files.")
        if not criteria:
            return nodes
        judged = Acceptance(criteria=self._wanted(step, nodes, criteria, [step.id]))
        return [Node(id=f"{step.id}-judged", strategy="review", nodes=nodes, acceptance=judged)]

    def _wanted(
        self, step: CookbookStep, nodes: list[Node], criteria: list[Criterion], require: list[str]
    ) -> list[Criterion]:
        """A step that nothing requires only informs, unless judging is all that it does."""
        is_named = step.id in require or any(criterion.id in require for criterion in criteria)
        if not is_named and not all(node.execution.deferred for node in nodes):
            return []
        wanted = []
        for criterion in criteria:
            required = criterion.id in require or (step.id in require and criterion.required)
            name = criterion.id
            if name in (*self.taken, "integrity"):
                name = f"{step.id}-{name}"[:64]
            self.taken.add(name)
            self.owners |= {name: step.skill} if step.skill else {}
            update = {"id": name, "required": required or step.approval is not None}
            wanted.append(criterion.model_copy(update=update))
        return wanted

    def _step(self, step: CookbookStep) -> tuple[list[Node], list[Criterion]]:
        follows = self._follows(step.depends_on, (step.id,))
        shared: dict[str, Any] = {"id": step.id, "depends_on": follows}
        title, request = step.title or step.id, self.recipe.values.get(REQUEST)
        if step.approval:
            person = Evaluator(type="human")
            asked = Criterion(id=step.id, description=step.approval, evaluator=person)
            return [], [] if self.trial else [asked]
        if step.reduce:
            policy = Execution(conflict_policy="surface" if self.trial else step.reduce)
            inputs = bindings({name: f"nodes.{name}" for name in follows})
            shared |= {"objective": title, "inputs": inputs, "execution": policy}
            return [Node(**shared, strategy="reduce")], []
        if step.steps:
            nodes, criteria = self.group(step.id, step.steps, [inner.id for inner in step.steps])
            shared |= {"objective": f"{title}: {request}" if request else title, "nodes": nodes}
            return [
                Node(**shared, strategy="sequence", acceptance=Acceptance(criteria=criteria))
            ], []
        use = self._use(step, [] if step.over else follows, self.inputs)
        self.commands |= use.commands
        self.rubrics |= use.rubrics
        if not step.over:
            return use.nodes, use.criteria
        if len(use.nodes) != 1 or use.nodes[0].execution.deferred:
            raise self.mistake(f"{step.id!r} only judges, so it cannot run over a list.")
        inputs = [*(use.nodes[0].inputs or ()), *bindings({"item": "item"})]
        each = use.nodes[0].model_copy(update={"id": f"{step.id}-each", "inputs": inputs})
        concurrency = self.recipe.cookbook.concurrency
        policy = Execution(over=step.over, concurrency=concurrency, failure_policy="collect_all")
        shared |= {"objective": title, "execution": policy, "output": OutputContract(type="json")}
        return [Node(**shared, strategy="fanout", nodes=[each])], []

    def _use(self, step: CookbookStep, follows: list[str], inputs: dict[str, Any]) -> Use:
        """Adds the values that it is bound to, to `inputs`."""
        recipe = self.recipe
        entry = recipe.skill(step.skill or "")
        skill: Skill = entry.document
        declared = {item.name: item for item in (*skill.inputs.required, *skill.inputs.optional)}
        if unknown := {*step.given, *step.uses} - {*declared}:
            name = min(unknown)
            hint = suggestion(name, declared)
            raise self.mistake(f"the skill {skill.id} has no input {name!r}.{hint}")
        values, sources = {}, dict(step.uses)
        for name, item in declared.items():
            given = step.given[name] if name in step.given else recipe.values.get(name)
            value = typed(item, item.default if given is None else given)
            if name not in step.uses and value is not None:
                key = name if value == recipe.values.get(name) else f"{step.id}-{name}"[-64:]
                values[name] = inputs[key] = value
                sources[name] = f"task.inputs.{key}"
        names = filter(None, (skill.acceptance.rubric, skill.acceptance.review))
        rubrics = {name: recipe.rubric(name) for name in names}
        title, request = step.title or skill.name, recipe.values.get(REQUEST)
        return Use(step.id, title, entry, request, values, sources, follows, rubrics)


def _taken_up(nodes: list[Node]) -> list[Node]:
    """A reduce of all the branches of a fanout is bound to it, and so sees those that failed."""
    fanouts = {frozenset(b.id for b in node.nodes): node.id for node in nodes if node.nodes}
    bound = []
    for node in nodes:
        if node.strategy == "reduce" and (whole := fanouts.get(frozenset(node.depends_on))):
            inputs = bindings({"branches": f"nodes.{whole}"})
            node = node.model_copy(update={"inputs": inputs, "depends_on": []})
        if node.strategy == "fanout" and not node.objective:
            node = node.model_copy(update={"objective": "In parallel"})
        bound.append(node)
    return bound
