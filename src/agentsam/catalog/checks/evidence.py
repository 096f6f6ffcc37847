"""Which of a run's evidence holds for the tree under judgement, and whether it needs the change."""

from agentsam.catalog.checks.kit.report import Check, workflow
from agentsam.exam.test_files import is_test

_PROOF = ("test", "command", "http", "screenshot")
_DOCUMENTS = (".md", ".rst", ".txt")


def examine(check: Check) -> None:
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

    def command(item: dict[str, dict[str, str]]) -> str | None:
        return (item.get("data") or {}).get("command")

    failed_then = {command(item) for item in at_start if item["status"] == "fail"}
    turned = [item["summary"] for item in passed if command(item) in failed_then]
    if code and not (turned or tests):
        message = (
            "Code changed, but no test was added and no gate went from failing to passing, so"
            " everything would pass without the change."
        )
        report.add("exercised", "error", "evidence.unexercised", message, code[0])
    report.examined = {
        "proven": f"{len(passed)} passing observations hold for this tree",
        "exercised": f"{len(turned)} gates began to pass, and {len(tests)} test files changed",
    }
    report.facts |= {
        "forThisTree": [
            {key: item.get(key) for key in ("id", "status", "summary")} for item in current
        ],
        "beganToPass": turned,
        "newOrChangedTests": tests,
        "diff": check.inputs.get("diff"),
    }


check = workflow(examine)
