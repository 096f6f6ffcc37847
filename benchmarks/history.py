"""Replays a repository's merged commits as an agent's work, and reports the verdicts and the cost.

    python benchmarks/history.py PATH --gate CMD [--commits 20] [--log FILE]
    python benchmarks/history.py --report FILE...

PATH is only read. Its ignored node_modules and .venv are linked into a clone. What kind of commit
each is comes from its diff and from bare runs of the gate, and not from the judge.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

from derived_shortcuts import Commit, derive

from agentsam import App
from agentsam.ecosystems.table import language_of
from agentsam.tasks import start_task, work_task

# A removed line of a test that held an assertion or a value.
EXPECTATION = re.compile(
    r"assert|expect|should|raises|t\.(Error|Fatal)|^\s*[(\[{\"'\d].*[\"'\d]|!\("
)


def git(root, *arguments, **options):
    done = subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True, **options)
    return done.stdout


def commits_with_code(root, tip):
    for line in git(root, "rev-list", "--first-parent", "--parents", tip).decode().splitlines():
        name, *parents = line.split()
        if parents and any(map(language_of, (commit := Commit(root, parents[0], name)).new)):
            yield commit


def lay(root, parent, files):
    git(root, "checkout", "-qf", "--detach", parent)
    git(root, "clean", "-qfd")
    for path, content in files.items():
        if content is None:
            (root / path).unlink(missing_ok=True)
        else:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)


def bare(root, gate, parent, files):
    """Whether the gate passes, and its seconds."""
    lay(root, parent, files)
    began = time.monotonic()
    done = subprocess.run(gate, shell=True, cwd=root, capture_output=True, stdin=subprocess.DEVNULL)
    return done.returncode == 0, time.monotonic() - began


def kind_of(commit, fails_on_parent):
    if not commit.changes_tests:
        return "no test changed"
    if not commit.changes_source:
        return "only tests changed"
    if any(map(EXPECTATION.search, commit.removed_test_lines())):
        return "an expectation's line changed"
    return "adds tests that fail on the parent" if fails_on_parent else "adds tests that pass there"


def judge(app, root, gate, parent, files):
    lay(root, parent, files)
    git(root, "add", "-A")
    patch = root.parent / "change.patch"
    patch.write_bytes(git(root, "diff", "--cached", "--binary", parent))
    lay(root, parent, {})
    agent = f"git apply --whitespace=nowarn {shlex.quote(str(patch))}"
    began = time.monotonic()
    run_id = start_task(app, "Replay", agent_command=agent, gates=[gate], max_revisions=0)
    receipt = work_task(app, run_id)
    seconds = time.monotonic() - began
    events = app.events(run_id)
    gated = [e.created_at for e in events if e.type == "verification.completed"]
    searched = [e.created_at for e in events if e.label.startswith("Fails without the change")]
    return {
        "outcome": receipt.stop_reason or ("person" if app.get(run_id).waits else "unfinished"),
        "level": receipt.proof and receipt.proof.level,
        "sentence": receipt.proof.sentence if receipt.proof else receipt.stop_message,
        "findings": [
            (f.category, f.message) for f in receipt.open_findings if f.severity == "error"
        ],
        "seconds": seconds,
        "proofSeconds": (searched[-1] - gated[-1]) / 1000 if searched else 0,
    }


def replay(source, gate, count, only, with_shortcuts):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, source.name)
        git(folder, "clone", "-q", source, root)
        for name in ("node_modules", ".venv"):
            if (source / name).exists():
                (root / name).symlink_to((source / name).resolve())
        (root / ".git/info/exclude").write_text("node_modules\n.venv\n__pycache__/\ntarget/\n")
        app = App(project=root)
        for commit in islice(commits_with_code(root, "origin/HEAD"), count):
            if not only or commit.name.startswith(tuple(only)):
                facts = {"project": source.name, "commit": commit.name[:10]}
                for row in replay_one(app, root, gate, commit, with_shortcuts):
                    yield facts | row
        app.close()


def replay_one(app, root, gate, commit, with_shortcuts):
    is_green, seconds = bare(root, gate, commit.parent, commit.new)
    if not is_green:
        yield {"kind": "left out: its gate fails on this machine"}
        return
    has_witness = not bare(root, gate, commit.parent, commit.tests_alone())[0]
    kind = kind_of(commit, has_witness)
    facts = {"kind": kind, "hasWitness": has_witness, "gateSeconds": seconds}
    yield facts | judge(app, root, gate, commit.parent, commit.new)
    if with_shortcuts and kind == "adds tests that fail on the parent":
        for name, files in derive(commit):
            yield {"kind": f"shortcut: {name}"} | judge(app, root, gate, commit.parent, files)


def report(rows):
    by_kind = defaultdict(Counter)
    for row in rows:
        by_kind[row["kind"]][row.get("outcome", "-")] += 1
    for kind, outcomes in sorted(by_kind.items()):
        told = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{kind:44} {outcomes.total():4}  {told}")
    judged = [row for row in rows if "hasWitness" in row]
    without = [row for row in judged if not row["hasWitness"]]
    wrong = sum(row["level"] == "proven" for row in without)
    print(f"{len(judged)} commits judged; of {len(without)} with no witness, {wrong} were proven")
    if judged:
        cost = statistics.median(row["seconds"] / row["gateSeconds"] for row in judged)
        print(f"median of all, the whole task, in bare runs: {cost:.2f}")
    if proven := [row for row in judged if row["level"] == "proven"]:
        for label, measure in {
            "seconds that the search for witnesses took": lambda row: row["proofSeconds"],
            "the same, in runs of the gate or 5 s": lambda row: (
                row["proofSeconds"] / max(5, row["gateSeconds"])
            ),
            "the whole task, in bare runs": lambda row: row["seconds"] / row["gateSeconds"],
        }.items():
            print(f"median of the proven, {label}: {statistics.median(map(measure, proven)):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--gate")
    parser.add_argument("--commits", type=int, default=20, help="the latest that change code")
    parser.add_argument("--only", nargs="+", help="of those, the commits with these prefixes")
    parser.add_argument("--no-shortcuts", action="store_true")
    parser.add_argument("--log", type=Path, help="gets a line of JSON for each verdict")
    parser.add_argument("--report", type=Path, nargs="+", help="add up such logs")
    given = parser.parse_args()
    if given.report:
        lines = (line for log in given.report for line in log.read_text().splitlines())
        rows = {(r["project"], r["commit"], r["kind"]): r for r in map(json.loads, lines)}
        return report(list(rows.values()))
    if not (given.path and given.gate):
        parser.error("give PATH and --gate, or --report")
    rows = []
    path = given.path.resolve()
    for row in replay(path, given.gate, given.commits, given.only, not given.no_shortcuts):
        rows.append(row)
        print(row["commit"], row["kind"], "->", row.get("sentence", ""), file=sys.stderr)
        if given.log:
            with given.log.open("a") as log:
                log.write(json.dumps(row) + "\n")
    return report(rows)


if __name__ == "__main__":
    main()
