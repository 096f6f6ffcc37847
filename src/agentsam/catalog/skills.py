"""One skill as nodes and criteria, held to the tools that its manifest names."""

from dataclasses import dataclass, field
from typing import Any

from agentsam.catalog.built_in import CHECKS, TOOLS_OF_CHECK
from agentsam.catalog.entries import CatalogEntry
from agentsam.contracts.acceptance import Acceptance, Command, Criterion, Evaluator, Rubric
from agentsam.contracts.catalog import Skill
from agentsam.contracts.documents import OutputContract
from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.graph import Binding, Execution, Node
from agentsam.work.outputs import PLACEHOLDER

AGENT_TOOLS = {
    "filesystem.read": ["read_file", "list_files", "search"],
    "filesystem.write": ["edit_file", "write_file"],
    "terminal.exec": ["run_command", "wait"],
    "user.ask": ["ask_user", "request_approval"],
    "agents": ["spawn", "join", "handoff"],
    "mcp": ["mcp"],
}
_FEEDBACK = "agentsam.feedback.v1"
_REVIEWER = "You are a careful reviewer. You judge work that someone else did, and change nothing."


def check_skill(entry: CatalogEntry) -> None:
    """A skill whose program needs more than its manifest grants is refused."""
    skill: Skill = entry.document
    how, place = skill.execution, entry.manifest.place
    if how.check and how.check not in CHECKS:
        hint = suggestion(how.check, CHECKS) or f" There are: {', '.join(CHECKS)}."
        raise invalid(f"{place(('execution', 'check'))}: there is no such check.{hint}")
    needed = list(TOOLS_OF_CHECK.get(how.check or "", ()))
    if how.decompose:
        needed.append("filesystem.write")
    if command := how.command or how.gate:
        needed.append("terminal.exec")
        if command.network:
            needed.append("network")
        if command.host:
            needed += ["filesystem.write", "network"]
        names = {item.name for item in (*skill.inputs.required, *skill.inputs.optional)}
        for text in (command.run, *command.secrets):
            whole = PLACEHOLDER.fullmatch(text)
            if any(name in names for name in PLACEHOLDER.findall(text)) and not whole:
                advice = "an input reaches a command as $AGENTSAM_INPUT_NAME, so it stays text"
                raise invalid(f"{place(('execution',))}: {advice}.")
    if unsaid := [tool for tool in needed if tool not in skill.tools.required]:
        raise invalid(f"{place(('tools',))}: the skill uses {unsaid[0]}, so it must require it.")
    if skill.acceptance.review and not how.has_program:
        raise invalid(f"{place(('acceptance', 'review'))}: it follows a program; use rubric.")
    if how.has_program and skill.acceptance.rubric and output_of(skill).type != "feedback":
        raise invalid(f"{place(('outputs',))}: a program with a rubric gives {_FEEDBACK}.")


def output_of(skill: Skill) -> OutputContract:
    if skill.outputs is None:
        is_json = skill.execution.check or skill.execution.workflow
        return OutputContract(type="change" if skill.writes else "json" if is_json else "text")
    kind = skill.outputs.form.replace(_FEEDBACK, "feedback")
    return OutputContract.model_validate({"type": kind, "jsonSchema": skill.outputs.json_schema})


def bindings(sources: dict[str, str]) -> list[Binding]:
    return [Binding.model_validate({"name": name, "from": at}) for name, at in sources.items()]


@dataclass
class Use:
    """A skill in one step of a cookbook."""

    id: str
    title: str
    entry: CatalogEntry
    request: str | None
    values: dict[str, Any]
    sources: dict[str, str]
    """Where each of its inputs comes from."""
    follows: list[str]
    rubrics: dict[str, Rubric]
    nodes: list[Node] = field(default_factory=list)
    criteria: list[Criterion] = field(default_factory=list)
    commands: dict[str, Command] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.skill: Skill = self.entry.document
        how, wanted = self.skill.execution, self.skill.acceptance
        self.sources = self.sources | {name: name for name in how.reads}
        if how.gate:
            self.commands[self.id] = self._filled(how.gate)
            gate = Evaluator(type="command", command_ref=self.id)
            self.criteria.append(Criterion(id=self.id, description=self.title, evaluator=gate))
        elif how.has_program:
            self._add_program(f"{self.id}-facts" if wanted.review else self.id)
            if wanted.review:
                self._add_review(wanted.review, {"facts": f"nodes.{self.id}-facts"})
        elif output_of(self.skill).type == "feedback":
            self._add_review(wanted.rubric, {"diff": "diff"})
        else:
            self._add_agent()

    def _add_program(self, name: str) -> None:
        how, output = self.skill.execution, output_of(self.skill)
        if how.command:
            self.commands[name] = self._filled(how.command)
        is_online = "network" in TOOLS_OF_CHECK.get(how.check or "", ())
        deferred = bool(self.skill.acceptance.review) or "evidence" in how.reads
        self.nodes.append(
            Node(
                id=name,
                kind="code" if self.skill.writes and how.command else "tool",
                objective=f"{self.title}: the facts" if name != self.id else self.title,
                inputs=bindings(self.sources),
                output=output,
                depends_on=self.follows,
                execution=Execution(
                    workflow=CHECKS[how.check].name if how.check else how.workflow,
                    command=name if how.command else None,
                    deferred=deferred and output.type == "feedback",
                ),
                metadata={"network": True} if is_online else {},  # for the receipt
            )
        )
        if output.type == "feedback":
            self._add_criteria("check", name, self.skill.acceptance.rubric)

    def _add_review(self, rubric: str | None, sources: dict[str, str]) -> None:
        asked = self.rubrics[rubric].criteria if rubric else []
        scores: dict[str, Any] = {"required": [criterion.id for criterion in asked]}
        schema: dict[str, Any] = {"required": ["scores"], "properties": {"scores": scores}}
        judging = [f"Score {c.id}, from 0 to 1: {c.description}" for c in asked]
        own = {name: at for name, at in self.sources.items() if at.startswith("task.")}
        if not self.skill.execution.has_program:
            own = self.sources
        self.nodes.append(
            Node(
                id=self.id,
                kind="review",
                objective=self._objective(),
                inputs=bindings(own | sources | {"knowledge": "knowledge"}),
                output=OutputContract(type="feedback", json_schema=schema if asked else None),
                depends_on=self.follows,
                execution=self._agent(judging, persona=_REVIEWER, deferred=True),
            )
        )
        self._add_criteria("review", self.id, rubric)

    def _add_agent(self) -> None:
        earlier = {name: f"nodes.{name}" for name in self.follows}
        is_split, rubric = self.skill.execution.decompose, self.skill.acceptance.rubric
        judges = [Evaluator(type="review", rubric_ref=rubric)] if rubric else []
        criteria = [Criterion(id="review", evaluator=judge) for judge in judges]
        self.nodes.append(
            Node(
                id=self.id,
                strategy="sequence" if is_split else "execute",
                kind="aggregate" if is_split else "code" if self.skill.writes else "analysis",
                objective=self._objective(),
                inputs=bindings(earlier | self.sources | {"knowledge": "knowledge"}),
                output=output_of(self.skill),
                acceptance=Acceptance(criteria=criteria) if criteria else None,
                depends_on=self.follows,
                execution=self._agent([], decompose=is_split),
            )
        )

    def _objective(self) -> str:
        """Knowledge is retrieved for it, so it holds the request and none of the guide."""
        return f"{self.title}: {self.request}" if self.request else self.title

    def _agent(self, extra: list[str], **settings: Any) -> Execution:
        skill = self.skill
        tools = [tool for name in skill.tools.required for tool in AGENT_TOOLS.get(name, ())]
        told = [skill.objective, self.entry.guide.strip(), *skill.constraints, *extra]
        return Execution(tools=tools, instructions=list(filter(None, told)), **settings)

    def _add_criteria(self, kind: str, node: str, rubric: str | None) -> None:
        by = {"type": kind, "nodeRef": node}
        if rubric is None:
            whole = Evaluator.model_validate(by)
            self.criteria.append(Criterion(id=node, description=self.title, evaluator=whole))
            return
        self.criteria += [
            Criterion(
                id=aspect.id,
                description=aspect.description,
                required=aspect.required,
                weight=aspect.weight,
                evaluator=Evaluator.model_validate(by | {"aspect": aspect.id}),
            )
            for aspect in self.rubrics[rubric].criteria
        ]

    def _filled(self, command: Command) -> Command:
        def value(text: str) -> Any:
            whole = PLACEHOLDER.fullmatch(text)
            return self.values.get(whole[1]) if whole else text

        given = (value(text) or [] for text in command.secrets)
        secrets = [name for item in given for name in (item if isinstance(item, list) else [item])]
        if not isinstance(run := value(command.run), str) or not run.strip():
            raise invalid(f"The step {self.id!r} has no command: {command.run} is not set.")
        return command.model_copy(update={"run": run, "secrets": secrets})
