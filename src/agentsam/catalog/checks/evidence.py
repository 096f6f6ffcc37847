"""Which of a run's evidence holds for the tree under judgement, and whether it needs the change."""

from agentsam.catalog.checks.kit.report import CheckContext, workflow
from agentsam.ecosystems.table import is_test

_PROOF = ("test", "command", "http", "screenshot")
_DOCUMENTS = (".md", ".rst", ".txt")


def examine(check: CheckContext) -> None:
    report, tree, start = check.report, check.call.tree, check.call.site.start.tree
    seen = [item for item in check.inputs["evidence"] if item["kind"] in _PROOF]
    at_start = [item for item in seen if item["id"].startswith("start/")]
    current = [item for item in seen if item.get("tree") == tree and item not in at_start]
    passed = [item for item in current if item["status"] == "pass"]
    if not passed:
        message = (
            f"No test or command has passed on this tree; {len(seen)} ran on others or failed."
        )
        report.add("proven", "error", "evidence.missing", message)

    changes = check.snapshots.changes(start, tree)
    code = [c.path for c in changes if not is_test(c.path) and not c.path.endswith(_DOCUMENTS)]
    tests = [c.path for c in changes if is_test(c.path) and c.status != "deleted"]
    # With a gate the judge has looked for a witness. With none, a new test is all there is to see.
    searched = [
        item["data"]
        for item in check.inputs["evidence"]
        if item["id"].endswith("/:witnesses") and item.get("tree") == tree
    ]
    witnesses = searched[-1]["witnesses"] if searched else []
    is_exercised = (witnesses or searched[-1]["keepGreen"]) if searched else tests
    if code and not is_exercised:
        message = "Code changed, but no test fails without the change and passes with it."
        report.add("exercised", "error", "evidence.unexercised", message, code[0])
    report.examined = {
        "proven": f"{len(passed)} passing observations hold for this tree",
        "exercised": f"{len(witnesses)} witnesses, and {len(tests)} test files changed",
    }
    report.facts |= {
        "forThisTree": [
            {key: item.get(key) for key in ("id", "status", "summary")} for item in current
        ],
        "beganToPass": witnesses,
        "newOrChangedTests": tests,
        "diff": check.inputs.get("diff"),
    }


check = workflow(examine)
