"""The diff that is under review, and what a program can find in it."""

import re
from collections import defaultdict

from agentsam.catalog.checks.hygiene import check_file
from agentsam.catalog.checks.kit.report import CheckContext, CheckReport, workflow
from agentsam.contracts.errors import invalid
from agentsam.system.git import git, try_git
from agentsam.system.redaction import redact
from agentsam.trees.delivery import commit_tree
from agentsam.work.bindings import MAX_BOUND_BYTES

_DEBRIS = {
    (".py",): re.compile(r"\s*(breakpoint\(\)|(import \w+; *)?i?pdb\.set_trace\(\))"),
    (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx"): re.compile(
        r"\s*(debugger\b;?\s*$|(it|test|describe)\.only\()"
    ),
}


def examine(check: CheckContext) -> None:
    report, diff = check.report, _diff(check)
    if not diff:
        message = "There is no change to review; give --input base=REVISION to compare with one."
        report.add("clean", "error", "change.empty", message)
    added = _added_lines(diff)
    found = CheckReport()
    for path, content in check.files.contents(path for path in added if path in check.files):
        check_file(found, ("clean", "clean"), path, content)
        pattern = next((p for suffixes, p in _DEBRIS.items() if path.endswith(suffixes)), None)
        for line in (n for n, text in added[path].items() if pattern and pattern.match(text)):
            message = "A debugger call or a focused test was left in."
            found.add("clean", "error", "change.debris", message, path, line)
    report.findings += [
        finding
        for finding in found.findings
        if finding["category"] != "secret.committed" or finding["line"] in added[finding["path"]]
    ]
    report.examined["clean"] = (
        f"Read {sum(map(len, added.values()))} new lines in {len(added)} files"
    )
    cut = f"\n[cut at {MAX_BOUND_BYTES:,} bytes]" if len(diff) > MAX_BOUND_BYTES else ""
    report.facts["diff"] = redact(diff[:MAX_BOUND_BYTES]) + cut


def _diff(check: CheckContext) -> str:
    start, tree, root = check.call.site.start, check.call.tree, check.project.root
    base = check.inputs.get("base")
    if base is None and (tree != start.tree or start.head is None):
        return check.snapshots.diff(start.tree, tree).decode(errors="replace")
    named = try_git("merge-base", "--end-of-options", base or "HEAD", start.head or "", cwd=root)
    if named.returncode:
        raise invalid(f"{base!r} is no revision that this branch shares a history with.")
    commit = commit_tree(check.project, start, tree, "Under review")
    arguments = "diff-tree", "-r", "-p", named.stdout.decode().strip(), commit
    return git("-c", "core.quotePath=false", *arguments, cwd=root).decode(errors="replace")


def _added_lines(diff: str) -> dict[str, dict[int, str]]:
    added: dict[str, dict[int, str]] = defaultdict(dict)
    path, number = "", 0
    for line in diff.split("\n"):
        if line.startswith("diff --git"):
            number = 0
        elif hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number = int(hunk[1])
        elif not number:
            path = line[6:].rstrip("\t") if line.startswith("+++ b/") else path
        elif line.startswith(("+", " ")):
            added[path] |= {number: line[1:]} if line[0] == "+" else {}
            number += 1
    return added


check = workflow(examine)
