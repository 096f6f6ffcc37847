"""From what the gates and the search found to the proof, and its one sentence."""

from collections.abc import Sequence

from agentsam.contracts.feedback import Finding, Location
from agentsam.contracts.proof import Level, Mutant, Mutants, Proof, Witness
from agentsam.ecosystems.ids import own_name
from agentsam.exam.blame import GateVerdict
from agentsam.exam.witnesses import Search

UNPROVEN, NO_GATE = "proof.missing", "proof.no_gate"
SHORTCUTS = frozenset(
    f"integrity.{name}"
    for name in (
        "special_case",
        "equals_everything",
        "runner_tampered",
        "counts_calls",
        "suppressed",
    )
)
"""With one of these, a passing test says nothing about the change."""
_MOST_REASONS = 3


def assemble(
    verdicts: Sequence[GateVerdict],
    searches: Sequence[Search],
    witnesses: list[Witness],
    *,
    keep_green: bool,
    failure: str | None,
    concerns: Sequence[Finding],
    overruled: Sequence[Finding] = (),
) -> Proof:
    """`failure` is why the work is refused, and `concerns` are what a person has yet to decide."""
    if failure or any(concern.category in SHORTCUTS for concern in (*concerns, *overruled)):
        witnesses, keep_green = [], False
    survivors = _survivors(searches)
    caught = sum(found.caught for found in searches)
    mutants = Mutants(tried=caught + len(survivors), caught=caught, survivors=survivors)
    level: Level = "proven" if witnesses else "kept_green" if keep_green else "unproven"
    others = [concern for concern in concerns if concern.category not in (UNPROVEN, NO_GATE)]
    if failure:
        sentence = f"Failed: {failure}"
    elif others:
        sentence = f"A person should look: {others[0].message}"
    elif overruled and not witnesses:
        sentence = f"Unproven, and accepted by a person: {overruled[0].message}"
    elif witnesses and witnesses[0].kind == "approval":
        sentence = f"{witnesses[0].name}, as the task required. No gate fails without this change."
    elif witnesses:
        sentence = f"Proven: {_shown(witnesses, mutants)}."
    elif keep_green:
        sentence = (
            "Kept green: the gates still pass, and the change is meant to alter no behaviour."
        )
    elif verdicts:
        sentence = "Unproven: the gates pass, but nothing in them fails without this change."
    else:
        sentence = "Unproven: no gate was run on this change."
    flaky = [test for verdict in verdicts for test in verdict.flaky]
    flaky += [test for found in searches for test in found.flaky]
    return Proof(
        level=level,
        sentence=sentence,
        witnesses=witnesses,
        mutants=mutants,
        flaky=list(dict.fromkeys(flaky)),
        old_failures=list(dict.fromkeys(t for verdict in verdicts for t in verdict.old_failures)),
    )


def _shown(witnesses: list[Witness], mutants: Mutants) -> str:
    first = witnesses[0]
    if first.kind == "criterion":
        return f"{first.name}, which the task required; no gate fails without this change"
    said = f"{first.name} as a whole fails without this change and passes with it"
    if first.kind == "test":
        names = list(
            dict.fromkeys(own_name(w.name) or w.name for w in witnesses if w.kind == "test")
        )
        is_title = not all(name.isidentifier() for name in names)
        names = [f"`{name}`" for name in names] if is_title else names
        said = f"{names[0]} fails without this change and passes with it"
        if len(names) > 1:
            listed = f"{', '.join(names[:-1])} and {names[-1]}"
            listed = f"{len(names)} tests, such as {names[0]}," if is_title else listed
            said = f"{listed} fail without this change and pass with it"
    if not mutants.tried:
        return said
    faults = "fault" if mutants.tried == 1 else "faults"
    return f"{said}; the tests caught {mutants.caught} of {mutants.tried} planted {faults}"


def missing(searches: Sequence[Search], has_gate: bool) -> Finding:
    refused = list({why: at for found in searches for at, why in found.refused}.items())
    reasons = "".join(f" {why}" for why, _ in refused[:_MOST_REASONS])
    message = f"No test fails without this change and passes with it.{reasons}"
    return Finding(
        severity="error",
        category=UNPROVEN if has_gate else NO_GATE,
        message=message if has_gate else "The task has no gate, so nothing shows that it is done.",
        location=refused[0][1] if refused else None,
    )


def warnings(searches: Sequence[Search]) -> list[Finding]:
    return [
        Finding(
            severity="warning",
            category="proof.survivor",
            message=f"The witnesses still pass when {mutant.description}.",
            location=Location(path=mutant.path, line=mutant.line),
        )
        for mutant in _survivors(searches)
    ]


def _survivors(searches: Sequence[Search]) -> list[Mutant]:
    """One for each line, since several gates may have missed the same fault."""
    by_line = {(m.path, m.line): m for found in searches for m in found.survivors}
    return list(by_line.values())
