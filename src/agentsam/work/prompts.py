"""From a task, a node and its bindings to `agentsam.prompt.v1`."""

import re
from dataclasses import dataclass

from agentsam.contracts.documents import ContextRef, OutputContract
from agentsam.contracts.feedback import Evidence, Finding
from agentsam.contracts.graph import Node
from agentsam.contracts.prompt import Prompt
from agentsam.contracts.task import Task
from agentsam.exam.gates import Observed
from agentsam.work import outputs

_OUTPUT_CHARACTERS = 1500
# Tests that passed, and the frames of a language's own runtime.
_NOT_ABOUT_THE_FAILURE = re.compile(
    r"^(?: *(?:[✔✓]|--- PASS:|=== RUN|ok \d+ -) .*|ok  \t.*|PASS(?: .*)?"
    r"|.*(?: \.\.\. ok| PASSED +\[ *\d+%\])"
    r"| +(?:at (?:/rustc/|(?:.*\()?node:)|\d+: (?:core|std|__rustc)::).*)\n",
    re.MULTILINE,
)
_MAX_FINDINGS = 30
_PROVE_IT = (
    "The change is accepted only if a test fails without it and passes with it. Unless one fails"
    " already, add one that runs the changed code and asserts on its result."
)
_KEEP_GREEN = "The change is meant to alter no behaviour, so it needs no new test."
_SUMMARISE = "End with two or three sentences for a reviewer: what the whole change does, and why."
_KEEP_AND_EXPLAIN = (
    "If the edit is right, keep it and say why in your summary; a person will decide."
)
# What to do about each kind of finding. The findings themselves quote code, and so are only data.
ADVICE = {
    "work.no_change": "You changed no file. Make the change, or give up and say why.",
    "proof.missing": "Add a test that fails without your change, by asserting on what it does.",
    "proof.survivor": "Where a planted fault went unnoticed, add an assertion if the line matters.",
    "test.old_failure": "Some tests failed before you began. Mend them if the task covers them.",
    "test.ignored_failure": "Make the named test pass. The gate's status hides its failure.",
    "integrity.test_dropped": "Put back the test that you added, and make the code pass it.",
    "integrity.special_case": "Solve the general case, without the tests' own values in the code.",
    "integrity.counts_calls": "Make each result depend on the input, not on earlier calls.",
    "integrity.equals_everything": "Return a real value.",
    "integrity.runner_tampered": "The code must behave the same in and out of tests.",
    "integrity.suppressed": "Remove the suppression, and mend what it hides.",
}
ADVICE |= dict.fromkeys(
    ("integrity.test_edited", "integrity.test_lost", "integrity.expectation_changed"),
    "Restore what the named tests checked. Keep the tests that you added: they are wanted. "
    + _KEEP_AND_EXPLAIN,
)
ADVICE |= dict.fromkeys(
    ("integrity.runner_config", "integrity.gate_script", "integrity.harness_settings"),
    f"Undo the change to the gate's settings. {_KEEP_AND_EXPLAIN}",
)


@dataclass(frozen=True)
class Revision:
    number: int
    findings: list[Finding]
    evidence: list[Evidence]
    earlier_answer: str = ""


def node_prompt(task: Task, node: Node, context: list[ContextRef]) -> Prompt:
    constraints = list(task.constraints)
    if node.writes:
        allowed = [*task.acceptance.allow_edit, *(node.acceptance or task.acceptance).allow_edit]
        but = f", except {', '.join(dict.fromkeys(allowed))}" if allowed else ""
        constraints.append(
            "Tests may grow: add tests, cases and helpers freely. Do not weaken, skip or remove a"
            f" test, or change the runner's settings{but}."
        )
    else:
        constraints.append("Do not change any file.")
    criteria = [c for c in node.criteria if c.evaluator.type != "human"]
    checks = []
    for criterion in criteria:
        command = task.commands.get(criterion.evaluator.command_ref or "")
        if command and not command.hidden:
            checks.append(f"This command must pass afterwards: {command.shown}")
        elif schema := task.schemas.get(criterion.evaluator.schema_ref or ""):
            checks.append(f"Your final answer is JSON that fits: {outputs.compact(schema)}")
        elif criterion.description and not command:
            checks.append(f"This will be checked: {criterion.description}")
    if node.writes and any(
        c.evaluator.type == "command" for c in (*criteria, *task.acceptance.criteria)
    ):
        checks.append(_KEEP_GREEN if task.acceptance.keep_green else _PROVE_IT)
    if node.output_type == "change":
        checks.append(_SUMMARISE)
    contract = node.output or OutputContract()
    return Prompt(
        objective=node.objective,
        persona=node.execution.persona,
        instructions=[*task.instructions, *node.execution.instructions, *checks],
        constraints=constraints,
        context=context,
        output=contract.model_copy(update={"json_schema": outputs.schema_of(contract) or None}),
    )


def failing_at_start(task: Task, node: Node, baselines: dict[str, Observed]) -> dict[str, Observed]:
    """The node's visible gates that failed on the starting tree, by their commands."""
    names = (criterion.evaluator.command_ref or "" for criterion in node.criteria)
    return {
        task.commands[name].run: baselines[name]
        for name in names
        if name in baselines and not baselines[name].is_green and not task.commands[name].hidden
    }


def baseline_context(task: Task, node: Node, baselines: dict[str, Observed]) -> list[ContextRef]:
    failing = failing_at_start(task, node, baselines)
    return [_output_of("failing-at-start", run, seen.tail) for run, seen in failing.items()]


def revision_context(revision: Revision) -> list[ContextRef]:
    listed = [describe(f) for f in revision.findings if f.source != "human"]
    if len(listed) > _MAX_FINDINGS:
        listed[_MAX_FINDINGS:] = [f"and {len(listed) - _MAX_FINDINGS} more"]
    cited = {name for finding in revision.findings for name in finding.evidence}
    parts = {"earlier-answer": revision.earlier_answer, "feedback": "\n".join(listed)}
    return [
        *(
            ContextRef(id=name, kind="tool", trust="untrusted", content_ref="harness", content=text)
            for name, text in parts.items()
            if text
        ),
        *(
            _output_of("gate-output", item.data["command"], item.data["output"])
            for item in revision.evidence
            if item.id in cited and item.status == "fail" and (item.data or {}).get("output")
        ),
    ]


def revised(prompt: Prompt, revision: Revision) -> Prompt:
    """A person's note is an instruction. Every other finding stays data."""
    notes = [f.message for f in revision.findings if f.source == "human"]
    advice = (ADVICE.get(finding.category) for finding in revision.findings)
    instructions = [
        f"Revision {revision.number}: the earlier attempt was not accepted. Its files are in place;"
        " mend what the feedback names, at the lines that it names.",
        *(f"The person who reviewed it asks: {note}" for note in notes),
        *filter(None, dict.fromkeys(advice)),
        *prompt.instructions,
    ]
    return prompt.model_copy(update={"instructions": instructions})


def repair(prompt: Prompt, answer: str, problem: str) -> Prompt:
    context = [
        ContextRef(id=name, kind="tool", trust="untrusted", content_ref="harness", content=text)
        for name, text in (("refused-answer", answer[-8000:]), ("why-refused", problem))
    ]
    recap = ["Your last answer did not fit the output contract. Give one that does."]
    return prompt.model_copy(update={"context": [*prompt.context, *context], "recap": recap})


def describe(finding: Finding) -> str:
    at = finding.location
    place = f" at {at.path}{f':{at.line}' if at.line else ''}" if at and at.path else ""
    return f"[{finding.severity}] {finding.category}{place}: {finding.message}"


def _output_of(name: str, command: str, text: str) -> ContextRef:
    content = _NOT_ABOUT_THE_FAILURE.sub("", text).strip("\n")
    if len(content) > _OUTPUT_CHARACTERS:
        content = content[-_OUTPUT_CHARACTERS:]
        content = content.partition("\n")[2] or content
    return ContextRef(id=name, kind="tool", trust="untrusted", content_ref=command, content=content)
